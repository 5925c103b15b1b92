from math import inf, nan

import pytest
import torch

from evox_ops import rank, rolling
from tests.support.checks import assert_matches, refuses
from tests.support.known_answers import KnownAnswer, check_known_answers, floats, integers
from tests.support.tensors import Maker, arbitrary_bits, gappy

KNOWN_ANSWERS = {
    "ties share a place, and NaN takes none": KnownAnswer(
        rank, floats([5, nan, 1, 5]), gives=floats([2.5, nan, 1, 2.5])
    ),
    "infinities are values, and zeros tie": KnownAnswer(
        rank, floats([inf, -0.0, -nan, 0, -inf]), gives=floats([4, 2.5, nan, 2.5, 1])
    ),
    "integers are compared exactly": KnownAnswer(
        rank, integers([2**63 - 1, 2**63 - 2]), gives=floats([2, 1])
    ),
}


@pytest.mark.quick
def test_known_answers(device):
    check_known_answers(KNOWN_ANSWERS, device)


@pytest.mark.parametrize("dim", [0, 1])
def test_agrees_with_pandas(dim, device):
    pandas = pytest.importorskip("pandas")
    x = Maker(torch.float64, values=gappy(0.2))(40, 300).mul(20).round()
    expected = torch.tensor(pandas.DataFrame(x.numpy()).rank(axis=dim).to_numpy())
    assert_matches(rank(x.to(device), dim), expected)


@pytest.mark.parametrize("lengths", [[700], [1, 255, 1, 513, 256], [256, 1, 254, 2, 1025]], ids=str)
def test_ties_that_span_blocks_of_the_sorted_order(lengths, device):
    lengths = torch.tensor(lengths)
    places = (lengths.cumsum(0) - (lengths - 1) / 2).repeat_interleave(lengths)
    places = places[torch.randperm(len(places), generator=torch.Generator().manual_seed(0))]
    assert_matches(rank(places.to(device)), places)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_16_bit_input_gets_places_that_its_dtype_cannot_hold(dtype, device):
    """Equal numbers share the mean of 1 to their count."""
    x = torch.ones(140_000, dtype=dtype, device=device)
    assert_matches(rank(x), torch.full(x.shape, 70_000.5))
    for window in (300, 2_100):
        assert_matches(
            rolling(x[:window], "rank", window, min_count=1), torch.arange(2, window + 2) / 2
        )


def test_result_has_no_gradient(device):
    x = torch.tensor([2.0, 1], device=device, requires_grad=True)
    assert not rank(x).requires_grad
    (x * rank(x)).sum().backward()
    assert x.grad.tolist() == [2, 1]


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.uint16, torch.float16], ids=str)
@pytest.mark.parametrize("shape", [(300, 3), (2**17 + 3, 1)], ids=str)
def test_long_lines_of_few_bits(shape, dtype, device):
    x = Maker(dtype, values=arbitrary_bits)(*shape)
    lines = x.double().T.contiguous()
    ordered = lines.where(lines == lines, inf).sort().values
    ends = torch.searchsorted(ordered, lines, right=True).minimum((lines == lines).sum(1, True))
    places = (torch.searchsorted(ordered, lines) + ends + 1).double() / 2
    actual = rank(x.to(device), 0)
    assert_matches(actual, places.where(lines == lines, nan).T.to(actual.dtype))


def test_dim_out_of_range():
    with refuses("rank", IndexError, "dim"):
        rank(torch.ones(3), 1)
