"""The derivatives of `rolling` among NaN. The contracts check them on data without."""

from math import nan

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from evox_ops import rolling
from tests.families.rolling import reference
from tests.support.checks import Match, assert_matches, gradient
from tests.support.tensors import Maker, gappy

for_each_function = pytest.mark.parametrize(
    "function", ["sum", "mean", "var", "std", "min", "max", "median"]
)


@for_each_function
@pytest.mark.parametrize("options", [(3, 1, 1, "CAUSAL", 2), ([2, 3], [0, 1], [1, 2], "SAME", 0)])
def test_derivatives_pass_over_nan(function, options, device):
    x = Maker(torch.float64, device, gappy(0.45))(4, 9).requires_grad_()

    def finite_part(x):
        return rolling(x, function, *options).nan_to_num(0)

    assert gradcheck(finite_part, x, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(finite_part, x, check_fwd_over_rev=True, fast_mode=True)


@for_each_function
def test_no_nan_reaches_a_derivative(function, device):
    """A NaN result hands this loss a NaN as its gradient."""
    x = Maker(torch.float64, device, gappy(0.3))(3, 60).requires_grad_()
    (first,) = torch.autograd.grad(rolling(x, function, 3).square().sum(), x, create_graph=True)
    assert first.isfinite().all()
    assert first.any()
    assert not first[x.isnan()].any()
    _, tangent = torch.func.jvp(lambda x: rolling(x, function, 3), (x.detach(),), (x.detach(),))
    assert tangent.isfinite().all()


@for_each_function
@pytest.mark.parametrize(("shape", "dim"), [((3, 70), 1), ((2, 70, 3), 1), ((30, 2, 19), 0)])
@pytest.mark.parametrize(("dtype", "mean"), [(torch.float32, 1e4), (torch.float64, -1e9)])
def test_gradient_where_the_mean_dwarfs_the_spread(function, shape, dim, dtype, mean, device):
    x = Maker(dtype, values=gappy(0.2))(*shape) + mean
    options = function, 7, dim, 1, "SAME", 3
    weights = Maker(dtype, seed=1)(*shape)
    actual = gradient(lambda x: rolling(x, *options) * weights.to(device), x.to(device))
    expected = gradient(lambda x: reference.rolling(x, *options) * weights, x)
    assert_matches(actual, expected, Match.UP_TO_ROUNDING)


@pytest.mark.parametrize("function", ["sum", "mean"])
@pytest.mark.parametrize("share", [0, 0.2])
@pytest.mark.parametrize("padding", ["VALID", [(-1, 0)], [(1, 0)], [(0, 1)]])
def test_gradient_of_windows_that_may_all_be_full(function, share, padding, device):
    x = Maker(torch.float64, values=gappy(share))(3, 20)
    options = function, [4], [1], 2, padding, 3
    actual = gradient(lambda x: rolling(x, *options), x.to(device))
    expected = gradient(lambda x: reference.rolling(x, *options), x)
    assert_matches(actual, expected, Match.UP_TO_ROUNDING)


@pytest.mark.parametrize("function", ["mean", "max"])
def test_a_traced_backward_pass_keeps_nothing_of_its_example(function):
    def slopes(x):
        return torch.autograd.grad(rolling(x, function, 2, padding="VALID").nansum(), x)[0]

    example = torch.arange(5.0, requires_grad=True)
    traced = torch.jit.trace(slopes, example, check_trace=False)
    x = torch.tensor([3, 2, nan, 1, 0], requires_grad=True)
    assert traced(x).tolist() == (
        [0.5, 0.5, 0, 0.5, 0.5] if function == "mean" else [1, 0, 0, 1, 0]
    )


def test_std_has_gradient_0_at_0(device):
    x = torch.tensor([0.1, 0.1, nan, 0.1], device=device)
    assert not gradient(lambda x: rolling(x, "std", 3, min_count=2), x).any()


@pytest.mark.parametrize("function", ["min", "max"])
def test_first_of_a_tie_gets_the_gradient_in_any_layout(function, device):
    x = torch.eye(2, device=device).flip(0) * (1 if function == "max" else -1)
    x = x.T.requires_grad_()
    rolling(x, function, (2, 2), (0, 1), padding="VALID").backward()
    assert x.grad.tolist() == [[0, 1], [0, 0]]


@pytest.mark.parametrize("function", ["min", "max"])
def test_gradient_of_an_element_that_every_window_picks(function, device):
    x = torch.arange(3e6, device=device) * (1 if function == "min" else -1)

    def loss(x):
        return rolling(x, function, len(x), min_count=1).mean()

    for slopes in (gradient(loss, x), torch.func.grad(loss)(x)):
        assert slopes[0].item() == pytest.approx(1, rel=1e-6)
