"""TorchScript: script, save, load and run."""

import io
import math

import pytest
import torch

import evox_ops
from tests.support.checks import tensors_in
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


@for_each_operator(lambda op: op.scriptable_function)
def test_python_function(op, device):
    samples = list(op.samples.small(Maker(op.default_dtype, device, special)))
    plain = [op.registered_args(*sample) for sample in samples]
    results = run_as_saved_script(f"evox_ops.{op.name}", plain)
    for result, sample in zip(results, samples, strict=True):
        op.check(result, sample)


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
