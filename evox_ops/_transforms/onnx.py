"""ONNX graphs for the private operators that reductions, lexsort and windows trace to.

ONNX leaves open what a reduction or a sort does with NaN, so none is given one. All work is done in
float64 or int64, for which every runtime has kernels.
"""

import functools
import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._runtime.library import ops

# A tensor in the ONNX graph. Only the arguments of a translation know their dtype and rank.
Value = Any
Combine = Callable[[Value, Value], Value]

# ONNX's numbers for dtypes.
_UINT8, _INT64, _BOOL, _DOUBLE, _UINT64 = 2, 7, 9, 11, 13
_FLOATS = {torch.float32: 1, torch.float16: 10, torch.float64: _DOUBLE, torch.bfloat16: 16}
_INT64_MAX = 2**63 - 1


class _Opset:
    """ONNX's operators, from a package that is optional and slow to import."""

    def __getattr__(self, name: str) -> Callable[..., Value]:
        onnxscript = importlib.import_module("onnxscript")
        opset, ir = onnxscript.opset18, onnxscript.ir

        def typed(operand: Any) -> Any:
            # Left as it is, a Python float would become a float32.
            if isinstance(operand, float):
                return opset.Constant(value=ir.tensor(operand, dtype=ir.DataType.DOUBLE))
            return operand

        return lambda *operands, **options: getattr(opset, name)(*map(typed, operands), **options)


_op = _Opset()


def onnx_translations() -> dict[Callable[..., Any], Callable[..., Any]]:
    """The `custom_translation_table` for `torch.onnx.export`.

    It adds `reduce`, `nanmin`, `nanmax`, `lexsort` and wide windows to what can be exported, and
    keeps the Python numbers in a float64 model from being rounded to float32.
    """
    return {
        ops._reduce.default: _reduce,
        ops._lexsort.default: _lexsort,
        ops._reduce_window.default: _reduce_window,
        # The composites trace to these too, and the exporter gets them wrong or lacks them.
        torch.ops.aten.isnan.default: _isnan,
        torch.ops.aten.scalar_tensor.default: _scalar_tensor,
        torch.ops.aten.view.dtype: _view_as_bytes,
        torch.ops.prims.view_of.default: _view_of,
    }


def _isnan(x: Value) -> Value:
    """ONNX's IsNaN takes no integers."""
    return _op.IsNaN(x) if x.dtype.is_floating_point() else _op.Not(_op.Equal(x, x))


def _scalar_tensor(number: Value, dtype: int = -1, **_placement: object) -> Value:
    """The exporter's own rounds a float64 to float32. It passes -1 for no dtype."""
    return _op.Cast(number, to=_FLOATS[torch.get_default_dtype()] if dtype == -1 else dtype)


def _view_as_bytes(x: Value, dtype: int) -> Value:
    if (x.dtype, dtype) != (_BOOL, _UINT8):
        raise TypeError(f"ONNX cannot view {x.dtype} as another dtype")
    return _op.Cast(x, to=dtype)


def _view_of(x: Value) -> Value:
    return _op.Identity(x)


def _refuse_uint64(op: str, name: str, x: Value) -> None:
    if x.dtype == _UINT64:
        raise TypeError(f"evox_ops.{op}: {name} has dtype uint64, expected another for ONNX")


def _widen(x: Value) -> Value:
    return _op.Cast(x, to=_DOUBLE if x.dtype.is_floating_point() else _INT64)


def _size(x: Value, dim: int) -> Value:
    return _op.Gather(_op.Shape(x), dim)


def _worst(dtype: Any, is_max: bool) -> float:
    """The identity of max or of min."""
    if dtype.is_floating_point():
        return -math.inf if is_max else math.inf
    lowest, highest = (0, 1) if dtype == _BOOL else (int(dtype.min), int(dtype.max))
    return lowest if is_max else highest


# Reductions


def _over(reduction: str, x: Value, dims: Sequence[int]) -> Value:
    return getattr(_op, reduction)(x, list(dims), keepdims=1) if dims else x


def _any(condition: Value, dims: Sequence[int]) -> Value:
    return _op.Greater(_over("ReduceSum", _op.Cast(condition, to=_INT64), dims), 0)


def _extreme_number(x: Value, dims: Sequence[int], is_max: bool) -> Value:
    return _over("ReduceMax" if is_max else "ReduceMin", x, dims)


def _without_nan(x: Value, replacement: float) -> Value:
    return _op.Where(_op.IsNaN(x), replacement, x)


def _finite_or(x: Value, replacement: float) -> Value:
    return _op.Where(_op.Less(_op.Abs(x), math.inf), x, replacement)


def _extreme_integer(x: Value, dims: Sequence[int], is_max: bool, over_nothing: float) -> Value:
    """By halves that float64 holds, since ONNX Runtime 1.23 misorders int64 in a reduction."""
    low = _op.Mod(x, 2**32)
    high = _op.Cast(_op.Div(_op.Sub(x, low), 2**32), to=_DOUBLE)
    best_high = _extreme_number(high, dims, is_max)
    out_of_reach = -math.inf if is_max else math.inf
    lows = _op.Where(_op.Equal(high, best_high), _op.Cast(low, to=_DOUBLE), out_of_reach)
    best = _op.Add(
        _op.Mul(_op.Cast(best_high, to=_INT64), 2**32),
        _op.Cast(_extreme_number(lows, dims, is_max), to=_INT64),
    )
    return _op.Where(_op.Equal(best_high, out_of_reach), over_nothing, best)


def _first_true(condition: Value, rank: int, dims: Sequence[int]) -> Value:
    """The row-major index into `dims`, or 0 if there is none."""
    index = _op.Constant(value_int=0)
    for dim in dims:
        size = _size(condition, dim)
        along_dim = _op.Reshape(_op.Range(0, size, 1), [-1] + [1] * (rank - dim - 1))
        index = _op.Add(_op.Mul(index, size), along_dim)
    first = _over("ReduceMin", _op.Where(condition, _op.Cast(index, to=_DOUBLE), math.inf), dims)
    return _op.Cast(_finite_or(first, 0.0), to=_INT64)


def _select(input: Value, function: str, dims: Sequence[int]) -> Value:
    is_max, is_float = function.endswith("max"), input.dtype.is_floating_point()
    x, worst = _widen(input), _worst(input.dtype, is_max)
    if is_float:
        best = _extreme_number(_without_nan(x, worst), dims, is_max)
    else:
        best = _extreme_integer(x, dims, is_max, worst)
    propagates_nan = is_float and not function.startswith("nan")
    if propagates_nan:
        best = _op.Where(_any(_op.IsNaN(x), dims), math.nan, best)
    if function in ("max", "min"):
        return _op.Cast(best, to=input.dtype)
    is_pick = _op.Or(_op.Equal(x, best), _op.IsNaN(x)) if propagates_nan else _op.Equal(x, best)
    return _first_true(is_pick, len(input.shape), dims)


def _accumulate_floats(x: Value, function: str, dims: Sequence[int]) -> Value:
    total = functools.partial(_over, "ReduceSum", dims=dims)
    if function == "log_sum_exp":
        shift = _finite_or(_extreme_number(_without_nan(x, 0.0), dims, is_max=True), 0.0)
        return _op.Add(_op.Log(total(_op.Exp(_op.Sub(x, shift)))), shift)
    if function in ("average", "l2"):
        # Scaled, so that only a result out of range overflows or underflows.
        largest = _extreme_number(_finite_or(_op.Abs(x), 0.0), dims, is_max=True)
        scale = _op.Where(_op.Greater(largest, 0.0), largest, 1.0)
        x = _op.Div(x, scale)
        if function == "l2":
            return _op.Mul(_op.Sqrt(total(_op.Mul(x, x))), scale)
        count = functools.reduce(_op.Mul, [_size(x, dim) for dim in dims], 1)
        return _op.Mul(_op.Div(total(x), _op.Cast(count, to=_DOUBLE)), scale)
    plain: dict[str, Callable[[], Value]] = {
        "sum": lambda: total(x),
        "sum_square": lambda: total(_op.Mul(x, x)),
        "l1": lambda: total(_op.Abs(x)),
        "log_sum": lambda: _op.Log(total(x)),
        "multiply": lambda: _over("ReduceProd", x, dims),
    }
    return plain[function]()


def _accumulate_integers(x: Value, function: str, dims: Sequence[int]) -> Value:
    """ONNX Runtime's ReduceSum and ReduceProd round integers to float64. Its CumSum is exact."""
    if function == "multiply":
        raise TypeError(
            "evox_ops.reduce: input has an integer or bool dtype, expected a floating-point one "
            "for function 'multiply' in ONNX"
        )
    if function != "sum":
        x = _op.Abs(x) if function == "l1" else _op.Mul(x, x)
    for dim in dims:
        totals = _op.CumSum(_op.Pad(x, [1, 0], 0, [dim]), dim)
        x = _op.Gather(totals, [-1], axis=dim)
    return x


def _reduce(input: Value, function: str, dims: Sequence[int]) -> Value:
    _refuse_uint64("reduce", "input", input)
    if function.endswith(("max", "min")):
        return _select(input, function, dims)
    if input.dtype.is_floating_point():
        dtype = input.dtype
    elif function in ("average", "l2", "log_sum", "log_sum_exp"):
        dtype = _FLOATS[torch.get_default_dtype()]
    else:
        return _accumulate_integers(_widen(input), function, dims)
    return _op.Cast(_accumulate_floats(_op.Cast(input, to=_DOUBLE), function, dims), to=dtype)


# lexsort


def _lexsort(keys: Sequence[Value], dim: int) -> Value:
    """One stable sort per key, the primary one last. TopK puts the lower index first in a tie."""
    passes = []
    for key in keys:
        _refuse_uint64("lexsort", "a key", key)
        if key.dtype.is_floating_point():
            passes += [_without_nan(_widen(key), 0.0), _op.Cast(_op.IsNaN(_widen(key)), to=_INT64)]
        else:
            passes.append(_widen(key))
    # An empty dim gets one element, since TopK crashes ONNX Runtime 1.23 on an empty tensor.
    shape, zeros = _op.Shape(keys[0]), _op.Constant(value_ints=[0] * len(keys[0].shape))
    pads = _op.Concat(zeros, _op.Cast(_op.Equal(shape, 0), to=_INT64), axis=0)
    passes = [_op.Pad(key, pads) for key in passes]
    length = _op.Shape(passes[0], start=dim, end=dim + 1)

    def argsort(x: Value) -> Value:
        return _op.TopK(x, length, axis=dim, largest=0, sorted=1)[1]

    order = argsort(passes[0])
    for key in passes[1:]:
        order = _op.GatherElements(
            order, argsort(_op.GatherElements(key, order, axis=dim)), axis=dim
        )
    return _op.Slice(order, zeros, shape)


# Windows


def _pick(a: Value, b: Value, computation: str, is_float: bool) -> Value:
    keeps_a = (_op.GreaterOrEqual if computation.endswith("max") else _op.LessOrEqual)(a, b)
    if is_float:
        keeps_a = _op.Or(keeps_a, _op.IsNaN(b if computation.startswith("f") else a))
    return _op.Where(keeps_a, a, b)


def _log_add_exp(a: Value, b: Value) -> Value:
    gap = _op.Where(_op.Equal(a, b), 0.0, _op.Abs(_op.Sub(a, b)))  # Infinities may be equal.
    top = _pick(a, b, "max", is_float=True)
    return _op.Add(top, _op.Log(_op.Add(_op.Exp(_op.Neg(gap)), 1.0)))


def _combine_and_identity(computation: str, dtype: Any) -> tuple[Combine, float]:
    is_float = dtype.is_floating_point()
    if computation.endswith(("max", "min")):
        skips_nan = is_float and computation.startswith("f")
        return (
            functools.partial(_pick, computation=computation, is_float=is_float),
            math.nan if skips_nan else _worst(dtype, computation.endswith("max")),
        )
    return {
        "add": (_op.Add, 0.0 if is_float else 0),
        "mul": (_op.Mul, 1.0 if is_float else 1),
        "logaddexp": (_log_add_exp, -math.inf),
        "and": (_op.BitwiseAnd, -1),
        "or": (_op.BitwiseOr, 0),
        "xor": (_op.BitwiseXor, 0),
    }[computation]


def _dilate_and_pad(
    x: Value, dim: int, low: Value, high: Value, spacing: Value, filling: float
) -> Value:
    size = _size(x, dim)
    dilated_size = _op.Max(_op.Add(_op.Mul(_op.Sub(size, 1), spacing), 1), 0)
    places = _op.Range(_op.Neg(low), _op.Add(dilated_size, high), 1)
    is_inside = _op.And(_op.GreaterOrEqual(places, 0), _op.Less(places, dilated_size))
    is_real = _op.And(is_inside, _op.Equal(_op.Mod(places, spacing), 0))
    ends_in_filling = _op.Pad(x, [0, 1], filling, [dim])
    return _op.Gather(ends_in_filling, _op.Where(is_real, _op.Div(places, spacing), size), axis=dim)


def _fold_windows(x: Value, dim: int, window: int, spacing: int, combine: Combine) -> Value:
    """Every window along `dim`, by doubling: the graph grows with the logarithm of `window`."""

    def join(left: Value, left_width: int, right: Value, right_width: int) -> Value:
        return combine(
            _op.Slice(left, [0], [-right_width * spacing], [dim]),
            _op.Slice(right, [left_width * spacing], [_INT64_MAX], [dim]),
        )

    if window == 1:
        return x
    halves = _fold_windows(x, dim, window // 2, spacing, combine)
    even = join(halves, window // 2, halves, window // 2)
    return join(even, window - 1, x, 1) if window % 2 else even


def _reduce_window(operand: Value, init: Value, computation: str, geometry: Sequence[Any]) -> Value:
    _refuse_uint64("reduce_window", "operand", operand)
    # ONNX could not refuse a NaN for an integer operand.
    if init.dtype != operand.dtype:
        raise TypeError(
            f"evox_ops.reduce_window: init_value has dtype {init.dtype}, expected a number or "
            f"{operand.dtype} like operand for ONNX"
        )
    combine, identity = _combine_and_identity(computation, operand.dtype)
    x, rank = _widen(operand), len(operand.shape)
    for dim in range(rank):
        window, stride, low, high, base_dilation, window_dilation = geometry[6 * dim : 6 * dim + 6]
        if not isinstance(window, int) or not isinstance(window_dilation, int):
            raise ValueError(
                f"evox_ops.reduce_window: the window is dynamic in dim {dim}, expected constant "
                "window_dimensions and window_dilation for ONNX"
            )
        if (low, high, base_dilation) != (0, 0, 1):
            x = _dilate_and_pad(x, dim, low, high, base_dilation, identity)
        x = _fold_windows(x, dim, window, window_dilation, combine)
        if stride != 1:
            x = _op.Slice(x, [0], [_INT64_MAX], [dim], _op.Reshape(stride, [1]))
    start = _widen(init)
    if 0 < len(init.shape) < rank:  # Under vmap, there is one for each item of the batch.
        start = _op.Unsqueeze(start, list(range(len(init.shape), rank)))
    return _op.Cast(combine(start, x), to=operand.dtype)
