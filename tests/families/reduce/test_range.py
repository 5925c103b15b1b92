"""A mean stays among its numbers, and the log of a sum outlives the sum."""

import math

import pytest
import torch

from evox_ops import reduce
from tests.families.reduce.test_spread import for_each_path
from tests.support.checks import Match, assert_matches, gradient
from tests.support.known_answers import floats
from tests.support.tensors import FLOATS


@pytest.mark.parametrize("skip_nan", [False, True])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@for_each_path
def test_mean_never_leaves_the_range(dtype, skip_nan, shape, dim, device):
    for value in (0.1, -0.7, torch.finfo(dtype).max):
        x = torch.full(shape, value, dtype=dtype, device=device)
        x.select(dim, 0).fill_(math.nan if skip_nan else value)
        assert (reduce(x, "mean", dim, skip_nan=skip_nan) == floats(value, dtype)).all()


@pytest.mark.parametrize("skip_nan", [False, True])
@for_each_path
def test_mean_that_no_end_of_its_slice_is_near(skip_nan, shape, dim, device):
    x = torch.zeros(shape, device=device)
    x.select(dim, shape[dim] // 2).fill_(shape[dim])
    assert (reduce(x, "mean", dim, skip_nan=skip_nan) == 1).all()


@pytest.mark.quick
def test_log_sum_of_a_sum_that_overflows(device):
    assert reduce(floats([3e38, 3e38]).to(device), "log_sum").item() == pytest.approx(
        89.29, abs=0.01
    )
    results = reduce(floats([[3e38, 3e38], [-1e-30, 0], [1e-30, -1e-30]]).to(device), "log_sum", 1)
    assert_matches(results[1:], floats([math.nan, -math.inf]))


@pytest.mark.parametrize("skip_nan", [False, True])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@for_each_path
def test_log_sum_and_its_gradient_at_the_end_of_the_range(dtype, skip_nan, shape, dim, device):
    largest = torch.finfo(dtype).max
    x = torch.full(shape, largest, dtype=dtype, device=device)

    def log_sum(x):
        return reduce(x, "log_sum", dim, skip_nan=skip_nan)

    logs = log_sum(x.requires_grad_())
    expected = torch.full_like(logs, math.log(largest) + math.log(shape[dim]))
    assert_matches(logs, expected, Match.UP_TO_ROUNDING)
    slopes = gradient(lambda x: log_sum(x) * (largest / 2), x)
    assert_matches(
        slopes.double().sum(dim).to(dtype), torch.full_like(logs, 0.5), Match.UP_TO_ROUNDING
    )
