"""The ONNX graph of `_reduce`. A function that is not in `_FUNCTIONS` is refused."""

import functools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch

from ..._runtime.library import ops
from ..._transforms.onnx import (
    DOUBLE,
    FLOATS,
    INT64,
    Translations,
    Value,
    is_finite,
    opset,
    refuse_uint64,
    rule_for,
    size_of,
    total_and_unit,
    widen,
    within,
    without_nan,
    worst_of,
)


class _Slices(NamedTuple):
    """What is reduced."""

    x: Value
    dims: Sequence[int]
    correction: float
    # Where the input has a NaN, if those are skipped.
    is_skipped: Value | None = None


_Function = Callable[[_Slices], Value]


def _over(reduction: str, x: Value, dims: Sequence[int]) -> Value:
    return getattr(opset, reduction)(x, list(dims), keepdims=1) if dims else x


def _any(condition: Value, dims: Sequence[int]) -> Value:
    return opset.Greater(_over("ReduceSum", opset.Cast(condition, to=INT64), dims), 0)


def _extreme_number(x: Value, dims: Sequence[int], is_max: bool) -> Value:
    return _over("ReduceMax" if is_max else "ReduceMin", x, dims)


def _finite_or(x: Value, replacement: float) -> Value:
    return opset.Where(is_finite(x), x, replacement)


def _extreme_integer(x: Value, dims: Sequence[int], is_max: bool, over_nothing: float) -> Value:
    """By halves that float64 holds, since ONNX Runtime 1.23 misorders int64 in a reduction."""
    low = opset.Mod(x, 2**32)
    high = opset.Cast(opset.Div(opset.Sub(x, low), 2**32), to=DOUBLE)
    best_high = _extreme_number(high, dims, is_max)
    out_of_reach = -math.inf if is_max else math.inf
    lows = opset.Where(opset.Equal(high, best_high), opset.Cast(low, to=DOUBLE), out_of_reach)
    best = opset.Add(
        opset.Mul(opset.Cast(best_high, to=INT64), 2**32),
        opset.Cast(_extreme_number(lows, dims, is_max), to=INT64),
    )
    return opset.Where(opset.Equal(best_high, out_of_reach), over_nothing, best)


def _first_true(condition: Value, rank: int, dims: Sequence[int], if_none: float) -> Value:
    """The row-major index into `dims`."""
    index = opset.Constant(value_int=0)
    for dim in dims:
        size = size_of(condition, dim)
        along_dim = opset.Reshape(opset.Range(0, size, 1), [-1] + [1] * (rank - dim - 1))
        index = opset.Add(opset.Mul(index, size), along_dim)
    first = _over("ReduceMin", opset.Where(condition, opset.Cast(index, to=DOUBLE), math.inf), dims)
    return opset.Cast(_finite_or(first, if_none), to=INT64)


def _best(slices: _Slices, is_max: bool, skips_nan: bool) -> tuple[Value, Value]:
    """The widened input, and each slice's extreme."""
    dtype, dims = slices.x.dtype, slices.dims
    x, worst = widen(slices.x), worst_of(dtype, is_max)
    if not dtype.is_floating_point():
        return x, _extreme_integer(x, dims, is_max, worst)
    best = _extreme_number(without_nan(x, worst), dims, is_max)
    return x, best if skips_nan else opset.Where(_any(opset.IsNaN(x), dims), math.nan, best)


def _extreme(slices: _Slices, is_max: bool) -> Value:
    _, best = _best(slices, is_max, skips_nan=slices.is_skipped is not None)
    return opset.Cast(best, to=slices.x.dtype)


def _index(slices: _Slices, is_max: bool, skips_nan: bool = False) -> Value:
    if_none = 0.0 if skips_nan and slices.is_skipped is None else -1.0
    skips_nan = skips_nan or slices.is_skipped is not None
    x, best = _best(slices, is_max, skips_nan)
    is_pick = opset.Equal(x, best)
    if slices.x.dtype.is_floating_point() and not skips_nan:
        is_pick = opset.Or(is_pick, opset.IsNaN(x))
    return _first_true(is_pick, len(slices.x.shape), slices.dims, if_none)


def _unless_skipped(slices: _Slices, x: Value, stand_in: float) -> Value:
    return x if slices.is_skipped is None else opset.Where(slices.is_skipped, stand_in, x)


def _accumulated(
    of_floats: _Function, of_integers: _Function | None = None, neutral: float = 0.0
) -> _Function:
    """They get float64 and int64. With no `of_integers`, integers give the default float."""

    def function(slices: _Slices) -> Value:
        x = slices.x
        is_float = x.dtype.is_floating_point()
        if of_integers is not None and not is_float:
            return of_integers(slices._replace(x=widen(x)))
        numbers = _unless_skipped(slices, opset.Cast(x, to=DOUBLE), neutral)
        result = of_floats(slices._replace(x=numbers))
        return opset.Cast(result, to=x.dtype if is_float else FLOATS[torch.get_default_dtype()])

    return function


def _total(x: Value, dims: Sequence[int]) -> Value:
    return _over("ReduceSum", x, dims)


def _exact_total(x: Value, dims: Sequence[int]) -> Value:
    """ONNX Runtime's ReduceSum and ReduceProd round integers to float64. Its CumSum is exact."""
    for dim in dims:
        totals = opset.CumSum(opset.Pad(x, [1, 0], 0, [dim]), dim)
        x = opset.Gather(totals, [-1], axis=dim)
    return x


def _sum_of(term: Callable[[Value], Value]) -> _Function:
    return _accumulated(
        lambda slices: _total(term(slices.x), slices.dims),
        lambda slices: _exact_total(term(slices.x), slices.dims),
    )


def _count(slices: _Slices) -> Value:
    if slices.is_skipped is not None:
        return _total(opset.Cast(opset.Not(slices.is_skipped), to=DOUBLE), slices.dims)
    sizes = [size_of(slices.x, dim) for dim in slices.dims]
    return opset.Cast(functools.reduce(opset.Mul, sizes, 1), to=DOUBLE)


def _count_of_numbers(slices: _Slices) -> Value:
    x = widen(slices.x)
    return opset.Cast(_total(opset.Cast(opset.Equal(x, x), to=DOUBLE), slices.dims), to=INT64)


def _scaled(slices: _Slices) -> tuple[Value, Value]:
    """The input over a scale, and that scale, so that only a result out of range is lost."""
    largest = _extreme_number(_finite_or(opset.Abs(slices.x), 0.0), slices.dims, is_max=True)
    scale = opset.Where(opset.Greater(largest, 0.0), largest, 1.0)
    return opset.Div(slices.x, scale), scale


def _average(slices: _Slices) -> Value:
    def bound(is_max: bool) -> Value:
        worst = -math.inf if is_max else math.inf
        numbers = without_nan(_unless_skipped(slices, slices.x, worst), worst)
        return _extreme_number(numbers, slices.dims, is_max)

    total, unit = total_and_unit(slices.x, partial(_total, dims=slices.dims))
    return within(opset.Mul(opset.Div(total, _count(slices)), unit), bound(False), bound(True))


def _l2(slices: _Slices) -> Value:
    x, scale = _scaled(slices)
    return opset.Mul(opset.Sqrt(_total(opset.Mul(x, x), slices.dims)), scale)


def _std(slices: _Slices) -> Value:
    """The largest element comes off first, so that the size of the mean costs no digits."""
    x, dims = widen(slices.x), slices.dims
    # The optimisers would drop the subtraction of a constant near 0.
    freedom = opset.Neg(opset.Sub(slices.correction, _count(slices)))
    if slices.x.dtype.is_floating_point():
        # Halves, whose difference cannot overflow.
        half, unit = opset.Mul(x, 0.5), 2.0
        top = _extreme_number(without_nan(half, -math.inf), dims, is_max=True)
        below = _unless_skipped(slices, opset.Sub(top, half), 0.0)
    else:
        wrapped, unit = opset.Cast(opset.Sub(_extreme_integer(x, dims, True, 0), x), to=DOUBLE), 1.0
        below = opset.Where(opset.Less(wrapped, 0.0), opset.Add(wrapped, 2.0**64), wrapped)
    deviations = opset.Sub(below, _average(slices._replace(x=below)))
    norm = _l2(slices._replace(x=_unless_skipped(slices, deviations, 0.0)))
    is_defined = opset.Greater(opset.Min(freedom, _count(slices)), 0.0)
    return opset.Mul(opset.Div(norm, opset.Sqrt(opset.Where(is_defined, freedom, math.nan))), unit)


def _spread(slices: _Slices, power: float) -> Value:
    dtype = slices.x.dtype if slices.x.dtype.is_floating_point() else None
    return opset.Cast(opset.Pow(_std(slices), power), to=dtype or FLOATS[torch.get_default_dtype()])


def _log_sum(slices: _Slices) -> Value:
    total, unit = total_and_unit(slices.x, partial(_total, dims=slices.dims))
    return opset.Add(opset.Log(total), opset.Log(unit))


def _log_sum_exp(slices: _Slices) -> Value:
    x, dims = slices.x, slices.dims
    shift = _finite_or(_extreme_number(without_nan(x, 0.0), dims, is_max=True), 0.0)
    return opset.Add(opset.Log(_total(opset.Exp(opset.Sub(x, shift)), dims)), shift)


def _product(slices: _Slices) -> Value:
    return _over("ReduceProd", slices.x, slices.dims)


def _refuse_integer_product(_: _Slices) -> Value:
    raise TypeError(
        "evox_ops.reduce: input has an integer or bool dtype, expected a floating-point one "
        "for function 'multiply' in ONNX"
    )


_FUNCTIONS: dict[str, _Function] = {
    "argmax": partial(_index, is_max=True),
    "argmin": partial(_index, is_max=False),
    "average": _accumulated(_average),
    "count": _count_of_numbers,
    "l1": _sum_of(lambda x: opset.Abs(x)),
    "l2": _accumulated(_l2),
    "log_sum": _accumulated(_log_sum),
    "log_sum_exp": _accumulated(_log_sum_exp, neutral=-math.inf),
    "max": partial(_extreme, is_max=True),
    "min": partial(_extreme, is_max=False),
    "multiply": _accumulated(_product, _refuse_integer_product, neutral=1.0),
    "nanargmax": partial(_index, is_max=True, skips_nan=True),
    "nanargmin": partial(_index, is_max=False, skips_nan=True),
    "std": partial(_spread, power=1.0),
    "sum": _sum_of(lambda x: x),
    "sum_square": _sum_of(lambda x: opset.Mul(x, x)),
    "var": partial(_spread, power=2.0),
}


def _reduce(
    input: Value, function: str, dims: Sequence[int], correction: float = 1, skip_nan: bool = False
) -> Value:
    refuse_uint64("reduce", "input", input)
    rule = rule_for("reduce", "function", function, _FUNCTIONS)
    is_skipped = opset.IsNaN(widen(input)) if skip_nan and input.dtype.is_floating_point() else None
    return rule(_Slices(input, dims, float(correction), is_skipped))


def _quantile(input: Value, dims: Sequence[int], q: float, skip_nan: bool) -> Value:
    """It is refused under the name that it was called by."""
    return _reduce(input, "median" if q == 0.5 else "quantile", dims)


TRANSLATIONS: Translations = {ops._reduce.default: _reduce, ops._quantile.default: _quantile}
