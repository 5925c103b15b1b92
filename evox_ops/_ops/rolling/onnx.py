"""The ONNX graph of `_rolling`. A statistic that is not in its table is refused."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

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
    total_and_unit,
    widen,
    within,
    without_nan,
)
from ..window.onnx import COMPUTATIONS, Combine, fold_dim, pick

# Folds each window, given how two values combine and the value that changes nothing.
_Fold = Callable[[Value, Combine, float], Value]


def _mean(x: Value, counts: Value, fold: _Fold, is_wide: bool) -> Value:
    """Of each window's numbers. Only a result of float64 is wide enough to see float64's limits."""

    def add_up(terms: Value) -> Value:
        return fold(terms, opset.Add, 0.0)

    def bound(is_max: bool) -> Value:
        return fold(x, partial(pick, is_max=is_max, is_float=True, skips_nan=True), math.nan)

    if not is_wide:
        return opset.Div(add_up(without_nan(x, 0.0)), counts)
    total, unit = total_and_unit(without_nan(x, 0.0), add_up)
    return within(opset.Mul(opset.Div(total, counts), unit), bound(False), bound(True))


def _as_state(*fields: Value) -> Value:
    """Squared deviations, a pivot, the mean's distance from it and a count, along a last dim."""
    return opset.Concat(*(opset.Unsqueeze(field, [-1]) for field in fields), axis=-1)


def _fields_of(state: Value) -> list[Value]:
    return [opset.Gather(state, field, axis=-1) for field in range(4)]


def _merge(a: Value, b: Value) -> Value:
    """As `reducers::Variance` does: about an element, so that a level costs no digits."""
    a_squares, a_pivot, a_offset, a_count = _fields_of(a)
    b_squares, b_pivot, b_offset, b_count = _fields_of(b)
    count = opset.Add(a_count, b_count)
    pivot = opset.Where(opset.Greater(a_count, 0.0), a_pivot, b_pivot)
    distance = opset.Add(opset.Sub(b_pivot, pivot), opset.Sub(b_offset, a_offset))
    gap = opset.Where(opset.Greater(b_count, 0.0), distance, 0.0)
    step = opset.Mul(gap, opset.Div(b_count, opset.Max(count, 1.0)))
    between = opset.Mul(opset.Mul(step, a_count), gap)
    squares = opset.Add(opset.Add(a_squares, b_squares), between)
    return _as_state(squares, pivot, opset.Add(a_offset, step), count)


def _states_of_floats(x: Value) -> Value:
    number = without_nan(x, 0.0)
    zero_or_nan = opset.Sub(number, number)
    return _as_state(zero_or_nan, number, zero_or_nan, opset.Cast(opset.Equal(x, x), to=DOUBLE))


def _states_of_integers(x: Value) -> Value:
    """Float64 holds all but the low 11 bits of an int64."""
    low = opset.Mod(x, 2**11)
    fields = opset.Sub(x, x), opset.Sub(x, low), low, opset.Equal(x, x)
    return _as_state(*(opset.Cast(field, to=DOUBLE) for field in fields))


def _std(input: Value, counts: Value, fold: _Fold, correction: float) -> Value:
    # The optimisers would drop the subtraction of a constant near 0.
    freedom = opset.Neg(opset.Sub(correction, counts))
    is_defined = opset.Greater(opset.Min(freedom, counts), 0.0)
    divisor = opset.Sqrt(opset.Where(is_defined, freedom, math.nan))

    def of_states(states: Value) -> Value:
        return opset.Div(opset.Sqrt(_fields_of(fold(states, _merge, 0.0))[0]), divisor)

    x = widen(input)
    if not input.dtype.is_floating_point():
        return of_states(_states_of_integers(x))
    plain = of_states(_states_of_floats(x))
    if input.dtype != DOUBLE:
        return plain
    # Only the squares of float64 can leave its range. What overflows as it grows was constant.
    scale = 2.0**600
    shrunk = opset.Mul(of_states(_states_of_floats(opset.Div(x, scale))), scale)
    grown = opset.Div(of_states(_states_of_floats(opset.Mul(x, scale))), scale)
    is_tiny = opset.And(opset.Less(plain, 2.0**-450), is_finite(grown))
    return opset.Where(is_tiny, grown, opset.Where(is_finite(plain), plain, shrunk))


_STATISTICS = dict.fromkeys(["sum", "mean", "var", "std", "count"], "add")
_STATISTICS |= {"min": "fmin", "max": "fmax"}


def _rolling(
    input: Value,
    function: str,
    dims: Sequence[int],
    geometry: Sequence[Any],
    min_count: Value,
    correction: float,
    q: float | None = None,
) -> Value:
    def fold(x: Value, combine: Combine, identity: float) -> Value:
        for i, dim in enumerate(dims):
            x = fold_dim("rolling", x, dim, [*geometry[4 * i :][:4], 1, 1], combine, identity)
        return x

    refuse_uint64("rolling", "input", input)
    computation = rule_for("rolling", "function", function, _STATISTICS)
    x, is_float = widen(input), input.dtype.is_floating_point()
    if not is_float and function in ("sum", "min", "max"):
        result = fold(x, *COMPUTATIONS[computation](input.dtype))
        return result if function == "sum" else opset.Cast(result, to=input.dtype)
    x = opset.Cast(x, to=DOUBLE)
    counts = fold(opset.Cast(opset.Equal(x, x), to=INT64), opset.Add, 0)
    if function == "count":
        return counts
    dtype = input.dtype if is_float else FLOATS[torch.get_default_dtype()]
    if function == "mean":
        result = _mean(x, opset.Cast(counts, to=DOUBLE), fold, is_wide=dtype == DOUBLE)
    elif function in ("var", "std"):
        result = _std(input, opset.Cast(counts, to=DOUBLE), fold, float(correction))
        result = opset.Mul(result, result) if function == "var" else result
    elif function == "sum":
        result = fold(without_nan(x, 0.0), opset.Add, 0.0)
    else:
        result = fold(x, *COMPUTATIONS[computation](input.dtype))
    return opset.Cast(opset.Where(opset.Less(counts, min_count), math.nan, result), to=dtype)


TRANSLATIONS: Translations = {ops._rolling.default: _rolling}
