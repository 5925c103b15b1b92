"""Derivatives: reverse and forward, to any order, under autograd and `torch.func`."""

import functools
import operator

import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck

from tests.support.checks import Match, as_function_of, assert_matches, on_cpu, refuses, tensors_in
from tests.support.table import for_each_operator
from tests.support.tensors import LAYOUTS, VALUES, Maker, contiguous, special

for_each_differentiable = for_each_operator(lambda op: op.differentiable)
# Backward passes scatter with atomics on CUDA, so reruns may differ in the last bits.
GRADCHECK_OPTIONS = {"fast_mode": True, "nondet_tol": 1e-10}


def differentiable_call(function, sample):
    """The finite part of the first output, as a function of the sample's float64 tensors."""
    call, inputs = as_function_of(function, sample, lambda x: x.dtype == torch.float64)

    def finite_part(*inputs):
        output = tensors_in(call(*inputs))[0]
        return output.where(output.isfinite(), 0)

    return finite_part, tuple(x.detach().requires_grad_() for x in inputs)


def gradients(function, sample, cotangent, create_graph=False):
    """Of the first output, in each of the sample's tensors of the cotangent's dtype."""
    call, inputs = as_function_of(function, sample, lambda x: x.dtype == cotangent.dtype)
    inputs = [x.detach().requires_grad_() for x in inputs]
    output = tensors_in(call(*inputs))[0]
    cotangent = cotangent.to(output.device)
    return torch.autograd.grad(
        output, inputs, cotangent, create_graph=create_graph, materialize_grads=True
    )


@for_each_differentiable
def test_first_derivatives_match_finite_differences(op, device):
    for sample in op.samples.small(Maker(torch.float64, device)):
        function, inputs = differentiable_call(op.function, sample)
        assert gradcheck(function, inputs, check_forward_ad=True, **GRADCHECK_OPTIONS)


@for_each_differentiable
def test_second_derivatives_match_finite_differences(op, device):
    for sample in op.samples.small(Maker(torch.float64, device)):
        function, inputs = differentiable_call(op.function, sample)
        assert gradgradcheck(function, inputs, check_fwd_over_rev=True, **GRADCHECK_OPTIONS)


@for_each_differentiable
def test_third_derivatives_match_finite_differences(op, device):
    sample = op.samples.typical(Maker(torch.float64, device), 3, 9)
    function, inputs = differentiable_call(op.function, sample)

    def first_derivatives(*inputs):
        return torch.autograd.grad(function(*inputs).sin().sum(), inputs, create_graph=True)

    assert gradgradcheck(first_derivatives, inputs, **GRADCHECK_OPTIONS)


@for_each_differentiable
def test_torch_func_agrees_with_autograd(op, device):
    sample = op.samples.typical(Maker(torch.float64, device), 3, 9)
    function, (x, *rest) = differentiable_call(op.function, sample)
    x, rest = x.detach(), [other.detach() for other in rest]

    def loss(x):
        return function(x, *rest).sin().sum()

    def check(actual, expected):
        assert expected.any()
        torch.testing.assert_close(actual, expected)

    gradient = torch.autograd.functional.jacobian(loss, x)
    check(torch.func.grad(loss)(x), gradient)
    check(torch.func.jvp(loss, (x,), (x.cos(),))[1], (gradient * x.cos()).sum())
    check(torch.func.vmap(torch.func.grad(loss))(x.expand(2, -1, -1))[1], gradient)
    check(torch.func.grad(lambda batch: torch.func.vmap(loss)(batch).sum())(x[None])[0], gradient)
    hessian = torch.autograd.functional.hessian(loss, x)
    for outer in (torch.func.jacrev, torch.func.jacfwd):
        for inner in (torch.func.jacrev, torch.func.jacfwd):
            check(outer(inner(loss))(x), hessian)
    # These use an older vmap than torch.func's.
    for strategy in ("reverse-mode", "forward-mode"):
        check(
            torch.autograd.functional.jacobian(loss, x, vectorize=True, strategy=strategy), gradient
        )
    check(torch.autograd.functional.hessian(loss, x, vectorize=True), hessian)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@for_each_differentiable
def test_requiring_a_gradient_does_not_change_the_result(op, dtype, device):
    for seed in range(2):
        for sample in op.samples.small(Maker(dtype, device, VALUES, LAYOUTS, seed)):
            for x in tensors_in(sample):
                x.requires_grad_(x.dtype == dtype)
            op.check(op.function(*sample), sample)


@for_each_operator(lambda op: op.differentiable and not op.accumulates)
def test_gradient_of_a_selection_goes_to_the_first_pick_alone(op, device):
    make = Maker(torch.float64, device, special)
    for sample in [*op.samples.small(make), op.samples.typical(make, 37, 67)]:
        cotangent = Maker(torch.float64)(*tensors_in(op.function(*sample))[0].shape)
        expected = gradients(op.reference, on_cpu(sample), cotangent)
        actual = gradients(op.function, sample, cotangent)
        assert_matches(actual, expected, Match.UP_TO_ROUNDING, sample)


@for_each_differentiable
def test_gradient_is_the_same_whether_or_not_it_is_recorded(op, device):
    """One that is not recorded may come from a kernel, or from a formula that looks at values."""
    for seed, values in enumerate(VALUES):
        for sample in op.samples.small(Maker(torch.float64, device, values, LAYOUTS, seed)):
            cotangent = Maker(torch.float64)(*tensors_in(op.function(*sample))[0].shape)
            recorded = gradients(op.function, sample, cotangent, create_graph=True)
            actual = gradients(op.function, sample, cotangent)
            torch.testing.assert_close(actual, recorded, equal_nan=True)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@for_each_operator(lambda op: op.family == "elementwise" and not op.is_alias)
def test_elementwise_gradients_of_large_samples(op, dtype, device):
    make = Maker(dtype, device, VALUES, (*LAYOUTS, *[contiguous] * len(LAYOUTS)))
    for sample in op.samples.large(make):
        output = op.function(*sample)
        if output.dtype == dtype:
            # Signs add up exactly where an operand broadcasts.
            cotangent = Maker(dtype)(*output.shape).sub(1).sign()
            expected = gradients(op.reference, on_cpu(sample), cotangent)
            actual = gradients(op.function, sample, cotangent)
            assert_matches(actual, expected, Match.UP_TO_ROUNDING, sample)


@for_each_operator(
    lambda op: not (op.differentiable or op.refuses_gradients) and torch.float32 in op.dtypes
)
def test_indices_can_be_used_inside_a_differentiated_function(op, device):
    sample = op.samples.typical(Maker(device=device), 3, 4)
    function, inputs = as_function_of(op.function, sample)
    _, _, indices = torch.func.jvp(lambda *xs: (xs[0], function(*xs)), inputs, inputs, has_aux=True)
    op.check(indices, sample)
    op.check(function(*(x.requires_grad_() for x in inputs)), sample)


def with_tangent(function, x):
    with forward_ad.dual_level():
        return function(forward_ad.make_dual(x, torch.ones_like(x)))


def mapped(function):
    return torch.vmap(function, randomness="different")


RECORDINGS = {
    "reverse": lambda f, x: f(x.detach().requires_grad_()),
    "forward": with_tangent,
    "grad": lambda f, x: torch.func.grad(f)(x),
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x,)),
    "reverse_of_vmap": lambda f, x: mapped(f)(x[None].requires_grad_()),
    "forward_of_vmap": lambda f, x: with_tangent(mapped(f), x[None]),
    "vmap_of_grad": lambda f, x: mapped(torch.func.grad(f))(x[None]),
    "grad_of_vmap": lambda f, x: torch.func.grad(lambda xs: mapped(f)(xs).sum())(x[None]),
}


@pytest.mark.parametrize("recording", RECORDINGS)
@for_each_operator(lambda op: op.refuses_gradients)
def test_recorded_gradient_is_refused_by_name(op, recording, device):
    sample = max(op.samples.small(Maker(device=device)), key=lambda s: len(tensors_in(s)))
    for name, argument in zip(op.signature.split(", "), sample, strict=False):
        for x in filter(torch.is_floating_point, tensors_in(argument)):
            function, _ = as_function_of(op.function, sample, functools.partial(operator.is_, x))
            with refuses(op.name, NotImplementedError, name.partition("=")[0]):
                RECORDINGS[recording](lambda x, f=function: tensors_in(f(x))[0].sum(), x)


@for_each_operator(lambda op: op.refuses_gradients)
def test_gradient_that_is_not_recorded_is_no_obstacle(op, device):
    sample = op.samples.typical(Maker(device=device), 3, 4)
    function, inputs = as_function_of(op.function, sample, torch.is_floating_point)

    def loss(x):
        return x.sum(), function(x.detach(), *inputs[1:])

    op.check(torch.func.grad(loss, has_aux=True)(inputs[0])[1], sample)
    with torch.no_grad():
        result = function(*(x.detach().requires_grad_() for x in inputs))
    assert not any(x.requires_grad for x in tensors_in(result))
    op.check(result, sample)
