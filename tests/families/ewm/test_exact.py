"""Data on which the usual recurrences drift, underflow or overflow."""

import functools
import itertools
from math import nan

import pytest
import torch

from evox_ops import ewm
from tests.families.ewm import exact
from tests.families.ewm.reference import FUNCTIONS
from tests.support.exact import HARD_SERIES

pytestmark = pytest.mark.parametrize("function", FUNCTIONS)
for_wide_floats = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
# On the CPU, long enough for a single line to be cut into chunks.
LONG = 2_000


def in_parts(x, function, alpha, cuts):
    """As the ranks of a mesh compute it, if they cut each line at these shares of its length."""
    ops, parts = torch.ops.evox_ops, x.tensor_split([int(cut * x.shape[1]) for cut in cuts], 1)
    summaries = [ops._ewm_summary(part, alpha, 1) for part in parts]
    options = function, alpha, 1, 1, ewm(x[:0], function, alpha).dtype
    earlier = [torch.cat([summaries[0][:0], *summaries[:i]]) for i in range(len(parts))]
    return torch.cat(
        [ops._ewm_after(*pair, *options) for pair in zip(parts, earlier, strict=True)], 1
    )


def check(line, function, alpha, device):
    """Alone, and as one of enough lines to fill the lanes. Whole, and in parts."""
    expected = exact.ewm(line, function, alpha)
    cuttings = [[0.001, 0.002, 0.002, 0.1, 0.4, 0.55, 0.8], [0.01], [0.99]]
    methods = [ewm, *(functools.partial(in_parts, cuts=cuts) for cuts in cuttings)]
    for lines, method in itertools.product((1, 8), methods):
        actual = method(line.to(device).expand(lines, -1), function, alpha)[-1].cpu()
        limits = torch.finfo(actual.dtype)
        torch.testing.assert_close(
            actual,
            expected.to(actual.dtype),
            rtol=max(limits.eps, 1e-12),
            atol=limits.tiny * limits.eps,
            equal_nan=True,
        )


def noise(count, dtype=torch.float64):
    return torch.rand(count, dtype=dtype, generator=torch.Generator().manual_seed(0)) + 1


@pytest.mark.parametrize("series", HARD_SERIES)
@pytest.mark.parametrize(("dtype", "size"), [(torch.float32, 1e7), (torch.float64, 1e15)], ids=str)
def test_level_that_dwarfs_the_spread(function, series, dtype, size, device):
    line = series(LONG, size, torch.Generator().manual_seed(0)) + size + 20
    check(line.abs().to(dtype), function, 0.375, device)


@for_wide_floats
@pytest.mark.parametrize("alpha", [0.875, 1 - 2**-53])
def test_gaps_across_which_weights_underflow(function, alpha, dtype, device):
    line = noise(3_000, dtype)
    for begin, end in [(0, 130), (140, 700), (701, 1_400), (1_401, 1_900), (1_902, 2_500)]:
        line[begin:end] = nan
    check(line, function, alpha, device)


@for_wide_floats
@pytest.mark.parametrize("alpha", [1e-7, 1e-17])
def test_tiny_alpha(function, alpha, dtype, device):
    check(noise(LONG, dtype).cumsum(0), function, alpha, device)


@for_wide_floats
def test_both_ends_of_the_range_in_one_line(function, dtype, device):
    limits = torch.finfo(dtype)
    line = noise(LONG, dtype) * limits.tiny * 2**10
    line[:4] = torch.tensor([-1, 1, 1, 0.5], dtype=dtype) * limits.max
    line[1_000:1_010] /= 2**20
    line[1_500] = limits.max
    line[1_501:1_700] = nan
    check(line, function, 63 / 64, device)


@pytest.mark.parametrize("scale", [2.0**-201, 2.0**-200, 2.0**199, 2.0**200, 2.0**-530, 2.0**510])
def test_float64_on_either_side_of_ordinary(function, scale, device):
    check(noise(50) * scale, function, 0.25, device)


@pytest.mark.parametrize("level", [2**53 - 100, 2**53, 2**63 - 100, -(2**63)])
def test_integers_that_float64_cannot_hold(function, level, device):
    check((noise(50) * 40).long() + level, function, 0.25, device)


@pytest.mark.usefixtures("default_float64")
@pytest.mark.parametrize("dtype", [torch.float64, torch.int32], ids=str)
@pytest.mark.parametrize("alpha", [0.625, 0.875, 63 / 64])
def test_spread_that_dies_away_over_constant_data(function, alpha, dtype, device):
    line = torch.full([LONG + 700], 3, dtype=dtype)
    line[5], line[1_700:] = 7, 2
    if line.is_floating_point():
        line[300::7] = nan
    check(line, function, alpha, device)


@pytest.mark.parametrize(("gap", "scale"), [(1_100, 1), (700, 2.0**-190)])
@pytest.mark.parametrize("first", [0, 1])
def test_number_that_repeats_after_a_gap_in_which_weights_underflow(
    function, first, gap, scale, device
):
    line = torch.full([LONG], 2, dtype=torch.float64)
    line[:2], line[2:gap], line[:first] = noise(2), nan, nan
    check(line * scale, function, 0.5, device)
