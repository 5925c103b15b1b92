"""TorchScript: script or trace, save, load and run."""

import io
import math

import pytest
import torch

import evox_ops
from tests.support.checks import as_function_of, refuses, tensors_in
from tests.support.exporting import needs_torchscript
from tests.support.table import for_each_operator
from tests.support.tensors import Maker, special

pytestmark = needs_torchscript


def literal(value, names):
    """Spells an argument in TorchScript. `names` maps a tensor's id to its parameter."""
    if isinstance(value, torch.Tensor):
        return names[id(value)]
    if isinstance(value, list):
        items = ", ".join(literal(item, names) for item in value)
        return f"[{items}]" if value else "torch.jit.annotate(List[int], [])"
    if isinstance(value, tuple):
        return f"({''.join(f'{literal(item, names)}, ' for item in value)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, torch.device):
        return f"torch.device('{value}')"
    return repr(value)


def run_as_saved_script(callee, samples):
    """Scripts one function that calls `callee` on every sample, reloads it and runs it."""
    inputs = tensors_in(samples)
    names = {id(x): f"x{position}" for position, x in enumerate(inputs)}
    calls = [f"{callee}({', '.join(literal(arg, names) for arg in args)})" for args in samples]
    source = f"def run({', '.join(names.values())}):\n    return ({', '.join(calls)},)\n"
    saved = io.BytesIO()
    torch.jit.save(torch.jit.CompilationUnit(source, _frames_up=1).run, saved)
    saved.seek(0)
    return torch.jit.load(saved)(*inputs)


@for_each_operator()
def test_registered_operator(op, device):
    samples = list(op.samples.small(Maker(op.default_dtype, device, special)))
    registered = [op.registered_args(*sample) for sample in samples]
    results = run_as_saved_script(f"torch.ops.evox_ops.{op.name}", registered)
    for result, sample in zip(results, samples, strict=True):
        op.check(result, sample)


@for_each_operator()
def test_python_function(op, device):
    samples = list(op.samples.small(Maker(op.default_dtype, device, special)))
    results = run_as_saved_script(f"evox_ops.{op.name}", samples)
    for result, sample in zip(results, samples, strict=True):
        op.check(result, sample)


def saved_trace(function, inputs):
    saved = io.BytesIO()
    torch.jit.save(torch.jit.trace(function, inputs, check_trace=False), saved)
    saved.seek(0)
    return torch.jit.load(saved)


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
@for_each_operator()
def test_trace_runs_on_other_values(op, device):
    seen, others = (op.samples.small(Maker(op.default_dtype, device, seed=n)) for n in (0, 1))
    for example, sample in zip(seen, others, strict=True):
        if inputs := tensors_in(sample):
            function, _ = as_function_of(op.function, sample)
            traced = saved_trace(function, tuple(tensors_in(example)))
            op.check(traced(*inputs), sample)


@pytest.mark.quick
@pytest.mark.parametrize(
    "function",
    [
        lambda x: evox_ops.reduce_window(x, 0.0, "add", (2, 3), (2, 2), "SAME"),
        lambda x: evox_ops.reduce_window([x], [True], torch.add, range(2, 4), (2, 2), "SAME")[0],
        lambda x: evox_ops.reduce_window(x, 0.0, "max", (2, 3), padding=((1, 0), (0, 2))),
        lambda x: evox_ops.rolling(x, "mean", 3, 0, 2, "SAME", 1),
        lambda x: evox_ops.switch(x, [1.5, True, -x]),
        lambda x: evox_ops.clamp(x > 0.5, False, True),
        lambda x: evox_ops.lexsort(x.T),
        lambda x: evox_ops.compat.ReduceMean(x, 1),
        lambda x: evox_ops.compat.reduce_prod(x),
    ],
)
def test_trace_runs_on_other_sizes(function, device):
    x = torch.rand(7, 9, device=device)
    traced = saved_trace(function, (torch.rand(4, 6, device=device),))
    assert torch.equal(traced(x), function(x))


@pytest.mark.quick
def test_traced_randint_draws_anew(device):
    def draw(x):
        return x + evox_ops.randint(0, 2**40, (3,), device=device)

    x = torch.zeros(3, dtype=torch.int64, device=device)
    traced = saved_trace(draw, (x,))
    torch.manual_seed(0)
    first, second = traced(x), traced(x)
    torch.manual_seed(0)
    assert torch.equal(first, draw(x))
    assert not torch.equal(first, second)


@pytest.mark.quick
def test_trace_refuses_what_it_would_freeze():
    x = torch.rand(4)
    with refuses("reduce_window", TypeError, "computation"):
        torch.jit.trace(lambda x: evox_ops.reduce_window(x, 0, torch.hypot, [2]), x)
    with refuses("randint", TypeError, "size"):
        torch.jit.trace(lambda x: evox_ops.randint(0, 3, x.shape), x)


def script(call):
    source = f"def run(x):\n    return evox_ops.{call}\n"
    return torch.jit.CompilationUnit(source, _frames_up=1).run


@pytest.mark.quick
@pytest.mark.parametrize(
    "call",
    [
        "reduce_window(x, 0, 'add', (2, 2))",
        "reduce_window(x, 0, 'add', (2, 2), padding='CAUSAL', window_dilation=(1, 2))",
        "reduce_window(x, 1, 'multiply', (2, 2), padding=((1, 0), (0, 2)))",
        "reduce_window(x, x[0, 0], 'max', [2, 2], None, [[1, 0], [0, 2]])",
        "rolling(x, 'add', 2, padding=[(2, 1)])",
        "rolling(x.long(), 'sum', 2, padding=[[1, 0]])",
        "rolling(x, 'std', (2, 2), (0, 1), 1, ((1, 0), (0, 1)), 2)",
        "switch(x, [10, 20, 30])",
        "switch(x, (0.1, 2.5))",
        "switch(x, (x, -x))",
        "clamp(x, lb=None, ub=0.5)",
        "compat.reduce_prod(x)",
        "compat.reduce_prod(x.int(), 1, name='product')",
        "compat.reduce_prod(x, (0, 1), keep_dim=True)",
        "compat.ReduceSum(x)",
        "compat.ReduceLogSum(x, 2)",
        "compat.ReduceMean(x, axis=1)",
        "compat.ReduceMax(x, 1)",
        "compat.ReduceMin(x, None)",
    ],
)
def test_script_takes_the_eager_spellings(call, device):
    x = torch.rand(3, 4, device=device) * 3
    expected = eval(f"evox_ops.{call}")
    torch.testing.assert_close(script(call)(x), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("reduce_window(x, 0, 'add', [2], padding=[[1, 0, 2]])", "reduce_window: padding is"),
        ("reduce_window(x, 0, 'add', [2], padding=[(1, 0), (0, 1)])", "reduce_window: padding is"),
        ("reduce_window(x, 0, torch.hypot, [2])", "cannot be used as a value"),
        ("rolling(x, 'sum', 2, padding=[(1, 0), (0, 1)])", "rolling: padding is"),
        ("compat.ReduceSum(x, 0)", "compat.ReduceSum: axis is 0"),
    ],
)
def test_script_refuses(call, message):
    with pytest.raises((RuntimeError, torch.jit.Error), match=message):
        script(call)(torch.ones(4))


@pytest.mark.quick
def test_scripted_module_takes_stacked_tensors(device):
    class Stacked(torch.nn.Module):
        def forward(self, label, stack):
            return evox_ops.switch(label, stack), evox_ops.lexsort(stack)

    scripted, label = torch.jit.script(Stacked()), torch.tensor([0, 1], device=device)
    picked, order = scripted(label, torch.tensor([[1, 2], [4, 3]], device=device))
    assert (picked.tolist(), order.tolist()) == ([1, 3], [1, 0])
    with pytest.raises(RuntimeError, match=r"evox_ops\.lexsort: keys .* pass \[key\]"):
        scripted(label, label)


@pytest.mark.quick
def test_scripted_module_has_named_results_keywords_and_gradients(device):
    class Best(torch.nn.Module):
        def forward(self, x):
            best = evox_ops.nanmin(evox_ops.clamp(x, lb=0.0, ub=5.0), dim=0)
            return best.values, best.indices

    scripted = torch.jit.script(Best())
    x = torch.tensor([torch.nan, 9.0, 2.0], device=device, requires_grad=True)
    for _ in range(4):  # The executor optimises the graph after its first runs.
        value, index = scripted(x)
        assert (value.item(), index.item()) == (2, 2)
        assert torch.autograd.grad(value, x)[0].tolist() == [0, 0, 1]
