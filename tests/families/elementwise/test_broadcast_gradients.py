"""A broadcast operand of 16 bits gets a gradient that is summed wide, and rounded once."""

import pytest
import torch

from evox_ops import clamp, switch

ROUTES = ["eager", "func", "vmap", "compile"]
# Each is too large for the dtype to add 1 to it.
for_each_dtype = pytest.mark.parametrize(
    ("dtype", "large"), [(torch.bfloat16, 256), (torch.float16, 2048)], ids=["bfloat16", "float16"]
)


def gradients_by(route, function, operand, large, compiled):
    """For both orders of a sum over a result of 2 x 2 or more, whose terms add up to 1."""
    if route == "compile":
        function = compiled(function, backend="aot_eager")
    elif route == "vmap":
        function = (lambda batched: lambda x: batched(x[None])[0])(torch.vmap(function))
    if route == "func":
        result, pull_back = torch.func.vjp(function, operand)
    else:
        result = function(operand.requires_grad_())

        def pull_back(grad):
            return torch.autograd.grad(result, operand, grad, retain_graph=True)

    terms = result.new_tensor([[large, 1], [-large, 0]])
    pads = (0, result.shape[1] - 2, 0, result.shape[0] - 2)
    return [pull_back(torch.constant_pad_nd(x, pads))[0].item() for x in (terms, terms.T)]


@pytest.mark.parametrize("route", ROUTES)
@for_each_dtype
@pytest.mark.parametrize(
    ("label_shape", "shapes", "pick"),
    [
        ((2, 2), [(), (2,), *[()] * 6], 0),
        ((2, 2), [(), (2,), *[()] * 7], 0),  # A stack is wider than the value.
        ((2, 1), [(), (2, 4_097), *[()] * 7], 0),  # The result is wider than the stack's picks.
        ((2, 1), [(2,), (), ()], 2),  # A chain of selections grows.
    ],
)
def test_switch(label_shape, shapes, pick, dtype, large, route, compiled, device):
    label = torch.full(label_shape, pick, device=device)
    values = [torch.zeros(shape, dtype=dtype, device=device) for shape in shapes]

    def function(value):
        return switch(label, [*values[:pick], value, *values[pick + 1 :]])

    assert gradients_by(route, function, values[pick].clone(), large, compiled) == [1, 1]


@pytest.mark.parametrize("route", ROUTES)
@for_each_dtype
def test_clamp(dtype, large, route, compiled, device):
    a, lb, ub = (
        torch.full(shape, value, dtype=dtype, device=device)
        for shape, value in [((2, 1), 0), ((), 1), ((2,), 2)]
    )
    assert gradients_by(route, lambda lb: clamp(a, lb, ub), lb, large, compiled) == [1, 1]
