"""Gradients that take a shorter way when they are not recorded, or when the input is large."""

import pytest
import torch

from evox_ops import reduce
from tests.support.tensors import Maker

TORCH_WAYS = {"l2": torch.linalg.vector_norm, "var": torch.var, "std": torch.std}
# Each changes an ordinary float32 matrix. The last three leave the shorter way's range.
DATA = {
    "ordinary": lambda x: x,
    "large mean": lambda x: x + 1e6,
    "outlier first": lambda x: torch.cat([x[:, :1] * 1e4 + 1e5, x[:, 1:]], 1),
    "norm overflows": lambda x: x.abs().add(1) * 5e37,
    "distances overflow": lambda x: (x - 1) * 1.2e38,
    "subnormal": lambda x: x.mul(64).round() * 2.0**-140,
}


def gradient_of(function, x, cotangent, create_graph=False):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x), x, cotangent, create_graph=create_graph)[0]


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("function", TORCH_WAYS)
def test_norms_and_spreads_match_float64(function, data, is_recorded, device):
    x = DATA[data](Maker(device=device)(5, 67))
    cotangent = torch.linspace(1, 2, 5, device=device)
    expected = gradient_of(lambda x: TORCH_WAYS[function](x, dim=1), x.double(), cotangent.double())
    actual = gradient_of(lambda x: reduce(x, function, 1), x, cotangent, is_recorded)
    # Subnormal deviations are multiples of 2^-149, and so have only about four digits here.
    tolerance = 2e-3 if data == "subnormal" else 2e-6
    assert (actual - expected).abs().max() <= tolerance * expected.abs().max()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("function", TORCH_WAYS)
def test_16_bit_gradients_round_once(function, dtype, device):
    x = Maker(dtype, device)(5, 67)
    kept = x.clone()
    cotangent = torch.linspace(1, 2, 5, dtype=dtype, device=device)
    expected = gradient_of(lambda x: TORCH_WAYS[function](x, dim=1), x.double(), cotangent.double())
    actual = gradient_of(lambda x: reduce(x, function, 1), x, cotangent)
    assert actual.dtype == dtype
    torch.testing.assert_close(actual.double(), expected, rtol=torch.finfo(dtype).eps, atol=1e-6)
    assert torch.equal(x, kept)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("scale", [1, 4096], ids=["in range", "beyond float16"])
def test_16_bit_log_sum_gradient_matches_float64(scale, dtype, device):
    x = (Maker(dtype, device)(5, 134).abs().clamp(0.5, 2) * scale)[:, ::2]
    cotangent = torch.linspace(1, 2, 5, dtype=dtype, device=device) * scale
    expected = gradient_of(lambda x: x.sum(1).log(), x.double(), cotangent.double())
    actual = gradient_of(lambda x: reduce(x, "log_sum", 1), x, cotangent)
    assert actual.dtype == dtype
    torch.testing.assert_close(actual.double(), expected, rtol=torch.finfo(dtype).eps, atol=0)


@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize("columns", [2**15 - 1, 2**15])
def test_log_sum_on_both_sides_of_keeping_its_sums(columns, keepdim, device):
    x = Maker(torch.float64, device)(4, columns).abs()

    def ours(x):
        return reduce(x, "log_sum", 1, keepdim)

    def theirs(x):
        return x.sum(1, keepdim).log()

    assert torch.equal(ours(x.clone().requires_grad_()), ours(x))
    cotangent = theirs(x)
    torch.testing.assert_close(gradient_of(ours, x, cotangent), gradient_of(theirs, x, cotangent))
    torch.testing.assert_close(*(torch.func.jvp(f, (x,), (x.cos(),)) for f in (ours, theirs)))
