"""`var` and `std`, where the usual formulas lose their digits."""

import statistics
from math import inf, nan

import pytest
import torch

from evox_ops import reduce
from tests.families.reduce.test_reduce import SHAPES_AND_DIMS
from tests.support.checks import TOLERANCES, Match, assert_matches, gradient, refuses
from tests.support.exact import HARD_SERIES, slopes_of_spread
from tests.support.known_answers import floats, integers

for_each_path = pytest.mark.parametrize(("shape", "dim"), SHAPES_AND_DIMS)


@pytest.mark.quick
def test_known_answers(device):
    assert reduce(floats([16777000, 16777001, 16777002]).to(device), "var") == 1
    assert reduce(integers([0, 1, 2]).to(device) + 2**62, "var") == 1
    assert reduce(integers([-(2**63), 2**63 - 1]).to(device), "std", correction=0) == 2.0**63
    for x, correction in [([1], 1), ([1, 2], 2.5), ([], -1), ([inf], 0), ([1, nan], 0)]:
        assert reduce(floats(x).to(device), "var", correction=correction).isnan()


@pytest.mark.parametrize(
    ("correction", "error"),
    [(nan, ValueError), (inf, ValueError), ("1", TypeError), (None, TypeError), (1j, TypeError)],
)
def test_bad_correction_is_refused(correction, error):
    with refuses("reduce", error, "correction"):
        reduce(torch.ones(3), "var", correction=correction)


@pytest.mark.parametrize(("dtype", "mean"), [(torch.float32, 2**23), (torch.float64, 1e15)])
@for_each_path
def test_mean_that_dwarfs_the_spread(dtype, mean, shape, dim, device):
    steps = torch.randint(5, shape, device=device).double()
    x = (steps + mean).to(dtype)
    for function in ("var", "std"):
        exact = lambda x, function=function: getattr(torch, function)(x, dim)  # noqa: E731
        assert_matches(reduce(x, function, dim), exact(steps).to(dtype), Match.UP_TO_ROUNDING)
        slopes = gradient(lambda x, function=function: reduce(x, function, dim), x) * shape[dim]
        expected = gradient(exact, steps).to(dtype) * shape[dim]
        assert_matches(slopes, expected, Match.UP_TO_ROUNDING)


@pytest.mark.parametrize("value", [0.1, -1e20, 3e38, 1e-44])
@for_each_path
def test_constant_data_gives_exactly_0_and_no_gradient(value, shape, dim, device):
    x = torch.full(shape, value, device=device)
    for function in ("var", "std"):
        assert not reduce(x, function, dim).any()
        assert not gradient(lambda x, function=function: reduce(x, function, dim), x).any()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@for_each_path
def test_no_overflow_or_underflow_where_the_result_fits(dtype, shape, dim, device):
    signs, info = torch.randint(2, shape, device=device) * 2.0 - 1, torch.finfo(dtype)
    signs.select(dim, 0).fill_(1), signs.select(dim, 1).fill_(-1)
    unit = signs.double().std(dim)
    for function, size in [
        ("std", info.max / 1.5),
        ("std", info.tiny * 4),
        ("var", info.max**0.5 / 2),
    ]:
        x = signs.to(dtype) * size
        result = reduce(x, function, dim).double() ** (0.5 if function == "var" else 1)
        ratio = result / x.abs().flatten()[0].double() / unit
        assert (ratio - 1).abs().max() <= TOLERANCES[dtype], (function, size)


@pytest.mark.cpu_kernels
def test_vast_expanded_input_counts_every_copy_against_the_correction():
    row, copies = [3, -1, 2], 2**40
    x = integers(row).expand(copies, 3)
    result = reduce(x[:1].double().expand_as(x), "var", correction=copies)
    assert result.item() == pytest.approx(statistics.variance(row), rel=1e-12)
    assert reduce(x, "std").item() == pytest.approx(statistics.pstdev(row), rel=1e-6)


@pytest.mark.parametrize("skip_nan", [False, True])
@pytest.mark.parametrize(
    ("dtype", "high", "low"),
    [(torch.float32, 3e38, -3e38), (torch.float64, 1.7e308, -1.7e308), (torch.float32, 1e-44, 0)],
)
def test_std_has_its_gradient_at_the_ends_of_the_range(dtype, high, low, skip_nan, device):
    x = torch.tensor([high, low, low, low], dtype=dtype, device=device, requires_grad=True)
    (slopes,) = torch.autograd.grad(reduce(x, "std", skip_nan=skip_nan), x)
    torch.testing.assert_close(slopes, x.new_tensor([3, -1, -1, -1]) / 6)


def all_gradients(function, x, skip_nan):
    def spread(x):
        return reduce(x, function, skip_nan=skip_nan)

    return gradient(spread, x), torch.func.grad(spread)(x)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("skip_nan", [False, True])
@pytest.mark.parametrize("place", [0, -1])
def test_an_outlier_costs_the_gradient_no_digit(place, skip_nan, device):
    x = torch.zeros(10**6, device=device)
    x[place] = 1e9
    for slopes in all_gradients("var", x, skip_nan):
        torch.testing.assert_close(slopes[1:-1], torch.full_like(x[2:], -0.002), rtol=1e-5, atol=0)


@pytest.mark.parametrize("function", ["var", "std"])
@pytest.mark.parametrize("series", HARD_SERIES)
@pytest.mark.parametrize("size", [1e4, 1e7, 1e15])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_gradient_equals_exact_arithmetic(function, series, size, dtype, device):
    x = series(1_000, size, torch.Generator().manual_seed(1)).to(dtype)
    for skip_nan in (False, True):
        x[5] = nan if skip_nan else x[5]
        expected = floats(slopes_of_spread(x.tolist(), function), torch.float64)
        bounds = (expected.abs() + expected.abs().mean()) * 8 * torch.finfo(dtype).eps
        for slopes in all_gradients(function, x.to(device), skip_nan):
            assert ((slopes.cpu() - expected).abs() <= bounds).all()
