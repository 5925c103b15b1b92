"""Spellings of `evox_ops.reduce` for code ported from Paddle and CNTK."""

from collections.abc import Callable, Sequence
from typing import cast

from torch import Tensor

from ._ops import arguments as _arguments
from ._ops import reduce as _reduce
from ._ops.reduce import scripted as _scripted
from ._runtime import entries as _entries
from ._transforms import fx as _fx

__all__ = ["ReduceLogSum", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "reduce_prod"]


def _as_call_of(
    op: str, input_name: str, function: Callable[..., Tensor], *arguments: object
) -> Tensor:
    """Makes the refusals of `reduce` name `op` and its arguments."""
    try:
        return function(*arguments)
    except (TypeError, ValueError, IndexError) as error:
        message = str(error).replace("evox_ops.reduce: input ", f"evox_ops.reduce: {input_name} ")
        raise type(error)(message.replace("evox_ops.reduce:", f"evox_ops.{op}:")) from None


@_entries.scripts_as_function(_scripted.reduce_prod)
def reduce_prod(
    input: Tensor,
    dim: int | Sequence[int] | None = None,
    keep_dim: bool = False,
    name: str | None = None,
) -> Tensor:
    """Paddle's product over `dim`, or all dims for None, in the input's dtype. `name` is ignored.

    >>> reduce_prod(torch.tensor([[1, 2], [3, 4]]))  # Where `reduce` gives shape (), this is (1,).
    tensor([24])
    """
    if _fx.has_proxy(input, dim, keep_dim, name):
        return _fx.record(reduce_prod, input, dim, keep_dim, name)
    op = "compat.reduce_prod"
    keep_dim = _arguments.as_bool(op, "keep_dim", keep_dim)
    _arguments.check_tensor(op, "input", input)
    return _as_call_of(
        op, "input", _scripted.reduce_prod, input, _reduce.as_dims(op, dim), keep_dim
    )


@_entries.scripts_as_function(_scripted.reduce_axis)
def _reduce_axis(op: str, function: str, x: Tensor, axis: int | None) -> Tensor:
    if _fx.has_proxy(x, axis):
        return cast(Tensor, _fx.record(globals()[op.removeprefix("compat.")], x, axis))
    _arguments.check_tensor(op, "x", x)
    axis = None if axis is None else _arguments.as_dim(op, "axis", axis, "an int or None")
    return _as_call_of(op, "x", _scripted.reduce_axis, op, function, x, axis)


def ReduceSum(x: Tensor, axis: int | None = None) -> Tensor:
    """CNTK's sum. `axis` counts from 1 and stays with size 1; None gives a 0-d tensor.

    >>> ReduceSum(torch.tensor([[1, 2], [3, 4]]), axis=1)
    tensor([[4, 6]])
    """
    return _reduce_axis("compat.ReduceSum", "sum", x, axis)


def ReduceLogSum(x: Tensor, axis: int | None = None) -> Tensor:
    """CNTK's log of a sum **of exponentials**: `log_sum_exp`. `axis` is as in `ReduceSum`.

    >>> ReduceLogSum(torch.zeros(2, 1), axis=1)
    tensor([[0.6931]])
    """
    return _reduce_axis("compat.ReduceLogSum", "log_sum_exp", x, axis)


def ReduceMean(x: Tensor, axis: int | None = None) -> Tensor:
    """CNTK's mean. `axis` is as in `ReduceSum`.

    >>> ReduceMean(torch.tensor([[1.0, 2.0], [3.0, 4.0]]), axis=1)
    tensor([[2., 3.]])
    """
    return _reduce_axis("compat.ReduceMean", "average", x, axis)


def ReduceMax(x: Tensor, axis: int | None = None) -> Tensor:
    """CNTK's maximum. `axis` is as in `ReduceSum`.

    >>> ReduceMax(torch.tensor([[1, 2], [3, 4]]), axis=1)
    tensor([[3, 4]])
    """
    return _reduce_axis("compat.ReduceMax", "max", x, axis)


def ReduceMin(x: Tensor, axis: int | None = None) -> Tensor:
    """CNTK's minimum. `axis` is as in `ReduceSum`.

    >>> ReduceMin(torch.tensor([[1, 2], [3, 4]]), axis=1)
    tensor([[1, 2]])
    """
    return _reduce_axis("compat.ReduceMin", "min", x, axis)
