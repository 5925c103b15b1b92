"""Spellings of `evox_ops.reduce` for code ported from Paddle and CNTK."""

from collections.abc import Sequence

from torch import Tensor

from . import _arguments, _reduce

__all__ = ["ReduceLogSum", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "reduce_prod"]


def reduce_prod(
    input: Tensor,
    dim: int | Sequence[int] | None = None,
    keep_dim: bool = False,
    name: str | None = None,
) -> Tensor:
    """Paddle's product over `dim`, or over all dims for None.

    It keeps the input's dtype. Reducing every dim without `keep_dim` gives shape (1,). `name` is
    ignored.
    """
    product = _reduce.reduce(input, "multiply", dim, keep_dim).to(input.dtype)
    return product.unsqueeze(0) if product.dim() == 0 and not keep_dim else product


def _reduce_axis(op: str, function: str, x: Tensor, axis: int | None) -> Tensor:
    _arguments.check_tensor(op, "x", x)
    if axis is None:
        return _reduce.reduce(x, function)
    axis = _arguments.as_int(op, "axis", axis, "an int or None")
    if not 1 <= axis <= x.dim():
        raise IndexError(
            f"evox_ops.{op}: axis is {axis}, expected None or 1 to {x.dim()} (CNTK counts from 1)"
        )
    return _reduce.reduce(x, function, axis - 1, keepdim=True)


def ReduceSum(x: Tensor, axis: int | None = None) -> Tensor:
    """CNTK's sum. `axis` counts from 1 and stays with size 1; None gives a 0-d tensor."""
    return _reduce_axis("compat.ReduceSum", "sum", x, axis)


def ReduceLogSum(x: Tensor, axis: int | None = None) -> Tensor:
    """CNTK's log of a sum **of exponentials**: `log_sum_exp`. `axis` is as in `ReduceSum`."""
    return _reduce_axis("compat.ReduceLogSum", "log_sum_exp", x, axis)


def ReduceMean(x: Tensor, axis: int | None = None) -> Tensor:
    """CNTK's mean. `axis` is as in `ReduceSum`."""
    return _reduce_axis("compat.ReduceMean", "average", x, axis)


def ReduceMax(x: Tensor, axis: int | None = None) -> Tensor:
    """CNTK's maximum. `axis` is as in `ReduceSum`."""
    return _reduce_axis("compat.ReduceMax", "max", x, axis)


def ReduceMin(x: Tensor, axis: int | None = None) -> Tensor:
    """CNTK's minimum. `axis` is as in `ReduceSum`."""
    return _reduce_axis("compat.ReduceMin", "min", x, axis)
