"""nearest and dominance_sum."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._runtime import private
from ..._runtime.entries import Entry, entry_to, scripts_as_operator
from ..._runtime.library import ops
from ..._transforms.call import Operator
from ..._transforms.core_dims import Signature, declare
from ..._transforms.dtensor import Across
from ..._transforms.fx import has_proxy, record
from ..arguments import as_int, check_tensor, refuse_type
from . import sharded


class DistancesAndIndices(NamedTuple):
    """What `nearest` returns."""

    distances: Tensor
    indices: Tensor


# Saved programs hold this name, so it must never change.
private.register_namedtuple(
    DistancesAndIndices, serialized_type_name="evox_ops.DistancesAndIndices"
)

_NEAREST: Entry[tuple[Tensor, Tensor]] = entry_to("nearest")
_DOMINANCE_SUM: Entry[Tensor] = entry_to("dominance_sum")


@torch.jit.unused
def _nearest(x: Tensor, y: Tensor | None, k: int, metric: str) -> DistancesAndIndices:
    if not is_dynamo_compiling() and (result := _NEAREST(x, y, k, metric)) is not None:
        return tuple.__new__(DistancesAndIndices, result)
    if has_proxy(x, y, k, metric):
        return record(nearest, x, y, k, metric)
    check_tensor("nearest", "x", x)
    if y is not None:
        check_tensor("nearest", "y", y)
    if not isinstance(metric, str):
        refuse_type("nearest", "metric", metric, "a string")
    distances, indices = ops.nearest.default(x, y, as_int("nearest", "k", k), metric)
    return DistancesAndIndices(distances, indices)


# TorchScript compiles this as it stands, so that a script returns the named tuple too.
def nearest(
    x: Tensor, y: Tensor | None = None, k: int = 1, metric: str = "euclidean"
) -> DistancesAndIndices:
    """The `k` nearest rows of `y` for each row of `x`, nearest first. The search is exact.

    The lowest index wins a tie. A candidate with a NaN is skipped, and under "angle" so is a zero
    or infinite one. Such a query gives (NaN, -1), and a place that no candidate is left for
    (inf, -1).

    Args:
        x: Floating-point queries of shape [..., n, m].
        y: Candidates of shape [..., r, m]. Batch dims broadcast. Without it, each row of `x` is
            searched for among the others.
        k: How many neighbours to find, at least 1.
        metric: "euclidean" for |y - x|, "angle" for the angle between them in [0, pi], or "plus"
            for |max(y - x, 0)|.

    Returns:
        Distances, which are differentiable in `x` and `y`, and int64 indices, each [..., n, k].

    >>> nearest(torch.zeros(1, 2), torch.tensor([[6.0, 8.0], [3.0, 4.0]]))
    DistancesAndIndices(distances=tensor([[5.]]), indices=tensor([[1]]))
    """
    if not torch.jit.is_scripting():  # type: ignore[attr-defined]
        return _nearest(x, y, k, metric)
    distances, indices = torch.ops.evox_ops.nearest(x, y, k, metric)
    return DistancesAndIndices(distances, indices)


@scripts_as_operator
def dominance_sum(x: Tensor, y: Tensor, weight: Tensor | None = None) -> Tensor:
    """For each row of `x`, the weight of the rows of `y` that are no greater in every column.

    A row with a NaN matches nothing. Batch dims broadcast. It has no gradient.

    Args:
        x: Queries of shape [..., n, m].
        y: Points of shape [..., r, m].
        weight: Each point's weight, of shape [..., r]. Without it the points are counted.

    Returns:
        Sums of shape [..., n], in the dtype of a floating-point `weight`, and otherwise int64.

    >>> dominance_sum(torch.tensor([[2, 2], [5, 5]]), torch.tensor([[1, 2], [3, 0]]))
    tensor([1, 2])
    """
    if not is_dynamo_compiling() and (result := _DOMINANCE_SUM(x, y, weight)) is not None:
        return result
    if has_proxy(x, y, weight):
        return record(dominance_sum, x, y, weight)
    check_tensor("dominance_sum", "x", x)
    check_tensor("dominance_sum", "y", y)
    if weight is not None:
        check_tensor("dominance_sum", "weight", weight)
    return cast(Tensor, ops.dominance_sum.default(x, y, weight))


def _declare(text: str, run: Callable[..., Any], *operators: Operator) -> None:
    signature = Signature(text, independent=["n"])
    across = Across(run, lambda call: signature.free_dims(call, merged="r"))
    declare(signature, *operators, across=across)


_declare("(n,m),(r,m)->(n,k),(n,k)", sharded.nearest, ops.nearest, ops._nearest)
_declare("(n,m),(r,m),(r)->(n)", sharded.dominance_sum, ops.dominance_sum, ops._dominance_sum)
