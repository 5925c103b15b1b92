"""What Inductor makes of an operator between elementwise neighbours."""

from functools import partial

import pytest
import torch
from torch._inductor import metrics

import evox_ops
from evox_ops import _inductor, nanmin, reduce, rolling
from evox_ops._inductor import patterns
from evox_ops._inductor.reductions import Reduction
from tests.support.checks import Match, assert_matches, run_python
from tests.support.inductor import buffers, generated_code, kernel_calls
from tests.support.tensors import Maker, special

pytestmark = pytest.mark.inductor

FUSIBLE = {
    "clamp": evox_ops.clamp,
    "maximum": lambda x, lb, ub: evox_ops.maximum(x, lb),
    "minimum": lambda x, lb, ub: evox_ops.minimum(x, ub),
    "switch": lambda x, lb, ub: evox_ops.switch(lb, [x, ub, x + 1]),
    "window_2": lambda x, lb, ub: evox_ops.reduce_window(x, 0, "add", (1, 2)),
    "window_3x3": lambda x, lb, ub: evox_ops.reduce_window(x, 0, "add", (3, 3)),
}


def generate(function, *inputs):
    """Compiles, checks the result, and returns the count of kernels and of calls to our own."""
    torch.compiler.reset()
    metrics.reset()
    result, code = generated_code(partial(torch.compile(function, fullgraph=True), *inputs))
    torch.testing.assert_close(result, function(*inputs))
    return metrics.generated_kernel_count, len(kernel_calls(code))


def assert_fuses(name, device):
    make = Maker(device=device)

    def between_neighbours(x, y, lb, ub):
        return FUSIBLE[name](x * 2 + y, lb, ub).sin()

    kernels, calls = generate(between_neighbours, make(32, 64), make(32, 64), make(64), make(64))
    assert (kernels, calls) == (1, 0)


@pytest.mark.parametrize("name", [pytest.param("clamp", marks=pytest.mark.quick), *[*FUSIBLE][1:]])
def test_operator_and_neighbours_become_one_kernel(name, device):
    assert_fuses(name, device)


def test_fusion_when_the_import_follows_a_first_compile(device):
    script = f"""
import sys, torch
torch.compile(lambda x: x.sin() + 1)(torch.ones(3, device={device!r}))
assert "evox_ops" not in sys.modules
from tests.contracts.test_fusion import assert_fuses
for name in ["clamp", "maximum", "minimum", "switch"]:
    assert_fuses(name, {device!r})
import evox_ops
from tests.contracts.test_fusion import generate
assert generate(lambda x: evox_ops.reduce(x * 2, "max"), torch.ones(3, device={device!r}))[1] == 0
print("fused")
"""
    # A cached graph from another test would hide a failure to decompose.
    caches_off = {"TORCHINDUCTOR_FX_GRAPH_CACHE": "0", "TORCHINDUCTOR_AUTOGRAD_CACHE": "0"}
    assert run_python("-c", script, **caches_off).split() == ["fused"]


@pytest.mark.parametrize(
    "window",
    [("add", [4000]), ("max", [9]), ("max", [2], [2]), ("add", [3], None, "SAME")],
    ids=["wide", "selection", "strided", "padded"],
)
def test_window_that_would_be_slow_fused_becomes_a_call_of_our_kernel(window):
    def rolling(x):
        return evox_ops.reduce_window(x * 2, 0, *window).neg()

    kernels, calls = generate(rolling, Maker()(10_000))
    assert calls == 1
    assert kernels <= 3


def train(function, inputs, match):
    """Compiles, checks the results and the gradients, and returns the code of both passes."""

    def run(function):
        leaves = [x.detach().requires_grad_() for x in inputs]
        results = function(*leaves)
        return results, torch.autograd.grad(results, leaves, [*map(torch.ones_like, results)])

    torch.compiler.reset()
    outcome, code = generated_code(partial(run, torch.compile(function, fullgraph=True)))
    assert_matches(outcome, run(function), match)
    return code


def test_training_stores_no_mask():
    def selections(*inputs):
        operands = zip(inputs[::3], inputs[1::3], inputs[2::3], strict=True)
        calls = zip(["clamp", "maximum", "minimum", "switch"], operands, strict=True)
        return [sum(inputs), *(FUSIBLE[name](-x, lb, ub) for name, (x, lb, ub) in calls)]

    make = Maker(values=special)
    code = train(selections, [make(19, 67) for _ in range(12)], Match.UP_TO_ZERO_SIGN)
    assert {dtype for _, dtype in buffers(code)} == {"float32"}


def test_pairs_of_rows_are_never_stored(device):
    def distances(x, y):
        functions = ("l1", "l2", "max", "mean")
        by_function = [reduce(x[:, None] * (i + 1) - y, f, 2) for i, f in enumerate(functions)]
        return [*by_function, nanmin(x[:, None] + y).values.detach() * x[0, 0]]

    make = Maker(device=device)
    code = train(distances, [make(11, 24), make(13, 24)], Match.UP_TO_ROUNDING)
    assert not kernel_calls(code)
    assert max(buffers(code))[0] < 11 * 13 * 24


def test_kernel_stays_where_it_is_faster_or_more_accurate():
    def chain(x, wide):
        returned = x + 1
        stay = [reduce(x, "sum", 1), reduce(returned, "max", 0), reduce(x * 2, "argmax", 1)]
        stay += [
            reduce(wide * 2, "mean", 1),
            rolling(x, "std", 20),
            rolling(x, "mean", 3, min_count=1),
        ]
        return returned, stay, rolling(x, "mean", 3).nan_to_num()

    make = Maker()
    inputs = make(9, 300), make(9, 300, dtype=torch.float64)
    results, code = generated_code(partial(torch.compile(chain, fullgraph=True), *inputs))
    assert_matches(results, chain(*inputs), Match.UP_TO_ROUNDING)
    assert sorted(kernel_calls(code)) == ["_reduce"] * 4 + ["_rolling"] * 2


def fail(*_arguments):
    raise AttributeError("a private name is gone")


@torch._inductor.config.patch(fx_graph_cache=False)
@torch._functorch.config.patch(enable_autograd_cache=False)
def test_rewrite_that_fails_leaves_the_kernel(monkeypatch, caplog):
    monkeypatch.setattr(Reduction, "_max", fail)
    assert generate(lambda x: reduce(x * 2, "max", 1), Maker()(3, 4))[1] == 1
    assert "a private name is gone" in caplog.text


def test_registration_that_fails_only_warns(monkeypatch, caplog):
    monkeypatch.setattr(patterns, "register_graph_pattern", fail)
    _inductor.register_once_loaded()
    assert "compiled code may be slower" in caplog.text
