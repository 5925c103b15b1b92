"""The derivatives of a rolling var and std are as accurate as their values, on every route."""

from math import inf, nan

import pytest
import torch

from evox_ops import reduce, rolling
from tests.families.rolling import reference
from tests.support.checks import TOLERANCES, Match, assert_matches, assert_same_bits, gradient
from tests.support.exact import HARD_SERIES, slopes_of_spread
from tests.support.known_answers import floats
from tests.support.tensors import FLOATS, Maker, gappy

for_each_spread = pytest.mark.parametrize("function", ["var", "std"])


def pull_back(function, x, grad, **options):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x), x, grad, **options)[0]


def all_gradients(function, x, grad):
    yield pull_back(function, x, grad)
    yield pull_back(function, x, grad, create_graph=True)
    yield torch.func.vjp(function, x)[1](grad)[0]


def as_line(function, x, window):
    return rolling(x, function, window, min_count=2)


def as_two_rows(function, x, window):
    """A second row of NaN, which the windows hold and skip."""
    rows = torch.stack([x, torch.full_like(x, nan)])
    padding = [(0, 0), (window - 1, 0)]
    return rolling(rows, function, [2, window], [0, 1], padding=padding, min_count=2)[0]


ROUTES = pytest.mark.parametrize("route", [as_line, as_two_rows])


@pytest.mark.quick
@ROUTES
def test_a_level_beside_a_0(route, device):
    x = floats([0, 1e15, 1e15 + 1, 1e15 + 3], torch.float64).to(device)
    expected = floats([0, -4, -1, 5], torch.float64) / 84**0.5
    assert_matches(gradient(lambda x: route("std", x, 3)[-1], x), expected, Match.UP_TO_ROUNDING)


@pytest.mark.quick
@ROUTES
def test_the_finite_outputs_around_an_infinity(route, device):
    x = floats([1, 2, 4, inf, 3, 5]).to(device)
    for loss in (lambda y: y[y.isfinite()], lambda y: y.sqrt().square().nansum()):
        slopes = gradient(lambda x, loss=loss: loss(route("var", x, 2)), x)
        assert_matches(slopes, floats([-1, -1, 2, 0, -2, 2]), Match.UP_TO_ROUNDING)


@pytest.mark.quick
def test_infinite_gradient_of_a_lone_window(device):
    x, grad = floats([1, -3, 0]).to(device), floats([inf]).to(device)
    for slopes in all_gradients(lambda x: rolling(x, "var", 3, padding="VALID"), x, grad):
        assert slopes.tolist() == [inf, -inf, inf]


def test_a_curve_that_levels_off(device):
    x = 1 - (torch.arange(400.0, dtype=torch.float64, device=device) / -12).exp()
    expected = gradient(lambda x: reduce(x.unfold(0, 5, 1), "std", 1), x)
    actual = gradient(lambda x: rolling(x, "std", 5, padding="VALID"), x)
    assert_matches(actual, expected, Match.UP_TO_ROUNDING)


def exact_jacobian(function, x, window):
    jacobian = torch.zeros(len(x), len(x), dtype=torch.float64)
    for last in range(len(x)):
        first = max(last - window + 1, 0)
        if (~x[first : last + 1].isnan()).sum() >= 2:
            slopes = slopes_of_spread(x[first : last + 1].tolist(), function)
            jacobian[last, first : last + 1] = floats(slopes, torch.float64)
    return jacobian


@for_each_spread
@pytest.mark.parametrize("series", HARD_SERIES)
@pytest.mark.parametrize("window", [3, 8, 9, 70])
@pytest.mark.parametrize(
    ("dtype", "size"), [(torch.float32, 1e7), (torch.float32, 1e15), (torch.float64, 1e15)]
)
def test_equals_exact_arithmetic(function, series, window, dtype, size, device):
    """An error is measured against the true terms, and the mean slope of their own windows."""
    make = Maker(dtype, seed=window)
    x = series(150, size, make.generator).to(dtype)
    x[torch.rand(150, generator=make.generator) < 0.1] = nan
    jacobian = exact_jacobian(function, x, window)
    is_held = torch.ones_like(jacobian).tril().triu(1 - window)
    bounds = jacobian.abs() + is_held * jacobian.abs().sum(1, keepdim=True) / window
    given = make(150) * (make(150) > 0)
    tolerance = 60 * torch.finfo(dtype).eps * (window if dtype == torch.float64 else 1)
    for route in (as_line, as_two_rows):

        def spread(x, route=route):
            return route(function, x, window)

        for actual in all_gradients(spread, x.to(device), given.to(device)):
            error = (actual.cpu() - given.double() @ jacobian).abs()
            assert (error <= tolerance * (given.double().abs() @ bounds)).all()
        _, tangent = torch.func.jvp(spread, (x.to(device),), (given.to(device),))
        error = (tangent.cpu() - jacobian @ given.double()).abs()
        assert (error <= tolerance * (bounds @ given.double().abs())).all()


@for_each_spread
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("place", [0, 1, 2_999, 3_000])
def test_an_outlier_beside_the_cut_of_a_long_window(function, dtype, place, device):
    x = Maker(dtype)(3_001).index_fill(0, torch.tensor(place), 1e12)
    actual = gradient(lambda x: rolling(x, function, 3_000, padding="VALID")[1], x.to(device))
    expected = floats([0, *slopes_of_spread(x[1:].tolist(), function)], dtype)
    scale = expected.abs().median()
    assert_matches(actual / scale, expected / scale, Match.UP_TO_ROUNDING)


@ROUTES
@pytest.mark.parametrize("window", [3, 20])
@pytest.mark.parametrize(
    ("dtype", "power"),
    [
        *((torch.float32, p) for p in (-149, -80, 80, 124)),
        *((torch.float64, p) for p in (-1074, -560, 530, 1020)),
    ],
)
def test_std_has_the_same_derivatives_at_any_scale(route, window, dtype, power, device):
    x = torch.randint(-8, 9, [60], device=device).to(dtype)
    scaled = x * 2.0 ** (power // 2) * 2.0 ** (power - power // 2)
    given = Maker(dtype, device)(60)

    def derivatives(x):
        def spread(x):
            return route("std", x, window)

        return pull_back(spread, x, given), torch.func.jvp(spread, (x,), (given,))[1]

    assert_matches(derivatives(scaled), derivatives(x), Match.UP_TO_ROUNDING)


@pytest.mark.parametrize(
    ("scale", "outlier"), [(1e-150, 1e300), (1e-130, 1.7e308), (1e250, 0), (1e-250, 1)]
)
def test_std_of_float64_beside_another_scale(scale, outlier, device):
    def spread(x):
        return rolling(x, "std", 3)[2]

    unit = floats([1, 2, 4, 0], torch.float64).to(device)
    x = (unit * scale).index_fill(0, torch.tensor(3, device=device), outlier)
    slopes = floats([*slopes_of_spread([1, 2, 4], "std"), 0], torch.float64)
    assert_matches(gradient(spread, x), slopes, Match.UP_TO_ROUNDING)
    _, tangent = torch.func.jvp(spread, (x,), (unit * 1e200,))
    assert_matches(tangent / 1e200, unit[:3].std(), Match.UP_TO_ROUNDING)
    curvature = torch.func.hessian(lambda x: x[:3].std())(unit)
    assert_matches(torch.func.hessian(spread)(x) * scale, curvature, Match.UP_TO_ROUNDING)


@for_each_spread
@ROUTES
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_infinite_gradients_of_overlapping_windows(function, route, dtype, device):
    x, grad = Maker(dtype)(90), Maker(dtype, seed=1)(90)
    grad[[9, 10, 11, 40, 70]], grad[[41, 43, 80]] = inf, -inf
    jacobian = exact_jacobian(function, x, 5)
    expected = (jacobian * grad[:, None]).where(jacobian != 0, 0).sum(0).to(dtype)
    assert expected.isnan().any()
    for actual in all_gradients(lambda x: route(function, x, 5), x.to(device), grad.to(device)):
        assert_matches(actual, expected, Match.UP_TO_ROUNDING)


@for_each_spread
@ROUTES
def test_an_infinity_spoils_only_the_windows_that_are_used(function, route, device):
    x = Maker(torch.float64, device)(40)
    x[[7, 20]], x[21] = inf, -inf
    gaps = x.where(x.isfinite(), nan)
    is_used = route(function, x, 3).isfinite()

    def loss(x):
        return route(function, x, 3)[is_used].square().sum()

    for derivative in (torch.func.grad(loss), torch.func.jacrev(torch.func.grad(loss))):
        assert_matches(derivative(x), derivative(gaps), Match.UP_TO_ROUNDING)
    slopes = gradient(lambda x: route(function, x, 3)[8], x)
    assert slopes.isnan().nonzero().flatten().tolist() == [6, 7, 8]


# The input's shape, then window, dim, stride and padding.
GEOMETRIES = [
    ((9_001,), 1, 0, 1, "CAUSAL"),
    ((20_011,), 2, 0, 1, "CAUSAL"),
    ((3, 1_001), 8, 1, 3, "SAME"),
    ((701, 3), 9, 0, 11, [(-5, -3)]),
    ((2, 77, 15), 31, 1, 1, [(40, 33)]),
    ((2, 77, 16), 31, 1, 2, "VALID"),
    ((61, 811), 5, 0, 1, "SAME_LOWER"),
    ((310, 53), 300, 0, 7, "CAUSAL"),
    ((500, 3), 3, 1, 1, "CAUSAL"),
    ((50,), 7, 0, 900, [(1_800, 900)]),
    ((50,), 2**40, 0, 1, "CAUSAL"),
    ((3, 9, 11), [2, 3], [1, 2], [1, 2], "SAME"),
]
BANDED = [
    ((450, 300), [3, 2], [0, 1], [2, 1], "SAME"),
    ((2, 70_001), [2, 3], [0, 1], 1, [(0, 0), (-2, 5)]),
]


def check_derivatives(function, dtype, shape, options, device):
    x = Maker(dtype, values=gappy(0.2))(*shape)
    options = function, *options, 1, 0.5
    make = Maker(dtype, seed=1)
    grad, tangent = make(*rolling(x, *options).shape), make(*shape)

    def derivatives(function, x):
        def spread(x):
            return function(x, *options)

        given = grad.to(x).masked_fill(spread(x).isnan(), 0)
        return pull_back(spread, x, given), torch.func.jvp(spread, (x,), (tangent.to(x),))[1]

    expected = derivatives(reference.rolling, x.double())
    for actual, exact in zip(derivatives(rolling, x.to(device)), expected, strict=True):
        tolerance = TOLERANCES[dtype] * 2
        torch.testing.assert_close(actual.cpu().double(), exact, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        ("var", torch.float32),
        pytest.param("std", torch.float32, marks=pytest.mark.quick),
        *(("std", dtype) for dtype in FLOATS if dtype != torch.float32),
    ],
)
def test_every_geometry(function, dtype, device):
    for shape, *options in GEOMETRIES:
        check_derivatives(function, dtype, shape, options, device)


@pytest.mark.parametrize("geometry", BANDED, ids=str)
def test_windows_of_several_dims_in_bands(geometry, device):
    check_derivatives("std", torch.float32, geometry[0], geometry[1:], device)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize(("shape", "window"), [((300_007,), 5), ((300_007,), 50), ((900, 333), 20)])
def test_threads_change_no_bit(shape, window, set_num_threads):
    x, grad = Maker(values=gappy(0.1))(*shape), Maker()(*shape)
    results = []
    for threads in (1, 2, 3):
        set_num_threads(threads)
        results.append(pull_back(lambda x: rolling(x, "std", window, 0, min_count=2), x, grad))
    assert_same_bits(results[1:], results[:1] * 2)


@pytest.mark.parametrize("function", ["var", "std"])
@pytest.mark.parametrize("rest", [2**-30, 1e-4])
@pytest.mark.parametrize("window", [2, 7, 40])
def test_correction_just_below_the_count(window, rest, function, device):
    """Float32 would round it by much of the difference, or all."""
    x = Maker(device=device)(50, 17).requires_grad_()
    wide = x.detach().double().requires_grad_()
    actual = rolling(x, function, window, 0, padding="VALID", correction=window - rest)
    expected = wide.unfold(0, window, 1).var(-1, correction=window - rest)
    expected = expected.sqrt() if function == "std" else expected
    torch.testing.assert_close(actual, expected.float(), rtol=1e-5, atol=0)
    slopes = torch.autograd.grad(expected.sum(), wide)[0]
    whole = reduce(x.unfold(0, window, 1), function, -1, correction=window - rest, skip_nan=True)
    for result in (actual, whole):
        error = torch.autograd.grad(result.sum(), x)[0] - slopes
        assert error.abs().max() <= 1e-5 * slopes.abs().max()
