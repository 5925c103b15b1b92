"""What the families' ONNX translations share. It is imported by `onnx_translations`.

ONNX leaves open what a reduction or a sort does with NaN, so none is given one. All work is done in
float64 or int64, for which every runtime has kernels.
"""

import importlib
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch

# A tensor in the ONNX graph. Only the arguments of a translation know their dtype and rank.
Value = Any
Translations = dict[Callable[..., Any], Callable[..., Any]]
_Rule = TypeVar("_Rule")

# ONNX's numbers for dtypes.
_UINT8, INT64, _BOOL, DOUBLE, _UINT64 = 2, 7, 9, 11, 13
FLOATS = {torch.float32: 1, torch.float16: 10, torch.float64: DOUBLE, torch.bfloat16: 16}


class _Opset:
    """ONNX's operators, from a package that is optional and slow to import."""

    def __getattr__(self, name: str) -> Callable[..., Value]:
        onnxscript = importlib.import_module("onnxscript")
        version18, ir = onnxscript.opset18, onnxscript.ir

        def typed(operand: Any) -> Any:
            # Left as it is, a Python float would become a float32.
            if isinstance(operand, float):
                return version18.Constant(value=ir.tensor(operand, dtype=ir.DataType.DOUBLE))
            return operand

        return lambda *operands, **options: getattr(version18, name)(
            *map(typed, operands), **options
        )


opset = _Opset()


def _isnan(x: Value) -> Value:
    """ONNX's IsNaN takes no integers."""
    return opset.IsNaN(x) if x.dtype.is_floating_point() else opset.Not(opset.Equal(x, x))


def _scalar_tensor(number: Value, dtype: int = -1, **_placement: object) -> Value:
    """The exporter's own rounds a float64 to float32. It passes -1 for no dtype."""
    return opset.Cast(number, to=FLOATS[torch.get_default_dtype()] if dtype == -1 else dtype)


def _view_as_bytes(x: Value, dtype: int) -> Value:
    if (x.dtype, dtype) != (_BOOL, _UINT8):
        raise TypeError(f"ONNX cannot view {x.dtype} as another dtype")
    return opset.Cast(x, to=dtype)


def _view_of(x: Value) -> Value:
    return opset.Identity(x)


# The composites trace to these too, and the exporter gets them wrong or lacks them.
ATEN_TRANSLATIONS: Translations = {
    torch.ops.aten.isnan.default: _isnan,
    torch.ops.aten.scalar_tensor.default: _scalar_tensor,
    torch.ops.aten.view.dtype: _view_as_bytes,
    torch.ops.prims.view_of.default: _view_of,
}


def rule_for(op: str, name: str, value: str, rules: Mapping[str, _Rule]) -> _Rule:
    if value not in rules:
        raise ValueError(
            f"evox_ops.{op}: {name} is {value!r}, expected one with an ONNX translation: "
            + ", ".join(rules)
        )
    return rules[value]


def refuse_uint64(op: str, name: str, x: Value) -> None:
    if x.dtype == _UINT64:
        raise TypeError(f"evox_ops.{op}: {name} has dtype uint64, expected another for ONNX")


def widen(x: Value) -> Value:
    return opset.Cast(x, to=DOUBLE if x.dtype.is_floating_point() else INT64)


def size_of(x: Value, dim: int) -> Value:
    return opset.Gather(opset.Shape(x), dim)


def worst_of(dtype: Any, is_max: bool) -> float:
    """The identity of max or of min."""
    if dtype.is_floating_point():
        return -math.inf if is_max else math.inf
    lowest, highest = (0, 1) if dtype == _BOOL else (int(dtype.min), int(dtype.max))
    return lowest if is_max else highest


def is_finite(x: Value) -> Value:
    return opset.Less(opset.Abs(x), math.inf)


def total_and_unit(x: Value, add_up: Callable[[Value], Value]) -> tuple[Value, Value]:
    """A sum of float64 as the product of two, of which the first overflows for no finite terms."""
    unit, total = 2.0**64, add_up(x)
    fits = is_finite(total)
    return opset.Where(fits, total, add_up(opset.Div(x, unit))), opset.Where(fits, 1.0, unit)


def within(mean: Value, least: Value, greatest: Value) -> Value:
    """Rounding can take a mean beyond its numbers. NaN stays."""
    raised = opset.Where(opset.Less(mean, least), least, mean)
    return opset.Where(opset.Greater(raised, greatest), greatest, raised)


def without_nan(x: Value, replacement: float) -> Value:
    return opset.Where(opset.IsNaN(x), replacement, x)
