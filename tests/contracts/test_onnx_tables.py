"""Each reduce function and window computation has an ONNX rule of its own. This needs no ONNX."""

from types import SimpleNamespace

import pytest
import torch

import evox_ops
from evox_ops._ops.reduce.onnx import _FUNCTIONS
from evox_ops._ops.window import _NAMED_CALLABLES
from evox_ops._ops.window.onnx import COMPUTATIONS
from tests.support.checks import refuses

pytestmark = pytest.mark.quick


def test_every_name_has_a_rule():
    assert {function.value for function in evox_ops.ReduceFunction} - set(_FUNCTIONS) == {
        "median",
        "quantile",
    }
    assert {name for name, _ in _NAMED_CALLABLES} <= set(COMPUTATIONS)


def test_name_with_no_rule_is_refused():
    table, ops, x = evox_ops.onnx_translations(), torch.ops.evox_ops, SimpleNamespace(dtype=7)
    with refuses("reduce", ValueError, "function is 'softmax"):
        table[ops._reduce.default](x, "softmax", [0])
    with refuses("reduce_window", ValueError, "computation is 'softmax"):
        table[ops._reduce_window.default](x, x, "softmax", [])
