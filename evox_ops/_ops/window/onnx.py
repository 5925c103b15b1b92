"""The ONNX graph of `_reduce_window`. A computation that is not in its table is refused."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..._runtime.library import ops
from ..._transforms.onnx import (
    Translations,
    Value,
    opset,
    refuse_uint64,
    rule_for,
    size_of,
    widen,
    worst_of,
)
from ..arguments import INT64_MAX

Combine = Callable[[Value, Value], Value]
# For an operand's dtype, how two values combine, and the value that changes nothing.
Computation = Callable[[Any], tuple[Combine, float]]


def pick(a: Value, b: Value, is_max: bool, is_float: bool, skips_nan: bool = False) -> Value:
    keeps_a = (opset.GreaterOrEqual if is_max else opset.LessOrEqual)(a, b)
    if is_float:
        keeps_a = opset.Or(keeps_a, opset.IsNaN(b if skips_nan else a))
    return opset.Where(keeps_a, a, b)


def _log_add_exp(a: Value, b: Value) -> Value:
    gap = opset.Where(
        opset.Equal(a, b), 0.0, opset.Abs(opset.Sub(a, b))
    )  # Infinities may be equal.
    top = pick(a, b, is_max=True, is_float=True)
    return opset.Add(top, opset.Log(opset.Add(opset.Exp(opset.Neg(gap)), 1.0)))


def _selection(dtype: Any, is_max: bool, skips_nan: bool) -> tuple[Combine, float]:
    is_float = dtype.is_floating_point()
    combine = partial(pick, is_max=is_max, is_float=is_float, skips_nan=skips_nan)
    return combine, math.nan if is_float and skips_nan else worst_of(dtype, is_max)


COMPUTATIONS: dict[str, Computation] = {
    "add": lambda dtype: (opset.Add, 0.0 if dtype.is_floating_point() else 0),
    "mul": lambda dtype: (opset.Mul, 1.0 if dtype.is_floating_point() else 1),
    "max": partial(_selection, is_max=True, skips_nan=False),
    "min": partial(_selection, is_max=False, skips_nan=False),
    "fmax": partial(_selection, is_max=True, skips_nan=True),
    "fmin": partial(_selection, is_max=False, skips_nan=True),
    "logaddexp": lambda _: (_log_add_exp, -math.inf),
    "and": lambda _: (opset.BitwiseAnd, -1),
    "or": lambda _: (opset.BitwiseOr, 0),
    "xor": lambda _: (opset.BitwiseXor, 0),
}


def _dilate_and_pad(
    x: Value, dim: int, low: Value, high: Value, spacing: Value, filling: float
) -> Value:
    size = size_of(x, dim)
    dilated_size = opset.Max(opset.Add(opset.Mul(opset.Sub(size, 1), spacing), 1), 0)
    places = opset.Range(opset.Neg(low), opset.Add(dilated_size, high), 1)
    is_inside = opset.And(opset.GreaterOrEqual(places, 0), opset.Less(places, dilated_size))
    is_real = opset.And(is_inside, opset.Equal(opset.Mod(places, spacing), 0))
    ends_in_filling = opset.Pad(x, [0, 1], filling, [dim])
    return opset.Gather(
        ends_in_filling, opset.Where(is_real, opset.Div(places, spacing), size), axis=dim
    )


def _fold_windows(x: Value, dim: int, window: int, spacing: int, combine: Combine) -> Value:
    """Every window along `dim`, by doubling: the graph grows with the logarithm of `window`."""

    def join(left: Value, left_width: int, right: Value, right_width: int) -> Value:
        return combine(
            opset.Slice(left, [0], [-right_width * spacing], [dim]),
            opset.Slice(right, [left_width * spacing], [INT64_MAX], [dim]),
        )

    if window == 1:
        return x
    halves = _fold_windows(x, dim, window // 2, spacing, combine)
    even = join(halves, window // 2, halves, window // 2)
    return join(even, window - 1, x, 1) if window % 2 else even


def fold_dim(
    op: str, x: Value, dim: int, row: Sequence[Any], combine: Combine, identity: float
) -> Value:
    window, stride, low, high, base_dilation, window_dilation = row
    if not isinstance(window, int) or not isinstance(window_dilation, int):
        raise ValueError(
            f"evox_ops.{op}: the window is dynamic in dim {dim}, expected a constant one for ONNX"
        )
    if (low, high, base_dilation) != (0, 0, 1):
        x = _dilate_and_pad(x, dim, low, high, base_dilation, identity)
    x = _fold_windows(x, dim, window, window_dilation, combine)
    return x if stride == 1 else opset.Slice(x, [0], [INT64_MAX], [dim], opset.Reshape(stride, [1]))


def _reduce_window(operand: Value, init: Value, computation: str, geometry: Sequence[Any]) -> Value:
    refuse_uint64("reduce_window", "operand", operand)
    # ONNX could not refuse a NaN for an integer operand.
    if init.dtype != operand.dtype:
        raise TypeError(
            f"evox_ops.reduce_window: init_value has dtype {init.dtype}, expected a number or "
            f"{operand.dtype} like operand for ONNX"
        )
    rule = rule_for("reduce_window", "computation", computation, COMPUTATIONS)
    combine, identity = rule(operand.dtype)
    x, rank = widen(operand), len(operand.shape)
    for dim in range(rank):
        x = fold_dim("reduce_window", x, dim, geometry[6 * dim : 6 * dim + 6], combine, identity)
    start = widen(init)
    if 0 < len(init.shape) < rank:  # Under vmap, there is one for each item of the batch.
        start = opset.Unsqueeze(start, list(range(len(init.shape), rank)))
    if operand.dtype.is_floating_point() and computation in ("add", "mul"):
        # The optimisers drop a constant near the identity. To them it now depends on the data.
        start = opset.Where(opset.IsNaN(x), start, start)
    return opset.Cast(combine(start, x), to=operand.dtype)


TRANSLATIONS: Translations = {ops._reduce_window.default: _reduce_window}
