"""The derivatives of `reduce_window` against those of the naive loop."""

import random
from math import inf, nan

import pytest
import torch

from evox_ops import reduce_window
from tests.families.window import reference
from tests.families.window.table import LARGE_GEOMETRIES, Geometry, random_geometry, window_sample
from tests.support.checks import describe, gradient, operators_called
from tests.support.known_answers import floats
from tests.support.table import for_each_operator
from tests.support.tensors import (
    Maker,
    channels_last,
    contiguous,
    ordinary,
    sliced,
    special,
    transposed,
)

for_each_computation = for_each_operator(lambda op: op.family == "window" and op.differentiable)

# A direct loop, a wide window, and two dims with padding and holes.
GEOMETRIES = [
    Geometry([9], [3]),
    Geometry([45], [34]),
    Geometry([4, 5], [3, 3], [1, 2], [(1, 1), (2, -1)], [2, 1], [1, 1]),
]


def derivatives(function, sample, order):
    """Reverse and forward derivatives in the operand and init value, along fixed directions."""
    operand, init_value, *rest = sample
    make = Maker(torch.float64, operand.device)
    inputs, tangents = (operand, init_value), (make(*operand.shape), make())

    def call(operand, init_value):
        return function(operand, init_value, *rest)

    output, pull_back = torch.func.vjp(call, *inputs)
    cotangent = make(*output.shape)
    results = [*pull_back(cotangent), torch.func.jvp(call, inputs, tangents)[1]]
    if order == 2:

        def gradients(*inputs):
            return torch.func.vjp(call, *inputs)[1](cotangent)

        results += torch.func.jvp(gradients, inputs, tangents)[1]
        results += torch.func.vjp(gradients, *inputs)[1](tangents)
    return [result.cpu() for result in results]


def shifted_logaddexp(a, b):
    """The second derivative of `torch.logaddexp` is NaN where its operands are far apart."""
    shift = torch.maximum(a, b).detach()
    return shift + ((a - shift).exp() + (b - shift).exp()).log()


def check_derivatives(sample, order=1, fold=None):
    operand, init_value, computation, *geometry = sample
    twin = operand.cpu(), init_value.cpu(), fold or computation, *geometry
    expected = derivatives(reference.reduce_window, twin, order)
    torch.testing.assert_close(
        derivatives(reduce_window, sample, order),
        expected,
        msg=lambda problem: f"{problem}\nsample: {describe(sample)}",
    )


def maker_for(op, device):
    """Selections get ties and NaNs, which decide where their gradient goes."""
    values = ordinary if op.accumulates else (ordinary, special)
    return Maker(torch.float64, device, values, (contiguous, transposed, channels_last, sliced))


@for_each_computation
def test_random_geometries(op, device):
    rng, make = random.Random(op.variant), maker_for(op, device)
    for _ in range(40):
        check_derivatives(window_sample(make, op.variant, random_geometry(rng), make()))


@for_each_computation
def test_large_geometries(op, device):
    make = maker_for(op, device)
    for geometry in LARGE_GEOMETRIES:
        check_derivatives(window_sample(make, op.variant, geometry, make(values=ordinary)))


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("zeros", [[3], [3, 4], [2, 3, 4]])
@pytest.mark.parametrize("init_value", [1.5, 0])
def test_products_with_zeros_to_second_order(geometry, zeros, init_value, device):
    make = Maker(torch.float64, device)
    sample = window_sample(make, "mul", geometry, make().fill_(init_value))
    sample[0].view(-1)[zeros] = 0
    check_derivatives(sample, order=2)


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("scale", [1, 1e3])
def test_logaddexp_of_widely_spread_values_to_second_order(geometry, scale, device):
    make = Maker(torch.float64, device)
    operand = make(*geometry.shape, domain=lambda x: x + scale * x.round())
    check_derivatives(
        (operand, make(), "logaddexp", *geometry[1:]), order=2, fold=shifted_logaddexp
    )


@pytest.mark.parametrize(
    ("computation", "init_value", "x", "jacobian"),
    [
        ("mul", 1, [1e-30, 1e-30, 2], [[1e-30, 1e-30, 0], [0, 2, 1e-30]]),
        ("logaddexp", -inf, [1e8, 1e8, -1e8], [[0.5, 0.5, 0], [0, 1, 0]]),
        ("logaddexp", -inf, [-inf, -inf, 1], [[0, 0, 0], [0, 0, 1]]),
        ("logaddexp", -inf, [inf, inf, 1], [[0.5, 0.5, 0], [0, 1, 0]]),
    ],
)
@pytest.mark.parametrize("differentiate", [torch.func.jacrev, torch.func.jacfwd])
def test_extreme_values(computation, init_value, x, jacobian, differentiate, device):
    function = differentiate(lambda x: reduce_window(x, init_value, computation, [2]))
    actual = function(floats(x).to(device)).cpu()
    torch.testing.assert_close(actual, floats(jacobian), rtol=1e-6, atol=0)


@pytest.mark.parametrize("x", [[1e8, 1e8, -inf], [-inf, 0, 0]])
def test_second_derivative_of_logaddexp_at_extreme_values(x, device):
    x = floats(x).to(device)
    weights = x.softmax(0)
    hessian = torch.func.hessian(lambda x: reduce_window(x, -inf, "logaddexp", [3])[0])(x)
    torch.testing.assert_close(hessian, weights.diag() - weights.outer(weights))


@pytest.mark.parametrize("computation", ["add", "max", "logaddexp"])
def test_16_bit_gradients_accumulate_in_float32(computation, device):
    x = torch.zeros(1_023, dtype=torch.bfloat16, device=device)
    x[511] = 100  # It is in all 512 windows, and dominates them.
    weights = gradient(lambda x: reduce_window(x, 0, computation, [512]), x)
    assert weights[511] == 512


@pytest.mark.quick
def test_backward_of_a_selection_reuses_the_picks_of_its_forward_pass(device):
    x = torch.tensor([1.0, 5, 2, 4], device=device, requires_grad=True)
    result = reduce_window(x, -inf, "max", [2])
    assert "evox_ops::_window_picks" not in operators_called(lambda: result.sum().backward())
    assert x.grad.tolist() == [0, 2, 0, 1]


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("height", [127, 128])
def test_pooling_gradient_on_both_sides_of_4_megabytes(height, stride):
    """There the CPU changes its vector width, if the windows overlap little."""
    x = Maker(layout=channels_last)(1, 64, height, 128)
    geometry = [1, 1, 3, 3], [1, 1, stride, stride]
    ours = gradient(lambda x: reduce_window(x, -inf, "max", *geometry), x)
    assert torch.equal(ours, gradient(lambda x: torch.max_pool2d(x, 3, stride), x))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(("computation", "sign"), [("max", 1), ("min", -1)])
def test_long_separate_windows_pick_init_then_the_first_nan_or_best(
    computation, sign, dtype, device
):
    x = torch.zeros(4, 30, dtype=dtype, device=device)
    x[1, [5, 9]] = sign  # a tie with the init value
    x[2, [7, 20]] = 2 * sign
    x[3, 2], x[3, [11, 12]] = 2 * sign, nan
    x.requires_grad_()
    init = x.new_tensor(sign).requires_grad_()
    result = reduce_window(x.flatten(), init, computation, [30], [30])
    expected = x.new_tensor([sign, sign, 2 * sign, nan])
    torch.testing.assert_close(result, expected, rtol=0, atol=0, equal_nan=True)
    of_x, of_init = torch.autograd.grad(result.sum(), (x, init))
    assert of_x.nonzero().tolist() == [[2, 7], [3, 11]]
    assert of_init == 2


@pytest.mark.parametrize("spoiler", [torch.nan, torch.inf, 1e200])
@pytest.mark.parametrize("computation", ["mul", "logaddexp"])
def test_windows_that_the_loss_does_not_use_spoil_no_derivative(computation, spoiler, device):
    x = torch.tensor([1, 2, 3, 1, 1, 1, 4, 5, 2], dtype=torch.float64, device=device)
    spoilt = x.index_fill(0, torch.tensor([3, 4, 5], device=device), spoiler)

    def loss(x):
        return reduce_window(x, 1, computation, [3])[[0, -1]].square().sum()

    first = torch.func.grad(loss)
    for derivative in (lambda x: gradient(loss, x), first, torch.func.jacrev(first)):
        torch.testing.assert_close(derivative(spoilt), derivative(x))


@pytest.mark.parametrize(("columns", "width"), [(1, 1), (19, 1), (2, 2), (40, 40)])
@pytest.mark.parametrize(
    ("computation", "values", "windows"),
    [
        ("mul", [1, 2, 3, torch.inf, 5, 6, 7], range(5)),
        ("mul", [1, 2, 3, nan, 5, 6, 7], range(5)),
        # Whether the middle window overflows depends on the order of its factors.
        ("mul", [2, 3, 1e200, 1e200, 1e-200, 5, 7], [0, 1, 3, 4]),
        ("mul", [7, 5, 1e-200, 1e200, 1e200, 3, 2], [0, 1, 3, 4]),
        ("logaddexp", [1, 2, 3, nan, 5, 6, 7], range(5)),
    ],
)
def test_nor_do_those_that_overlap_a_used_one(computation, values, windows, columns, width, device):
    x = torch.tensor(values, dtype=torch.float64, device=device)[:, None].repeat(1, columns)
    x[:, 1:width] = 1
    init = x.new_ones(())

    def gradients(x, used):
        return torch.func.grad(
            lambda x, init: reduce_window(x, init, computation, [3, width])[used].sum(), (0, 1)
        )(x, init)

    for used in windows:
        of_x, of_init = gradients(x[used : used + 3], 0)
        expected = torch.nn.functional.pad(of_x, (0, 0, used, 4 - used)), of_init
        torch.testing.assert_close(gradients(x, used), expected, equal_nan=True)


def test_nor_does_an_unused_window_of_a_compiled_product(compiled, device):
    loss = compiled(lambda x: reduce_window(x, 1, "mul", [2])[0])
    assert gradient(loss, floats([2, 3, nan]).to(device)).tolist() == [3, 2, 0]
