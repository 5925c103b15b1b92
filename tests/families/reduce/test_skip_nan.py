"""`reduce` with `skip_nan`."""

from math import inf, nan

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from evox_ops import reduce
from tests.families.reduce.reference import FUNCTIONS, Kind
from tests.families.reduce.table import input_for
from tests.support.checks import Match, assert_matches, gradient
from tests.support.known_answers import KnownAnswer, check_known_answers, floats, integers
from tests.support.table import check
from tests.support.tensors import LAYOUTS, Maker, contiguous, gappy, special

DIFFERENTIABLE = [
    name for name, entry in FUNCTIONS.items() if entry.kind not in (Kind.INDEX, Kind.COUNT)
]
# Long and short rows, wide and narrow columns, several leaves, and threads that share an output.
SHAPES = [((5, 333), 1), ((41, 3), 1), ((83, 37), 0), ((1031, 3), 0), ((7, 5, 67), [0, 2])]
LONG_SHAPES = [((2, 9001), 1), ((140_003,), 0), ((300, 35), 0)]


def skipping(function, **options):
    return lambda x: reduce(x, function, skip_nan=True, **options)


def rounded(function, x, gives, **options):
    return KnownAnswer(skipping(function), x, gives=gives, match=Match.UP_TO_ROUNDING, **options)


ANSWERS = {
    "no number": KnownAnswer(skipping("argmin"), floats([nan, nan]), gives=integers(-1)),
    "no element": KnownAnswer(skipping("argmax"), floats([]), gives=integers(-1)),
    "infinity is a value": KnownAnswer(skipping("argmin"), floats([nan, inf]), gives=integers(1)),
    "max of nothing": rounded("max", floats([nan]), floats(-inf), gradient=floats([0])),
    "mean": rounded("mean", floats([1, nan, 3]), floats(2), gradient=floats([0.5, 0, 0.5])),
    "large mean": rounded("mean", floats([3e38, nan, 3e38]), floats(3e38)),
    "large norm": rounded("l2", floats([3e20, nan, 4e20]), floats(5e20)),
    "large spread": rounded("std", floats([1e30, nan, 2e30, 3e30]), floats(1e30)),
    "too few": rounded("var", floats([1, nan]), floats(nan), gradient=floats([0, 0])),
    "product": rounded("prod", floats([0, nan, 3]), floats(0), gradient=floats([3, 0, 0])),
}


@pytest.mark.quick
def test_known_answers(device):
    check_known_answers(ANSWERS, device)


def test_known_answers_compiled(compiled, device):
    check_known_answers(ANSWERS, device, compiled)


@pytest.mark.parametrize(
    "dtype",
    [
        pytest.param(torch.float32, marks=pytest.mark.quick),
        torch.float64,
        torch.float16,
        torch.bfloat16,
    ],
)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_any_share_of_nan(function, dtype, device):
    for seed, values in enumerate([gappy(0.05), gappy(0.97), gappy(1), special]):
        make = Maker(dtype, device, values, (contiguous,) * 5 + LAYOUTS, seed)
        for shape, dim in SHAPES + LONG_SHAPES * (seed == 0):
            x = input_for(function, make, shape)
            check(f"reduce.{function}", x, function, dim, False, 1, True)


@pytest.mark.parametrize("dim", [0, 1])
def test_spread_where_the_mean_dwarfs_it(dim, device):
    x = Maker(torch.float64, values=gappy(0.3))(150, 150).add(1e6).float()
    x[:, 7] = x[7] = x[7].nan_to_num(0).max()
    x[7, 3] = x[3, 7] = nan
    expected = torch.from_numpy(np.nanvar(x.double().numpy(), dim, ddof=1)).float()
    actual = reduce(x.to(device), "var", dim, skip_nan=True)
    assert_matches(actual, expected, Match.UP_TO_ROUNDING)
    assert actual[7] == 0


def test_vast_expanded_input(device):
    x = floats([[nan, 2, 4], [nan, nan, nan]]).to(device)[:, None].expand(2, 2**33, 3)
    assert reduce(x, "argmax", [1, 2], skip_nan=True).tolist() == [2, -1]
    assert reduce(x, "sum", [1, 2], skip_nan=True).tolist() == [6 * 2**33, 0]


@pytest.mark.parametrize("function", DIFFERENTIABLE)
def test_derivatives_pass_over_nan(function, device):
    x = Maker(torch.float64, device)(4, 5).abs()
    is_gap = torch.tensor([[0, 1, 0, 0, 1], [1] * 5, [1, 1, 0, 1, 1], [0] * 5], device=device) > 0
    x = x.masked_fill(is_gap, nan).requires_grad_()

    def finite_part(x):
        return skipping(function, dim=1)(x).nan_to_num(0, 0, 0)

    assert gradcheck(finite_part, x, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(finite_part, x, check_fwd_over_rev=True, fast_mode=True)
    # A result that is NaN or infinite hands this loss the same as its gradient.
    of_squares = gradient(lambda x: skipping(function, dim=1)(x).square(), x)
    assert not of_squares[is_gap].any()
    assert of_squares[[0, 3]].isfinite().all()
