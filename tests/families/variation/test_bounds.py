"""Results lie within the bounds, whatever their range and dtype."""

from math import inf, nan

import pytest
import torch

from evox_ops import differential_trial, polynomial_mutation, simulated_binary, swarm_step
from tests.families.variation.statistics import follows
from tests.support.known_answers import floats, integers
from tests.support.tensors import FLOATS

ROWS, COLUMNS = 200, 19


def mutate(x, lb, ub):
    return polynomial_mutation(x, lb, ub, COLUMNS / 2, 0)


def cross(x, lb, ub):
    donors = torch.arange(3 * len(x), device=x.device).view(-1, 3) * 7 % len(x)
    return differential_trial(x, donors, 0.9, 0.5, lb, ub)


def move(x, lb, ub):
    return swarm_step(x, x.flip(0), x.roll(1, 0), x[0], 0.6, 1.5, 0.8, lb, ub).x


for_each_operator = pytest.mark.parametrize("vary", [mutate, cross, move])
for_each_dtype = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def spread_over(low, high, dtype, device):
    """Many lie at either end."""
    shares = (1.5 * torch.rand(ROWS, COLUMNS, dtype=torch.float64) - 0.25).clamp(0, 1)
    return (low * (1 - shares) + high * shares).to(device, dtype)


def assert_within(result, lb, ub):
    assert ((lb <= result.double()) & (result.double() <= ub)).all()


@pytest.mark.quick
def test_equal_bounds_give_no_nan(device):
    assert polynomial_mutation(floats([[2]]).to(device), 2, 2).tolist() == [[2]]


@for_each_dtype
@for_each_operator
def test_results_are_within_any_range(vary, dtype, device):
    info = torch.finfo(dtype)
    for low, high in [
        (-1, 2),
        (3, 3),
        (1, 1 + info.eps),
        (0, 3 * info.tiny * info.eps),
        (0, info.max),
        (-0.875 * info.max, 0.875 * info.max),
        (info.min, info.max),
    ]:
        lb, ub = floats([[low] * COLUMNS, [high] * COLUMNS], dtype).to(device)
        outside = max(low - 1, info.min), min(high + 1, info.max)
        for x in (spread_over(*ends, dtype, device) for ends in [(low, high), outside]):
            for bounds in [(lb, ub), (low, high)]:
                assert_within(vary(x, *bounds), lb.double(), ub.double())


def test_mutation_spans_a_range_that_overflows(device):
    result = polynomial_mutation(torch.zeros(1_000, 20, device=device), -3e38, 3e38, 20, 0)
    assert follows(result, lambda y: y / 6e38 + 0.5)
    assert not follows(result, lambda y: y / 5e38 + 0.5)


def test_parents_whose_difference_overflows(device):
    x = floats([[3e38], [-3e38]]).to(device)

    def children(scale):
        torch.manual_seed(0)
        return simulated_binary(x.expand(2, 100) * scale, 1, 100) / scale

    torch.testing.assert_close(children(1), children(2**-100))
    for weight, expected in [(0, -3e38), (0.5, 0), (1, 3e38)]:
        trial = differential_trial(x, integers([[1, 0, 1]]).to(device), weight, 1, -inf, inf)
        assert torch.equal(trial, torch.full_like(x, expected))

    def moved(scale):
        torch.manual_seed(0)
        start = x * scale
        return [y / scale for y in swarm_step(start, start, -start, -start, 0, 0.5, 0, -inf, inf)]

    torch.testing.assert_close(moved(1), moved(2**-100))


@pytest.mark.parametrize(
    ("dtype", "finer"),
    [
        (torch.float16, torch.float32),
        (torch.float16, torch.bfloat16),
        (torch.bfloat16, torch.float16),
        (torch.bfloat16, torch.float64),
        (torch.float32, torch.float64),
    ],
    ids=str,
)
@for_each_operator
def test_finer_bounds_are_rounded_inwards_by_one_step_at_most(vary, dtype, finer, device):
    lb, ub = (
        (torch.rand(COLUMNS, dtype=torch.float64) + start).to(device, finer) for start in (-2, 1)
    )
    result = vary(spread_over(-9, 9, dtype, device), lb, ub)
    assert result.dtype == dtype
    assert_within(result, lb.double(), ub.double())
    least, most = result.aminmax(dim=0)
    assert (least.nextafter(least - 1).double() < lb.double()).all()
    assert (most.nextafter(most + 1).double() > ub.double()).all()


@for_each_operator
def test_finer_bounds_beyond_the_dtypes_range(vary, device):
    bound = torch.full([COLUMNS], 1e6, device=device)
    assert vary(spread_over(-65504, 65504, torch.float16, device), -bound, bound).isfinite().all()


@pytest.mark.parametrize("value", [0.1, 0.7])  # One rounds up, and the other down.
@for_each_operator
def test_equal_bounds_that_the_dtype_cannot_hold_give_the_nearest(vary, value, device):
    x = spread_over(0, 1, torch.float32, device)
    fine = torch.full([COLUMNS], value, dtype=torch.float64, device=device)
    for bounds in [(fine, fine), (value, value), (fine, value), (value, fine)]:
        assert torch.equal(vary(x, *bounds), torch.full_like(x, value))


@for_each_operator
def test_zero_dim_bound_is_rounded_as_a_number_is_also_under_vmap(vary, device):
    x, ub = torch.ones(3, COLUMNS, device=device), floats([0.1], torch.float64).to(device)

    def highest(ub):
        return vary(x, 0, ub).max()

    mapped = torch.vmap(highest, randomness="same")(ub)
    assert [highest(0.1), highest(ub[0]), mapped[0]] == [floats(0.1).to(device)] * 3


@for_each_operator
def test_nan_genes_stay_nan(vary, device):
    assert vary(torch.full((ROWS, COLUMNS), nan, device=device), 0, 1).isnan().all()
