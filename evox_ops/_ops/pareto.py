"""non_dominate_rank and crowding_distance."""

from typing import cast

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._runtime.entries import Entry, entry_to, scripts_as_operator
from .._runtime.library import ops
from .._transforms.core_dims import Signature, declare
from .._transforms.fx import has_proxy, record
from .arguments import as_bool, check_tensor

_RANK: Entry[Tensor] = entry_to("non_dominate_rank")
_CROWDING: Entry[Tensor] = entry_to("crowding_distance")


@scripts_as_operator
def non_dominate_rank(x: Tensor, cv: Tensor | None = None, nan_last: bool = True) -> Tensor:
    """Each point's Pareto front: 0 if nothing dominates it, 1 if only front 0 does, and so on.

    Objectives are minimised. Equal points share a rank. Ranks are int32, of shape [..., points].

    Args:
        x: Costs of shape [..., points, objectives]. The leading dims are batch dims.
        cv: Each point's total constraint violation, of shape [..., points]. At or below 0 is
            feasible. A smaller violation dominates a larger one, and among equal ones the
            objectives decide.
        nan_last: Whether the rows with a NaN, in `x` or `cv`, share a rank after all others. If
            not, such a row's objectives neither dominate nor are dominated, so selection favours
            it, and a NaN in `cv` counts as +inf.

    >>> non_dominate_rank(torch.tensor([[1, 4], [2, 2], [3, 3]]))
    tensor([0, 0, 1], dtype=torch.int32)
    """
    if not is_dynamo_compiling() and (result := _RANK(x, cv, nan_last)) is not None:
        return result
    if has_proxy(x, cv, nan_last):
        return record(non_dominate_rank, x, cv, nan_last)
    check_tensor("non_dominate_rank", "x", x)
    if cv is not None:
        check_tensor("non_dominate_rank", "cv", cv)
    nan_last = as_bool("non_dominate_rank", "nan_last", nan_last)
    return cast(Tensor, ops.non_dominate_rank.default(x, cv, nan_last))


@scripts_as_operator
def crowding_distance(costs: Tensor, mask: Tensor | None = None) -> Tensor:
    """NSGA-II's measure of how far each point is from its neighbours. It has no gradient.

    Per objective, in `lexsort`'s order, the first and last points get +inf and each other adds
    (next - previous) / the range of the finite values. A finite value beside an infinite one gets
    +inf, and any other term that would be NaN is 0.

    Args:
        costs: A tensor of shape [..., points, objectives]. The leading dims are batch dims.
        mask: A bool tensor of shape [..., points]. Points that it leaves out are nobody's
            neighbours, and get -inf.

    Returns:
        Distances of shape [..., points], in `costs`'s dtype, or the default float for integers.

    >>> crowding_distance(torch.tensor([[0.0, 4.0], [1.0, 2.0], [4.0, 0.0]]))
    tensor([inf, 2., inf])
    """
    if not is_dynamo_compiling() and (result := _CROWDING(costs, mask)) is not None:
        return result
    if has_proxy(costs, mask):
        return record(crowding_distance, costs, mask)
    check_tensor("crowding_distance", "costs", costs)
    if mask is not None:
        check_tensor("crowding_distance", "mask", mask)
    return cast(Tensor, ops.crowding_distance.default(costs, mask))


_PER_POINT = Signature("(n,m),(n)->(n)", broadcasts=False)
declare(_PER_POINT, ops.non_dominate_rank, ops._non_dominate_rank)
declare(_PER_POINT, ops.crowding_distance, ops._crowding_distance)
declare(Signature("(n,m)->(n)"), ops._first_front)
