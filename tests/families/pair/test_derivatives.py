"""The derivatives of rolling_pair, where finite differences cannot judge them."""

from math import inf, nan

import pytest
import torch

from evox_ops import rolling_pair
from tests.families.pair import reference
from tests.support.checks import Match, assert_matches
from tests.support.tensors import Maker, gappy

pytestmark = pytest.mark.parametrize("function", reference.FUNCTIONS)


def first_derivatives(pair, x, y, *options):
    """Both gradients, and a tangent."""

    def results(x, y):
        return pair(x, y, *options).nan_to_num(0)

    x, y = (z.detach().requires_grad_() for z in (x, y))
    make = Maker(torch.float32, x.device)
    out = results(x, y)
    gradients = torch.autograd.grad(out, (x, y), make(*out.shape).to(out))
    directions = tuple(make(*z.shape).to(z) for z in (x, y))
    return [z.cpu() for z in (*gradients, torch.func.jvp(results, (x, y), directions)[1])]


def assert_close_in_norm(actual, expected, tolerance):
    for got, want in zip(actual, expected, strict=True):
        assert (got - want).abs().max() <= tolerance * want.abs().max()


@pytest.mark.parametrize("window", [6, 300])
@pytest.mark.parametrize(
    ("dtype", "level", "tolerance"),
    [(torch.bfloat16, 0, 1e-2), (torch.float32, 2**23, 1e-5), (torch.float64, 2**52, 1e-12)],
)
def test_rolling_pair_derivatives_under_a_level(window, dtype, level, tolerance, function, device):
    make = Maker(torch.float64, values=gappy(0.1))
    x, y = make(400, 2).mul(20).round(), make(400, 1).mul(20).round()
    options = function, window, 0, 1, "CAUSAL", 4
    raised = ((z + level).to(device, dtype) for z in (x, y))
    actual = first_derivatives(rolling_pair, *raised, *options)
    expected = first_derivatives(reference.rolling_pair, x, y, *options)
    assert_close_in_norm(actual, expected, tolerance)


@pytest.mark.parametrize(("dtype", "power"), [(torch.float32, 100), (torch.float64, 900)], ids=str)
@pytest.mark.parametrize("sign", [-1, 1])
def test_rolling_pair_gradients_where_squares_leave_the_range(dtype, power, sign, function, device):
    x, y = Maker(dtype, device)(2, 40)
    scale = 2.0 ** (sign * power)
    y_scale = 1 / scale if function == "cov" else scale
    of_x, of_y, _ = first_derivatives(rolling_pair, x * scale, y * y_scale, function, 5)
    expected = first_derivatives(rolling_pair, x, y, function, 5)[:2]
    assert_close_in_norm([of_x * scale, of_y * y_scale], expected, 1e-5)


@pytest.mark.parametrize(
    ("dtype", "outlier", "tolerance"),
    [(torch.bfloat16, 1e8, 1e-2), (torch.float32, 1e4, 1e-6), (torch.float32, 1e8, 1e-6)],
)
@pytest.mark.parametrize("place", [0, 4, 8])
def test_rolling_pair_derivatives_beside_a_shared_outlier(
    place, dtype, outlier, tolerance, function, device
):
    """It puts the pairs so near a line that the terms of corr cancel."""
    x, y = Maker(dtype)(2, 9)
    x[place], y[place] = outlier, -0.7 * outlier
    actual = first_derivatives(rolling_pair, x.to(device), y.to(device), function, 9)
    expected = first_derivatives(reference.rolling_pair, x.double(), y.double(), function, 9)
    assert_close_in_norm(actual[:2], expected[:2], tolerance)
    recorded = torch.func.grad(lambda *z: rolling_pair(*z, function, 9)[-1], (0, 1))(x, y)
    exact = torch.func.grad(lambda *z: reference.rolling_pair(*z, function, 9)[-1], (0, 1))
    assert_close_in_norm(recorded, exact(x.double(), y.double()), tolerance)


@pytest.mark.cuda_plans
@pytest.mark.parametrize(
    ("x_dtype", "y_dtype", "x_shape", "y_shape", "options"),
    [
        (torch.float32, torch.float32, (90, 21), (90, 21), (7, 0, 2, "SAME", 3)),
        (torch.float16, torch.float16, (5, 300), (300,), (40, 1, 1, [(-3, 50)], 3)),
        (torch.bfloat16, torch.float32, (3, 1, 2), (3, 50, 2), (10**9, 1, 1, "CAUSAL", 3)),
        (torch.float64, torch.int64, (200, 3), (200, 1), (5, 0, 7, "VALID", 3)),
        (torch.float16, torch.int64, (70, 17), (70, 1), (5, 0, 1, "CAUSAL", 3)),
        (torch.float32, torch.bool, (2, 70), (2, 70), (9, 1, 1, "CAUSAL", 3)),
        # Too long for vectors, on the CPU.
        (torch.float32, torch.float32, (20_000, 2), (20_000, 2), (9_000, 0, 1, "SAME", 3)),
    ],
    ids=str,
)
def test_rolling_pair_kernel_gives_the_formulas_gradients(
    x_dtype, y_dtype, x_shape, y_shape, options, function, device
):
    x = Maker(x_dtype, device, gappy(0.3))(*x_shape)
    y = Maker(torch.float32, device, seed=1)(*y_shape).mul(9).relu().to(y_dtype)
    x.view(-1)[-1] = inf
    wanted = [z.requires_grad_() for z in (x, y) if z.is_floating_point()]
    out = rolling_pair(y, x, function, *options)
    grad = Maker(out.dtype, device)(*out.shape)
    plain, recorded = (
        torch.autograd.grad(out, wanted, grad, True, is_recorded) for is_recorded in (False, True)
    )
    assert_matches(plain, recorded, Match.UP_TO_ROUNDING)


def test_rolling_pair_passes_no_nan_from_windows_without_a_result(function, device):
    x = torch.tensor([1, 2, 4, inf, 3, 5, 5, 5, nan, 1, nan, 7, 2, 3], dtype=torch.float64)
    y = torch.tensor([3, 1, 2, 6, 7, 2, 4, 3, 1, nan, 2, 8, 8, 8], dtype=torch.float64)
    options = function, 3, 0, 1, "CAUSAL", 2

    def derivatives(pair, both):
        def loss(both):
            return pair(*both, *options).nan_to_num(0).sin().sum()

        return torch.func.grad(loss)(both).cpu(), torch.func.hessian(loss)(both).cpu()

    both = torch.stack([x, y])
    expected = derivatives(reference.rolling_pair, both)
    torch.testing.assert_close(derivatives(rolling_pair, both.to(device)), expected)
