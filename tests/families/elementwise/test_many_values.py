"""`switch` among more than eight values, which it may stack and index."""

import itertools
from math import inf, nan

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from evox_ops import switch
from tests.families.elementwise import reference
from tests.families.elementwise.table import labels
from tests.support.checks import Match, assert_matches, gradient, on_cpu
from tests.support.known_answers import floats
from tests.support.tensors import DTYPES, LAYOUTS, Maker, any_true_bytes, limits, special

# Those of the label and of a value.
SHAPES = [
    ((19,), ()),  # whole values
    ((5, 1), (3,)),
    ((), (2, 3)),
    ((2, 3), (2, 3)),  # no element twice
    ((1, 3), (2, 3)),
    ((3,), (1, 2, 3)),
    ((5, 3), (3,)),  # the rest
    ((5,), (3, 1)),
    ((2, 1, 4), (2, 3, 1)),
]
EMPTY_SHAPES = [((0,), ()), ((3, 1), (0,)), ((0, 3), (3,)), ((2, 0), (2, 0))]
SPELLINGS = [pytest.param(lambda stack: stack, id="stack"), pytest.param(torch.unbind, id="list")]


@pytest.mark.parametrize("dtype", DTYPES)
def test_stack_of_any_rank(dtype, device):
    make = Maker(dtype, device, special, LAYOUTS)
    for count, (label_shape, shape) in itertools.product([8, 9], SHAPES + EMPTY_SHAPES):
        sample = labels(make, label_shape, count, make.choose(DTYPES)), make(count, *shape)
        result = switch(*map(any_true_bytes, sample))
        assert_matches(result, reference.switch(*on_cpu(sample)), sample=sample)


@pytest.mark.parametrize(
    ("label_shape", "shape"),
    [
        *(((size,), (size,)) for size in (4_096, 4_097)),  # Larger values are not indexed.
        ((70_001,), ()),  # Gradients are summed in several steps.
        *(((4_501, 1), (size,)) for size in (15, 16)),
        ((23_003, 3), (3,)),
    ],
)
def test_large_result_and_its_gradient(label_shape, shape, device):
    make = Maker(torch.float64, device)
    label, values = labels(make, label_shape, 9), make(9, *shape).requires_grad_()
    results = switch(label, values), reference.switch(label, values)
    actual, expected = ((x, torch.autograd.grad(x, values, x.detach().exp())) for x in results)
    assert_matches(actual, expected, Match.UP_TO_ROUNDING)


@pytest.mark.parametrize("dtype", DTYPES)
def test_extreme_labels(dtype, device):
    label = torch.tensor(limits(dtype), dtype=dtype)
    if dtype.is_floating_point:
        tiny = torch.finfo(dtype).tiny
        label = floats([-inf, inf, nan, -nan, -0.0, tiny / 2, -tiny, 1.5, 256, 1e30], dtype)
    values = torch.arange(300)
    assert_matches(switch(label.to(device), values.to(device)), reference.switch(label, values))


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", [torch.complex32, torch.complex64, torch.complex128])
def test_complex_stack(dtype, device):
    for label_shape, shape in SHAPES:
        label = torch.randint(9, label_shape, device=device)
        values = torch.randn(9, *shape, dtype=torch.complex64, device=device).to(dtype).conj()
        assert_matches(switch(label, values), switch(label, values.unbind()))


@pytest.mark.parametrize("spell", SPELLINGS)
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_derivatives(dtype, spell, device):
    options = {"fast_mode": True, "nondet_tol": 1e-10, "check_batched_grad": True}
    for label_shape, shape in SHAPES[::2]:
        label = labels(Maker(device=device), label_shape, 9, torch.float32)
        values = torch.randn(9, *shape, dtype=dtype, device=device, requires_grad=True)

        def function(values, label=label):
            return switch(label, spell(values))

        assert gradcheck(
            function, values, check_forward_ad=True, check_batched_forward_grad=True, **options
        )
        assert gradgradcheck(function, values, check_fwd_over_rev=True, **options)


@pytest.mark.parametrize("large", [0, 3, 4])  # A quarter of the values may stay out of the stack.
@pytest.mark.parametrize("columns", [2_048, 2_049])  # So many elements are small in any case.
def test_list_of_small_and_large_values(large, columns, compiled, device):
    make = Maker(torch.float64, device)
    shapes = [*[(2, columns)] * large, (columns,), *[(), (1,), (2, 1)] * 4][:12]
    label = labels(make, (2, columns), 12)
    values = [make(*shape).requires_grad_() for shape in make.random.sample(shapes, 12)]

    def outcome(function):
        result = function(label, values)
        return result, torch.autograd.grad(result, values, result.detach().cos())

    for function in [switch, compiled(switch)] if large == 3 else [switch]:
        assert_matches(outcome(function), outcome(reference.switch), Match.UP_TO_ROUNDING)


@pytest.mark.parametrize("spell", SPELLINGS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_gradient_keeps_small_terms(dtype, spell, device):
    label = torch.zeros(1_025, device=device)
    weights = floats([2**24] + [2**-1] * 1_024, dtype).to(device)
    weights = weights if dtype == torch.float32 else torch.ones_like(weights)
    values = torch.zeros(9, dtype=dtype, device=device)

    def loss(values):
        return (switch(label, spell(values)) * weights).sum()

    def inner_gradient(values):
        return torch.func.grad(lambda scale: scale * loss(values))(values.new_ones(()))

    for result in (gradient(loss, values), torch.func.grad(inner_gradient)(values)):
        assert result[0] == weights.double().sum().to(dtype)


@pytest.mark.parametrize("in_dims", [(0, None), (None, 1), (0, 1)])
def test_vmap(in_dims, device):
    make = Maker(device=device)
    for label_shape, shape in SHAPES:
        label, values = labels(make, (2, *label_shape), 9), make(9, 2, *shape)
        samples = [
            (label[0 if in_dims[0] is None else i], values[:, 0 if in_dims[1] is None else i])
            for i in range(2)
        ]
        operands = [
            one if dim is None else both
            for dim, one, both in zip(in_dims, samples[0], (label, values), strict=True)
        ]
        expected = torch.stack([reference.switch(*on_cpu(sample)) for sample in samples])
        assert_matches(torch.vmap(switch, in_dims)(*operands), expected)


@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.inductor)]
)
def test_one_graph_serves_stacks_of_any_height(backend, compiled, device):
    def pick(label, table):
        return switch(label, table[:, 0]) + switch(label, table) + switch(label[0], table)

    function = compiled(pick, backend=backend, dynamic=True)
    make = Maker(device=device)
    for turn, count in enumerate([11, 300]):
        label, table = labels(make, (19, 5), count, torch.float32), make(count, 5).requires_grad_()
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            results = [f(label, table) for f in (function, pick)]
        actual, expected = ((x, torch.autograd.grad(x.sum(), table)) for x in results)
        assert_matches(actual, expected, Match.UP_TO_ROUNDING)


@pytest.mark.usefixtures("compiled")
def test_export_leaves_the_labels_dynamic(device):
    class Module(torch.nn.Module):
        def forward(self, label, table):
            values = [*table[:, 0], label * 2]
            return switch(label, table), switch(label[:, :1], table), switch(label, values)

    make = Maker(device=device)
    table, shapes = make(9, 3), ({0: torch.export.Dim("rows")}, None)
    program = torch.export.export(Module(), (labels(make, (5, 3), 9), table), dynamic_shapes=shapes)
    label = labels(make, (2_000, 3), 9)
    assert_matches(program.run_decompositions().module()(label, table), Module()(label, table))


def test_gradient_of_each_sample_is_contiguous(device):
    label = torch.arange(64, device=device) % 9
    per_sample = torch.func.vmap(torch.func.grad(lambda stack: switch(label, stack).sum()))
    assert per_sample(torch.rand(2, 9, 64, device=device)).is_contiguous()
