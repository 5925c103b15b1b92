"""The derivatives of rolling_pair, where finite differences cannot judge them."""

from math import inf, nan

import pytest
import torch

from evox_ops import rolling_pair
from tests.families.pair import reference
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
