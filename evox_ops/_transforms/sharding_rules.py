"""Which dims of each operator may be sharded.

A rule takes the operator's arguments, defaults included. It returns the *free* dims: those along
which each slice of the result depends on the same slice of the operands alone. Leaving one out
costs communication but is never wrong. The arguments have not been checked yet, so a rule must
put up with bad ones, which the operator then refuses.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_leaves

# The result's dim for each free dim of the operands. Negative dims broadcast.
FreeDims = dict[int, int]
Rule = Callable[..., FreeDims]


def _elementwise(*arguments: Any) -> FreeDims:
    rank = max(leaf.dim() for leaf in tree_leaves(arguments) if isinstance(leaf, Tensor))
    return {dim - rank: dim for dim in range(rank)}


def _unsharded(*_: Any) -> FreeDims:
    return {}


def _reduction(input: Tensor, dims: list[int] | None, keepdim: bool) -> FreeDims:
    if dims is None:
        return {}
    rank = input.dim()
    kept = [dim for dim in range(rank) if dim not in dims and dim - rank not in dims]
    return {dim: dim if keepdim else position for position, dim in enumerate(kept)}


def _reduce(input: Tensor, _: str, dims: list[int] | None, keepdim: bool = True) -> FreeDims:
    return _reduction(input, dims, keepdim)


def _nan_extreme(input: Tensor, dim: int, keepdim: bool) -> FreeDims:
    return _reduction(input, [dim], keepdim)


def _sort(keys: list[Tensor], dim: int) -> FreeDims:
    return _reduction(keys[0], [dim], keepdim=True)


def _pareto(costs: Tensor, *_: Any) -> FreeDims:
    return {dim: dim for dim in range(costs.dim() - 2)}


def window_free_dims(
    windows: list[int], strides: list[int], padding: list[int], base_dilation: list[int]
) -> FreeDims:
    """The dims that the windows leave as they are. An empty list stands for the default."""
    return {
        dim: dim
        for dim, window in enumerate(windows)
        if all(step == 1 for step in [window, *strides[dim:][:1], *base_dilation[dim:][:1]])
        and all(pad == 0 for pad in padding[2 * dim :][:2])
    }


def _window(_operand: Tensor, _init: Any, _computation: str, *geometry: list[int]) -> FreeDims:
    return window_free_dims(*geometry[:4])


def _packed_window(*arguments: Any) -> FreeDims:
    """For operands of one rank, and then a geometry with a row of six numbers per dim."""
    geometry = arguments[-1]
    rows = range(len(geometry) // 6)
    return {dim: dim for dim in rows if geometry[6 * dim :][:5] == [1, 1, 0, 0, 1]}


def _jets(*_: Any) -> FreeDims:
    return {1: 1, 3: 3}


# By the operator's name, for all its overloads.
RULES: dict[str, Rule] = {
    **{
        family + suffix: _elementwise
        for family in ("clamp", "maximum", "minimum")
        for suffix in ("", "_float", "_int")
    },
    "clip": _elementwise,
    "switch": _elementwise,
    "nanmax": _nan_extreme,
    "nanmin": _nan_extreme,
    "reduce": _reduce,
    "_reduce": _reduce,
    "lexsort": _sort,
    "_lexsort": _sort,
    "non_dominate_rank": _pareto,
    "_non_dominate_rank": _pareto,
    "crowding_distance": _pareto,
    "_crowding_distance": _pareto,
    "reduce_window": _window,
    "_reduce_window": _packed_window,
    "_window_exp_sums": _packed_window,
    "_window_picks": _unsharded,  # Its indices count through the whole operand.
    "_window_product": _jets,
    "_window_product_gradient": _jets,
}
