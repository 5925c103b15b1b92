"""The spellings of `reduce` from Paddle and CNTK."""

import pytest
import torch

from evox_ops import compat
from tests.support.checks import Match, assert_matches
from tests.support.tensors import DTYPES, Maker

pytestmark = pytest.mark.quick

CNTK_TWINS = {
    "ReduceSum": torch.sum,
    "ReduceMean": torch.mean,
    "ReduceMax": torch.amax,
    "ReduceMin": torch.amin,
    "ReduceLogSum": torch.logsumexp,
}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [720]),
        ({"dim": [0, 1]}, [720]),
        ({"keep_dim": True}, [[720]]),
        ({"dim": 0}, [4, 10, 18]),
        ({"dim": -1, "keep_dim": True, "name": "ignored"}, [[6], [120]]),
    ],
)
def test_reduce_prod(options, expected, device):
    x = torch.tensor([[1, 2, 3], [4, 5, 6]], device=device)
    assert compat.reduce_prod(input=x, **options).tolist() == expected


@pytest.mark.parametrize("dtype", DTYPES)
def test_reduce_prod_keeps_the_dtype(dtype, device):
    x = torch.tensor([3, 100], dtype=dtype, device=device)
    assert_matches(compat.reduce_prod(x), torch.tensor([300]).to(dtype))


@pytest.mark.parametrize("name", CNTK_TWINS)
def test_cntk_axis_counts_from_one_and_stays(name, device):
    function, twin, x = getattr(compat, name), CNTK_TWINS[name], Maker(device=device)(2, 3, 4)
    assert_matches(function(x), twin(x, (0, 1, 2)), Match.UP_TO_ROUNDING)
    for axis in (1, 2, 3):
        expected = twin(x, axis - 1, keepdim=True)
        assert_matches(function(x=x, axis=axis), expected, Match.UP_TO_ROUNDING)


@pytest.mark.parametrize("name", CNTK_TWINS)
@pytest.mark.parametrize("axis", [0, 3])
def test_cntk_axis_out_of_range_is_refused(name, axis):
    with pytest.raises((IndexError, ValueError), match=rf"^evox_ops\.(compat\.)?{name}: axis"):
        getattr(compat, name)(torch.ones(2, 3), axis)


def test_compat_compiles_without_a_graph_break(compiled, device):
    def function(x):
        return compat.reduce_prod(x - compat.ReduceLogSum(x, axis=2))

    x = Maker(device=device)(2, 3)
    assert_matches(compiled(function)(x), function(x), Match.UP_TO_ROUNDING)
