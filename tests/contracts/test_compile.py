"""`torch.compile` and `torch.export`. A graph holds many samples, since each graph is slow."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils._pytree import tree_map_only

from tests.support.checks import Match, as_function_of, assert_matches, tensors_in
from tests.support.table import BY_NAME, FAMILIES, OPERATORS, first_row, for_each_operator
from tests.support.tensors import (
    LAYOUTS,
    Maker,
    any_true_bytes,
    contiguous,
    ordinary,
    sliced,
    special,
)


def call_each(calls):
    return [function(*sample) for function, sample in calls]


def with_gradients(results, inputs):
    totals = [x.sum() for x in tensors_in(results) if x.requires_grad]
    return results, torch.autograd.grad(totals, inputs) if inputs else []


def check_in_one_graph(compiled_call_each, cases):
    results = compiled_call_each([(op.function, sample) for op, sample in cases])
    for (op, sample), result in zip(cases, results, strict=True):
        op.check(result, sample)


# The rows of one function share their shapes and options, and the next test has each row.
@for_each_operator(is_slow=lambda op: op is not first_row(op.name))
def test_every_small_sample_traces(op, compiled, device):
    make = Maker(op.default_dtype, device, special, LAYOUTS)
    check_in_one_graph(compiled(call_each), [(op, sample) for sample in op.samples.small(make)])


@for_each_operator(lambda op: not op.is_alias)
def test_every_dtype_traces(op, compiled, device):
    samples = [op.samples.typical(Maker(dtype, device, special), 3, 4) for dtype in op.dtypes]
    check_in_one_graph(compiled(call_each), [(op, sample) for sample in samples])


@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.inductor)]
)
def test_any_byte_but_0_is_true(backend, compiled, device):
    takes_any_byte = backend != "inductor" or torch.__version__ >= "2.13"
    operators = [op for op in OPERATORS if torch.bool in op.dtypes and not op.is_alias]
    # Rows of 67 reach a generated loop's vectors and its tail.
    make = Maker(torch.bool, device, layout=(contiguous, sliced))
    samples = [op.samples.typical(make, 3, 67) for op in operators]
    mask, x = make(67), Maker(device=device)(67)
    operators += [BY_NAME["switch"], BY_NAME["maximum"]]
    samples += [(mask, [x, -x, x + 1]), (x, mask)]
    noisy = tree_map_only(torch.Tensor, any_true_bytes, samples) if takes_any_byte else samples
    calls = [(op.function, sample) for op, sample in zip(operators, noisy, strict=True)]
    results = compiled(call_each, backend=backend)(calls)
    for op, result, sample in zip(operators, results, samples, strict=True):
        op.check(result, sample)


def check_dynamic_graph(operators, backend, compiled, device):
    """One graph must serve several sizes, and give eager's results and gradients."""
    counter = CompileCounterWithBackend(backend)
    compiled_call_each = compiled(call_each, backend=counter, dynamic=True)
    frame_counts = set()
    for rows, columns in [(11, 13), (17, 5), (19, 67)]:
        calls, inputs = [], []
        for op in operators:
            make = Maker(op.default_dtype, device, ordinary if op.accumulates else special)
            sample = op.samples.typical(make, rows, columns)
            calls.append((op.function, sample))
            if op.differentiable:
                inputs += [x.requires_grad_() for x in tensors_in(sample) if x.is_floating_point()]
        actual, expected = (
            with_gradients(function(calls), inputs) for function in (compiled_call_each, call_each)
        )
        assert_matches(actual, expected, Match.UP_TO_ROUNDING)
        frame_counts.add(counter.frame_count)
    # The first call compiles twice if Dynamo must specialise on a float.
    assert len(frame_counts) == 1


@for_each_operator()
def test_dynamic_shapes_and_gradients(op, compiled, device):
    check_dynamic_graph([op], "aot_eager", compiled, device)


@pytest.mark.inductor
@pytest.mark.parametrize("family", FAMILIES)
def test_inductor_on_nan_infinity_and_ties(family, compiled, device):
    if (family, device) == ("reduce", "cpu") and torch.__version__ < "2.12":
        pytest.skip("Inductor emits bad C++ for a gather from a permuted tensor")
    cases, few = [], 1 if family == "window" else 3
    for op in OPERATORS:
        if op.family == family and not op.is_alias:
            make = Maker(op.default_dtype, device, special, LAYOUTS, seed=len(cases))
            small = list(op.samples.small(make))
            # Generating code is slow, so each row takes a different few of its samples.
            cases += [(op, sample) for sample in make.random.sample(small, few)]
            cases += [(op, op.samples.typical(make, 19, 67))]
    check_in_one_graph(compiled(call_each, backend="inductor"), cases)


@pytest.mark.inductor
def test_inductor_with_dynamic_shapes_and_gradients(compiled, device):
    operators = [op for op in OPERATORS if op.is_representative]
    check_dynamic_graph(operators, "inductor", compiled, device)


@for_each_operator(lambda op: not op.is_alias)
def test_compiled_vmap(op, compiled, device):
    sample = op.samples.typical(Maker(op.default_dtype, device, special), 3, 4)
    function, inputs = as_function_of(op.function, sample)
    batched = compiled(torch.vmap(function, randomness="different"))
    result = batched(*(torch.stack([x, x]) for x in inputs))
    op.check([x[1] for x in tensors_in(result)], sample)


@for_each_operator(lambda op: op.differentiable and not op.is_alias)
def test_compiled_autograd(op, compiled, device):
    sample = op.samples.typical(Maker(device=device), 3, 4)
    function, inputs = as_function_of(op.function, sample, torch.is_floating_point)

    def gradients():
        leaves = [x.detach().requires_grad_() for x in inputs]
        tensors_in(function(*leaves))[0].sum().backward()
        return [x.grad for x in leaves]

    expected = gradients()
    with torch._dynamo.compiled_autograd._enable(compiled):
        assert_matches(gradients(), expected, Match.UP_TO_ROUNDING)


@pytest.mark.parametrize("family", FAMILIES)
def test_export(family, device):
    class Module(torch.nn.Module):
        def forward(self, *inputs):
            return tensors_in(function(*inputs))

    operators = [op for op in OPERATORS if op.family == family]
    samples = [op.samples.typical(Maker(op.default_dtype, device), 3, 4) for op in operators]
    function, inputs = as_function_of(
        call_each, ([(op.function, sample) for op, sample in zip(operators, samples, strict=True)],)
    )
    program = torch.export.export(Module(), inputs)
    for stage in (program, program.run_decompositions()):
        assert_matches(stage.module()(*inputs), function(*inputs), Match.UP_TO_ROUNDING)
