"""Derivatives across gaps, on hard data, and in little memory."""

from math import inf, nan

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from evox_ops import ewm
from tests.contracts.test_memory import peak_bytes
from tests.families.ewm import exact
from tests.families.ewm.reference import FUNCTIONS
from tests.support.checks import Match, assert_matches, gradient
from tests.support.tensors import Maker, gappy

pytestmark = pytest.mark.parametrize("function", FUNCTIONS)


@pytest.mark.parametrize(("alpha", "min_count"), [(0.3, 1), (0.9, 3), (1, 1)])
def test_derivatives_across_gaps(function, alpha, min_count, device):
    gaps = Maker(torch.float64, device, gappy(0.4))(9, 3) * 0
    x = Maker(torch.float64, device, seed=1)(9, 3).requires_grad_()

    def call(x):
        return ewm(x + gaps, function, alpha, 0, min_count).nan_to_num(0)

    assert gradcheck(call, x, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(call, x, check_fwd_over_rev=True, fast_mode=True)


def plain_and_recorded(x, grad, *options):
    """The gradient by the kernels, and by the formula."""
    result = ewm(x := x.detach().requires_grad_(), *options)
    return [
        torch.autograd.grad(result, x, grad, True, is_recorded)[0].detach().cpu()
        for is_recorded in (False, True)
    ]


HARD_LINES = {
    "level": (torch.float32, 0.25, [1e7 + x for x in (1, 3, nan, 0, 7, 2, 2, 5)]),
    "higher_level": (torch.float64, 0.25, [1e15 + x for x in (1, 3, nan, 0, 7, 2, 2, 5)]),
    "long_gaps": (torch.float64, 0.875, [1, 4, *[nan] * 400, 2, *[nan] * 400, 7, 3, nan]),
    "tiny_alpha": (torch.float64, 1e-30, [1, 4, nan, 2, 7, 3]),
    "huge": (torch.float64, 0.5, [1e300, -3e300, nan, 2e300, 7e299]),
    "tiny": (torch.float64, 0.5, [1e-300, -3e-300, nan, 2e-300, 7e-299]),
}


@pytest.mark.parametrize(("dtype", "alpha", "numbers"), HARD_LINES.values(), ids=HARD_LINES)
def test_derivatives_are_as_accurate_as_values(function, dtype, alpha, numbers, device):
    x = torch.tensor(numbers, dtype=dtype, device=device)
    grad, direction = Maker(dtype, device)(2, len(x))
    expected = exact.gradient(x, function, alpha, grad)
    tolerance = max(torch.finfo(dtype).eps, 1e-13) * expected.abs().max()
    for actual in plain_and_recorded(x, grad, function, alpha):
        assert (actual - expected).abs().max() <= tolerance
    tangent = torch.func.jvp(lambda x: ewm(x, function, alpha), (x,), (direction,))[1]
    assert ((tangent @ grad).cpu() - expected @ direction.cpu().double()).abs() <= 20 * tolerance


@pytest.mark.parametrize(("spike", "repeats"), [(1, 22), (1, 36), (1e200, 20), (1e200, 30)])
def test_derivatives_of_a_spread_that_has_died_away(function, spike, repeats, device):
    """Each repeat takes 53 bits from the variance."""
    x = torch.tensor([0, spike, nan, *[0] * repeats, nan], dtype=torch.float64, device=device)
    grad, alpha = torch.zeros_like(x), 1 - 2**-53
    grad[-1] = 1
    expected = exact.gradient(x, function, alpha, grad, digits=700)
    tolerance = 1e-13 * expected.abs().max() + 1e-300 * (function == "var") * spike
    for actual in plain_and_recorded(x, grad, function, alpha):
        assert (actual - expected).abs().max() <= tolerance
    direction = Maker(torch.float64, device)(len(x))
    tangent = torch.func.jvp(lambda x: ewm(x, function, alpha), (x,), (direction,))[1]
    assert (tangent[-1].cpu() - expected @ direction.cpu()).abs() <= 20 * tolerance


@pytest.mark.parametrize("later", [nan, inf, -1.7e308])
def test_unused_outputs_add_nothing(function, later, device):
    x = torch.tensor([nan, 1, 4, 2, later, 1.7e308, 3], dtype=torch.float64, device=device)
    whole, part = (gradient(lambda x: ewm(x, function, 0.9)[:4], each) for each in (x, x[:4]))
    torch.testing.assert_close(whole, torch.cat([part, part.new_zeros(3)]))


def test_nan_outputs_and_gaps_pass_nothing(function, device):
    x = torch.tensor([nan, 1, nan, 4, 2, nan], device=device, requires_grad=True)
    result = ewm(x, function, 0.5, min_count=3)
    (slopes,) = torch.autograd.grad(result.square().sum(), x)
    assert slopes.isfinite().all()
    assert torch.equal(slopes == 0, x.isnan())


@pytest.mark.parametrize(
    ("dtype", "spike"),
    [(torch.bfloat16, 1), *((torch.float64, spike) for spike in (1, 1e-100, 1e200))],
    ids=str,
)
def test_spread_that_dies_away_keeps_a_finite_gradient(function, dtype, spike, device):
    x = torch.zeros(5_000, dtype=dtype, device=device)
    x[5] = spike
    assert gradient(lambda x: ewm(x, function, 0.4), x).isfinite().all()


@pytest.mark.cuda_plans
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("share", [0.1, 0.995])
@pytest.mark.parametrize("shape", [(1, 70, 16), (19, 300, 1), (1, 8_300, 2)], ids=str)
def test_kernels_give_the_formulas_gradient(function, shape, share, dtype, device):
    """Where lines lie, transposed, and in chunks, of which some hold one number or none."""
    x, grad = Maker(dtype, device, gappy(share))(*shape), Maker(dtype, device, seed=1)(*shape)
    assert_matches(*plain_and_recorded(x, grad, function, 0.01, 1, 3), Match.UP_TO_ROUNDING)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("shape", [(250_000,), (500, 500)], ids=str)
def test_memory_follows_input_plus_output(function, dtype, shape, set_num_threads):
    set_num_threads(1)
    x = Maker(dtype, values=gappy(0.05))(*shape)
    assert peak_bytes(lambda: ewm(x, function, 0.1, 0), "cpu") <= 1.5 * x.nbytes
    x.requires_grad_()
    assert peak_bytes(lambda: ewm(x, function, 0.1, 0).sum().backward(), "cpu") <= 12 * x.nbytes
