"""reduce, nanmin and nanmax."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from ..._runtime.library import ops, scripts_as_operator
from ..._transforms.core_dims import Along, declare
from ..._transforms.fx import has_proxy, record
from ..._transforms.numpy_numbers import from_numpy
from ..arguments import (
    as_bool,
    as_constant,
    as_dim,
    as_int,
    as_ints,
    check_tensor,
    refuse_type,
)


class ReduceFunction(str, Enum):
    """The functions that `reduce` takes: DirectML's twelve, `STD` and `VAR`."""

    ARGMAX = "argmax"
    ARGMIN = "argmin"
    AVERAGE = "average"
    L1 = "l1"
    L2 = "l2"
    LOG_SUM = "log_sum"
    LOG_SUM_EXP = "log_sum_exp"
    MAX = "max"
    MIN = "min"
    MULTIPLY = "multiply"
    STD = "std"
    SUM = "sum"
    SUM_SQUARE = "sum_square"
    VAR = "var"

    def __str__(self) -> str:
        return self.value


class ValuesAndIndices(NamedTuple):
    """What `nanmin` and `nanmax` return."""

    values: Tensor
    indices: Tensor


# Saved programs hold this name, so it must never change.
pytree._register_namedtuple(ValuesAndIndices, serialized_type_name="evox_ops.ValuesAndIndices")

_NAN_EXTREMES = {"nanmin": ops.nanmin.default, "nanmax": ops.nanmax.default}


@torch.jit.unused
def _nan_extreme(op: str, input_tensor: Tensor, dim: int, keepdim: bool) -> ValuesAndIndices:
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
    +inf, index 0 and no gradient. `dim` must not have size 0.
    """
    if not torch.jit.is_scripting():  # type: ignore[attr-defined]
        return _nan_extreme("nanmin", input_tensor, dim, keepdim)
    values, indices = torch.ops.evox_ops.nanmin(input_tensor, dim, keepdim)
    return ValuesAndIndices(values, indices)


def nanmax(input_tensor: Tensor, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The largest values along `dim` that are not NaN, and their int64 indices.

    The lowest index wins a tie, and takes the whole gradient. A slice that holds only NaN gives
    -inf, index 0 and no gradient. `dim` must not have size 0.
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
) -> Tensor:
    """Reduce `input` over any set of dims. NaN propagates, and integers wrap.

    Args:
        input: A tensor. Floating-point input keeps its dtype. Integer and bool input gives int64
            for sums and products, and the default float for all others but the selections.
        function: A `ReduceFunction`, or its name in any letter case. "mean", "prod" and
            "logsumexp" are aliases. Over several dims, `argmax` and `argmin` give a row-major
            index into those dims.
        dim: One dim, several in any order, or None for all. An empty sequence reduces nothing.
        keepdim: Whether reduced dims stay, with size 1.
        correction: `var` and `std` divide by the count minus this. Other functions ignore it.
    """
    if has_proxy(input, function, dim, keepdim, correction):
        return record(reduce, input, function, dim, keepdim, correction)
    check_tensor("reduce", "input", input)
    keepdim = as_bool("reduce", "keepdim", keepdim)
    if isinstance(function, ReduceFunction):
        function = function.value
    elif not isinstance(function, str):
        refuse_type("reduce", "function", function, "a string or a ReduceFunction")
    dim = as_constant("reduce", "dim", dim)
    if dim is not None and not isinstance(dim, (int, list, tuple, range)):
        dim = from_numpy(dim)
    if isinstance(dim, (list, tuple, range)):
        dim = as_ints("reduce", "dim", dim)
    elif dim is not None:
        dim = [as_int("reduce", "dim", dim, "an int, a sequence of ints or None")]
    correction = from_numpy(as_constant("reduce", "correction", correction))
    if not isinstance(correction, float):
        correction = as_int("reduce", "correction", correction, "a number")
    return cast(Tensor, ops.reduce.default(input, function, dim, keepdim, correction))


declare(Along("dim", keepdim="keepdim"), ops.reduce, ops.nanmin, ops.nanmax)
declare(Along("dims"), ops._reduce)
