"""A mean stays among its numbers, and no statistic leaves the range where its result fits."""

import statistics
from math import nan

import pytest
import torch

from evox_ops import rolling
from tests.families.rolling.table import HEAVY_CALLS, LARGE_CALLS
from tests.support.checks import Match, assert_matches
from tests.support.known_answers import floats
from tests.support.tensors import FLOATS, Maker, gappy

PADDINGS = pytest.mark.parametrize("padding", ["CAUSAL", "VALID", "SAME", [(1, 2)]], ids=str)


@pytest.mark.quick
@PADDINGS
@pytest.mark.parametrize(
    ("value", "count", "dtype"), [(1e7, 1001, torch.float32), (0.1, 3, torch.float64)]
)
def test_mean_of_a_constant(value, count, dtype, padding, device):
    means = rolling(floats([value] * count, dtype).to(device), "mean", count, padding=padding)
    assert {*means[~means.isnan()].tolist()} == {value}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("share", [0, 0.2])
def test_mean_never_leaves_its_windows_range(dtype, share, device):
    """Nearly all the numbers are one of two neighbours."""
    make, high = Maker(dtype, device, gappy(share)), floats(0.1, dtype)
    for shape, *options in LARGE_CALLS + HEAVY_CALLS * (dtype.itemsize > 2):
        noise = make(*shape)
        x = torch.where(noise > -0.9, high, high.nextafter(-high)).masked_fill(noise.isnan(), nan)
        low, mean, top = (rolling(x, function, *options) for function in ("min", "mean", "max"))
        assert mean.isnan().equal(low.isnan())
        assert not ((mean < low) | (mean > top)).any(), (shape, options)


@pytest.mark.quick
@PADDINGS
@pytest.mark.parametrize(
    ("function", "numbers"),
    [
        ("std", [1e160, 2e160, 4e160]),
        ("std", [1e-170, 2e-170, 4e-170]),
        ("var", [1.2e154, 0, -1.2e154]),
        ("mean", [1e308, 1e308]),
        ("mean", [1e308, 1.7e308, 1.2e308]),
    ],
)
def test_float64_at_the_ends_of_its_range(function, numbers, padding, device):
    exact = {"std": statistics.stdev, "var": statistics.variance, "mean": statistics.mean}[function]
    x = floats(numbers, torch.float64).to(device)
    results = rolling(x, function, len(numbers), padding=padding)
    assert results[~results.isnan()].tolist() == pytest.approx([exact(numbers)], rel=1e-14, abs=0)


@pytest.mark.parametrize(("function", "power"), [("mean", 1022), ("std", 1020), ("std", -1000)])
def test_scaling_float64_only_scales_the_result(function, power, device):
    make = Maker(torch.float64, device, gappy(0.1))
    for shape, *options in LARGE_CALLS + HEAVY_CALLS[:4]:
        x = make(*shape)
        actual = rolling(x * 2.0**power, function, *options) / 2.0**power
        assert_matches(
            actual, rolling(x, function, *options), Match.UP_TO_ROUNDING, (shape, options)
        )


def test_windows_of_every_scale_in_one_line(device):
    scales = floats([1e-170, 1, 1e160, 0], torch.float64).repeat_interleave(30)
    x = (Maker(torch.float64)(120) * scales).index_fill(0, torch.arange(95, 105), 1e300)
    expected = [statistics.stdev(numbers) for numbers in x.unfold(0, 4, 1).tolist()]
    assert rolling(x.to(device), "std", 4)[3:].tolist() == pytest.approx(expected, rel=1e-13, abs=0)
