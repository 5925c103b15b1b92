"""reduce, nanmin and nanmax."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._runtime import private
from ..._runtime.entries import Entry, entry_to, scripts_as_operator
from ..._runtime.library import ops
from ..._transforms.core_dims import Along, declare
from ..._transforms.dtensor import BY_COMPOSITE, Across
from ..._transforms.fx import has_proxy, record
from ..arguments import (
    as_bool,
    as_constant,
    as_dim,
    as_one_or_more_ints,
    as_real,
    check_tensor,
    refuse_type,
)
from . import sharded


class ReduceFunction(str, Enum):
    """The functions that `reduce` takes: DirectML's twelve, and five statistics."""

    ARGMAX = "argmax"
    ARGMIN = "argmin"
    AVERAGE = "average"
    COUNT = "count"
    L1 = "l1"
    L2 = "l2"
    LOG_SUM = "log_sum"
    LOG_SUM_EXP = "log_sum_exp"
    MAX = "max"
    MEDIAN = "median"
    MIN = "min"
    MULTIPLY = "multiply"
    QUANTILE = "quantile"
    STD = "std"
    SUM = "sum"
    SUM_SQUARE = "sum_square"
    VAR = "var"

    def __str__(self) -> str:
        return self.value


def as_function_name(op: str, function: object) -> str:
    if isinstance(function, ReduceFunction):
        return function.value
    if not isinstance(function, str):
        refuse_type(op, "function", function, "a string or a ReduceFunction")
    return function


def as_dims(op: str, dim: object) -> list[int] | None:
    expected = "an int, a sequence of ints or None"
    return (
        None
        if dim is None
        else as_one_or_more_ints(op, "dim", as_constant(op, "dim", dim), expected)
    )


class ValuesAndIndices(NamedTuple):
    """What `nanmin` and `nanmax` return."""

    values: Tensor
    indices: Tensor


# Saved programs hold this name, so it must never change.
private.register_namedtuple(ValuesAndIndices, serialized_type_name="evox_ops.ValuesAndIndices")

_REDUCE: Entry[Tensor] = entry_to("reduce")
_NAN_EXTREMES = {"nanmin": ops.nanmin.default, "nanmax": ops.nanmax.default}
_ENTRIES = {name: entry_to(name) for name in _NAN_EXTREMES}


@torch.jit.unused
def _nan_extreme(op: str, input_tensor: Tensor, dim: int, keepdim: bool) -> ValuesAndIndices:
    if (
        not is_dynamo_compiling()
        and (result := _ENTRIES[op](input_tensor, dim, keepdim)) is not None
    ):
        return tuple.__new__(ValuesAndIndices, result)
    if has_proxy(input_tensor, dim, keepdim):
        return cast(ValuesAndIndices, record(globals()[op], input_tensor, dim, keepdim))
    check_tensor(op, "input_tensor", input_tensor)
    keepdim = as_bool(op, "keepdim", keepdim)
    values, indices = _NAN_EXTREMES[op](input_tensor, as_dim(op, "dim", dim), keepdim)
    return ValuesAndIndices(values, indices)


# TorchScript compiles these two as they stand, so that a script returns the named tuple too.
def nanmin(input_tensor: Tensor, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The smallest values along `dim` that are not NaN, and their int64 indices.

    The lowest index wins a tie, and takes the whole gradient. A slice that holds only NaN gives
    +inf, index 0 and no gradient. [a, n, b] gives [a, b] for `dim=1`, where n must not be 0.

    >>> nanmin(torch.tensor([[torch.nan, 4.0, 2.0]]))
    ValuesAndIndices(values=tensor([2.]), indices=tensor([2]))
    """
    if not torch.jit.is_scripting():  # type: ignore[attr-defined]
        return _nan_extreme("nanmin", input_tensor, dim, keepdim)
    values, indices = torch.ops.evox_ops.nanmin(input_tensor, dim, keepdim)
    return ValuesAndIndices(values, indices)


def nanmax(input_tensor: Tensor, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The largest values along `dim` that are not NaN, and their int64 indices.

    The lowest index wins a tie, and takes the whole gradient. A slice that holds only NaN gives
    -inf, index 0 and no gradient. [a, n, b] gives [a, b] for `dim=1`, where n must not be 0.

    >>> nanmax(torch.tensor([[torch.nan, 4.0, 2.0]]))
    ValuesAndIndices(values=tensor([4.]), indices=tensor([1]))
    """
    if not torch.jit.is_scripting():  # type: ignore[attr-defined]
        return _nan_extreme("nanmax", input_tensor, dim, keepdim)
    values, indices = torch.ops.evox_ops.nanmax(input_tensor, dim, keepdim)
    return ValuesAndIndices(values, indices)


@scripts_as_operator
def reduce(
    input: Tensor,
    function: ReduceFunction | str,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    correction: float = 1,
    skip_nan: bool = False,
    q: float | None = None,
) -> Tensor:
    """Reduce `input` over any set of dims. NaN propagates unless skipped, and integers wrap.

    Args:
        input: A tensor. Floating-point input keeps its dtype. Integer and bool input gives int64
            for sums and products, and the default float for all others but the selections.
        function: A `ReduceFunction`, or in any letter case "sum" ("add"), "sum_square", "l1", "l2",
            "multiply" ("mul", "prod"), "average" ("mean"), "var", "std", "log_sum", "log_sum_exp"
            ("logsumexp", "logaddexp"), "max", "min", "argmax", "argmin", "median", "quantile" or
            "count". Over several dims, an index is row-major in those dims. "count" is int64, and
            always leaves NaN out.
        dim: One dim, several in any order, or None for all. An empty sequence reduces nothing.
        keepdim: Whether [a, b, c] over `dim=(0, 2)` gives [1, b, 1] rather than [b].
        correction: `var` and `std` divide by the count minus this. Other functions ignore it.
        skip_nan: Whether to read each slice as if its NaNs were not there. One that has no number
            gives the function's value over nothing, and the index -1.
        q: For "quantile" alone, from 0 to 1. It interpolates linearly, as NumPy's does.

    >>> reduce(torch.arange(1, 9).view(2, 2, 2), "multiply", dim=(1, 2))
    tensor([  24, 1680])
    """
    options = function, dim, keepdim, correction, skip_nan, q
    if not is_dynamo_compiling() and (result := _REDUCE(input, *options)) is not None:
        return result
    if has_proxy(input, options):
        return record(reduce, input, *options)
    check_tensor("reduce", "input", input)
    keepdim = as_bool("reduce", "keepdim", keepdim)
    skip_nan = as_bool("reduce", "skip_nan", skip_nan)
    function = as_function_name("reduce", function)
    dim = as_dims("reduce", dim)
    correction = as_real("reduce", "correction", correction)
    q = None if q is None else as_real("reduce", "q", q)
    return cast(Tensor, ops.reduce.default(input, function, dim, keepdim, correction, skip_nan, q))


declare(Along("dim", keepdim="keepdim"), ops.reduce, across=BY_COMPOSITE)
declare(Along("dim", keepdim="keepdim"), ops.nanmin, ops.nanmax, across=Across(sharded.nan_extreme))
declare(Along("dims"), ops._reduce, across=Across(sharded.reduce))
declare(Along("dims"), ops._reduce_wide, ops._quantile)
