"""What Inductor makes of an operator between elementwise neighbours."""

import re

import pytest
import torch
from torch._inductor import metrics
from torch._inductor.utils import run_and_get_code

import evox_ops
from tests.support.checks import run_python
from tests.support.tensors import Maker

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
    result, (code,) = run_and_get_code(torch.compile(function, fullgraph=True), *inputs)
    torch.testing.assert_close(result, function(*inputs))
    calls = re.findall(r"(?m)^[^#\n]*= torch\.ops\.evox_ops\.", code)
    return metrics.generated_kernel_count, len(calls)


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
