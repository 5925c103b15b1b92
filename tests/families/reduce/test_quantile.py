from math import inf, nan

import numpy as np
import pytest
import torch

from evox_ops import reduce, rolling
from tests.contracts.test_memory import peak_bytes
from tests.families.reduce import reference
from tests.support.checks import Match, assert_matches, refuses
from tests.support.known_answers import KnownAnswer, check_known_answers, floats, integers
from tests.support.tensors import Maker, arbitrary_bits, gappy, special


def median(x, skip_nan=False):
    return reduce(x, "median", -1, skip_nan=skip_nan)


KNOWN_ANSWERS = {
    "the mean of the middle two": KnownAnswer(median, integers([4, 1, 9, 1]), gives=floats(2.5)),
    "no overflow": KnownAnswer(median, floats([3e38, 3e38]), gives=floats(3e38)),
    "no underflow": KnownAnswer(median, floats([1e-45, 1e-45]), gives=floats(1e-45)),
    "infinities are values": KnownAnswer(
        median,
        floats([[1, inf, inf, inf], [0, 1, inf, inf], [-inf, 1, 3, inf], [-inf, -inf, inf, inf]]),
        gives=floats([inf, inf, 2, nan]),
    ),
    "an infinity beside the place": KnownAnswer(median, floats([1, 2, inf]), gives=floats(2)),
    "NaN propagates": KnownAnswer(median, floats([1, nan, 2]), gives=floats(nan)),
    "or is skipped": KnownAnswer(
        median, floats([[1, -nan, 2], [nan] * 3]), True, gives=floats([1.5, nan])
    ),
    "a count leaves NaN out": KnownAnswer(
        reduce, floats([1, nan, inf]), "count", gives=integers(2)
    ),
}


@pytest.mark.quick
def test_known_answers(device):
    check_known_answers(KNOWN_ANSWERS, device)


@pytest.mark.parametrize("q", [0, 0.1, 0.5, 2 / 3, 1])
@pytest.mark.parametrize("dim", [0, 1, (0, 1)], ids=str)
def test_agrees_with_numpy(dim, q, device):
    x = Maker(torch.float64, values=gappy(0.2))(40, 300)
    expected = torch.tensor(np.nanquantile(x.numpy(), q, dim))
    actual = reduce(x.to(device), "quantile", dim, skip_nan=True, q=q)
    torch.testing.assert_close(actual.cpu(), expected, rtol=1e-14, atol=1e-15)


def hard_lines(make, length):
    noise = make(length)
    yield from (make(length, values=values) for values in (arbitrary_bits, special, gappy(0.99)))
    yield from (noise.sort().values, noise.sign(), noise * 0, noise.mul(3).round())
    yield 1 + noise.mul(9).round() * torch.finfo(make.dtype).eps
    yield torch.arange(length).to(noise) % 2 * 1e30  # The median lies between two ties.
    yield noise * nan


@pytest.mark.quick
@pytest.mark.parametrize("length", [34, 3_000])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_each_route_finds_the_exact_elements(dtype, length, device):
    x = torch.stack([*hard_lines(Maker(dtype), length), *hard_lines(Maker(dtype), length)])
    for q in (0, 0.5, 0.77, 1):
        expected = reference.reduce(x, "quantile", 1, skip_nan=True, q=q)
        together = reduce(x.to(device), "quantile", 1, skip_nan=True, q=q)
        alone = [reduce(line, "quantile", skip_nan=True, q=q) for line in x.to(device)]
        for actual in (together, torch.stack(alone)):
            torch.testing.assert_close(
                actual.cpu(), expected, rtol=2 * torch.finfo(dtype).eps, atol=0, equal_nan=True
            )


@pytest.mark.parametrize("size", [2**31, 2**52, 2**60])
@pytest.mark.parametrize("q", [0.5, 0.25, 0.875])
def test_large_integers_that_cancel_keep_their_digits(q, size, device):
    """In windows too, since they share the code."""
    low, high = -size // 8 * int(8 * q), size // 8 * int(8 - 8 * q)
    line = torch.tensor([low - 1, high + 4, low + 3, low, high + 1, high, -(2**63), 2**63 - 1])
    for window in (2, 3, 6):
        windows = line.unfold(0, window, 1)
        expected = reference.reduce(windows, "quantile", 1, q=q)
        for actual in (
            reduce(windows.to(device), "quantile", 1, q=q),
            rolling(line.to(device), "quantile", window, q=q)[window - 1 :],
        ):
            assert_matches(actual, expected, Match.UP_TO_ZERO_SIGN)


@pytest.mark.cpu_kernels
def test_many_integers_that_cancel_take_little_memory(set_num_threads):
    set_num_threads(1)
    steps = torch.arange(600_000)
    x = steps + 2**60 * (-1) ** steps
    assert torch.equal(rolling(x, "median", 2)[1:], steps[1:] - 0.5)
    assert peak_bytes(lambda: rolling(x, "median", 2), "cpu") <= 4 * len(x) + 3 * 12 * len(x)


def by_stable_sort(x, q):
    """The quantile of each row's numbers, whose gradient goes through torch's own sort."""
    ordered = x.double().sort(stable=True).values
    position = (x.isnan().logical_not().sum(1, True) - 1).clamp_min(0).double() * q
    low, high = (ordered.gather(1, end.long()) for end in (position.floor(), position.ceil()))
    return (low * (1 - position.frac()) + high * position.frac()).squeeze(1)


def tied_and_gappy(dtype, shape):
    x = Maker(values=gappy(0.1))(*shape)
    x[::2] = x[::2].mul(20).round()
    return x.to(dtype)


# Many lines make some samples mislead. The long ones are too long for a buffer on the CPU, and for
# the sort on CUDA.
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        *((torch.float32, shape) for shape in [(300, 65), (100, 401), (20, 2_500), (1, 44_003)]),
        *((torch.float64, shape) for shape in [(100, 65), (1, 44_003)]),
        (torch.bfloat16, (2, 44_003)),
    ],
    ids=str,
)
def test_values_and_gradients_of_selected_lines(dtype, shape, device):
    x = tied_and_gappy(dtype, shape)
    for q, dim in ((0.3, 0), (0.9999, 1)):
        ours = x.movedim(1, dim).contiguous().to(device).requires_grad_()
        theirs = x.clone().requires_grad_()
        results = reduce(ours, "quantile", dim, skip_nan=True, q=q), by_stable_sort(theirs, q)
        assert_matches(results[0], results[1].to(dtype), Match.UP_TO_ROUNDING)
        (results[0].sum().cpu() + results[1].sum()).backward()
        assert_matches(ours.grad.movedim(dim, 1), theirs.grad, Match.UP_TO_ROUNDING)


@pytest.mark.cpu_kernels
def test_long_line_whose_sample_has_no_number():
    """Each is one in 10^5, and a sample has about 10^4 elements."""
    x = torch.full((10**6,), nan).index_put((torch.arange(10) * 99_991,), torch.arange(10.0))
    assert median(x, skip_nan=True) == 4.5


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=str)
def test_long_line_is_selected_in_several_rounds(dtype, set_num_threads):
    x = torch.randperm(256 * 8_000).div(8_000 if dtype == torch.uint8 else 1).to(dtype)
    for threads in (1, 3):
        set_num_threads(threads)
        assert median(x) == x.max().item() / 2


@pytest.mark.parametrize(("q", "expected"), [(0.25, 1), (0.5, 3), (0.75, 5)])
def test_vastly_expanded_input(q, expected, device):
    x = torch.tensor([5.0, nan, 1], device=device).expand(2**40, 3)
    assert reduce(x, "quantile", skip_nan=True, q=q).item() == expected
    assert reduce(x, "count").item() == 2**41


def test_gradient_goes_to_two_elements_in_the_order_of_a_stable_sort(device):
    rows = [[7, 2, 2, nan, 2, 0], [nan] * 6, [3, inf, 1, 2, inf, nan], [1, 2, 3, 4, 5, 6]]
    x = torch.tensor(rows, device=device, requires_grad=True)
    result = reduce(x, "quantile", 1, skip_nan=True, q=0.3125)
    result.backward(torch.tensor([4, nan, 4, 0], device=device))
    assert x.grad.tolist() == [[0, 3, 1, 0, 0, 0], [0] * 6, [1, 0, 0, 3, 0, 0], [0] * 6]


def test_result_that_a_nan_spoils_passes_nothing_on(device):
    x = torch.tensor([[1, nan, 3], [1, 2, 3]], device=device, requires_grad=True)
    median(x).backward(torch.tensor([1, inf], device=device))
    assert x.grad.tolist() == [[0, 0, 0], [0, inf, 0]]


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_count_beyond_the_integers_of_float32(dtype, device):
    x = torch.ones(2**24 + 4, dtype=dtype, device=device)
    x[5] = nan
    assert_matches(reduce(x, "count"), torch.tensor(2**24 + 3), Match.EXACT)


@pytest.mark.parametrize(
    ("function", "q"),
    [("quantile", None), ("quantile", 1.5), ("quantile", nan), ("median", 0.5), ("sum", 0)],
)
def test_bad_q(function, q):
    with refuses("reduce", ValueError, "q"):
        reduce(torch.ones(3), function, q=q)
