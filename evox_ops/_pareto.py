"""non_dominate_rank and crowding_distance."""

from typing import cast

from torch import Tensor

from ._arguments import check_tensor
from ._fx import has_proxy, record
from ._library import ops, scripts_as_operator


@scripts_as_operator
def non_dominate_rank(x: Tensor) -> Tensor:
    """Each point's Pareto front: 0 if nothing dominates it, 1 if only front 0 does, and so on.

    Objectives are minimised. Equal points share a rank. A point with a NaN has rank 0 and dominates
    nothing.

    Args:
        x: Costs of shape [..., points, objectives]. The leading dims are batch dims.

    Returns:
        int32 ranks of shape [..., points].
    """
    if has_proxy(x):
        return record(non_dominate_rank, x)
    check_tensor("non_dominate_rank", "x", x)
    return cast(Tensor, ops.non_dominate_rank.default(x))


@scripts_as_operator
def crowding_distance(costs: Tensor, mask: Tensor | None = None) -> Tensor:
    """NSGA-II's measure of how far each point is from its neighbours. It has no gradient.

    Per objective, in `lexsort`'s order, the first and last points get +inf and each other adds
    (next - previous) / (last - first), or 0 where that is NaN.

    Args:
        costs: A tensor of shape [..., points, objectives]. The leading dims are batch dims.
        mask: A bool tensor of shape [..., points]. Points that it leaves out are nobody's
            neighbours, and get -inf.

    Returns:
        Distances of shape [..., points], in `costs`'s dtype, or the default float for integers.
    """
    if has_proxy(costs, mask):
        return record(crowding_distance, costs, mask)
    check_tensor("crowding_distance", "costs", costs)
    if mask is not None:
        check_tensor("crowding_distance", "mask", mask)
    return cast(Tensor, ops.crowding_distance.default(costs, mask))
