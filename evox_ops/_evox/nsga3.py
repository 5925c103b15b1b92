"""NSGA-III (Deb and Jain, 2014), with fixed shapes and no loop."""

from typing import Any

import torch
from torch import Tensor

from .._ops.reduce import nanmax, nanmin, reduce
from .._ops.sort import lexsort
from .breeding import mutated, parents_by_tournament
from .costs import as_real, has_succeeded
from .directions import least_in_niche, nearest_direction
from .fused import take_rows
from .ranking import last_rank_among_best, non_dominate_rank

# The weight of the other objectives, in the search for one objective's extreme point.
_OFF_AXIS_WEIGHT = 1e-6


def step(self: Any) -> None:
    """One generation of `evox.algorithms.NSGA3`."""
    children = mutated(self, self.crossover(parents_by_tournament(self, [self.rank])))
    costs = torch.cat([self.fit, self.evaluate(children)])
    chosen = survive(self, costs)
    self.pop, self.fit = take_rows([self.pop, children], chosen), take_rows([costs], chosen)


def survive(self: Any, fit: Tensor) -> Tensor:
    """The indices of the next population, whose ranks it stores. It is EvoMO's `_survive` too."""
    rank, costs = non_dominate_rank(fit), as_real(fit)
    chosen = survivors(costs, rank, self.ref.to(costs), self.pop_size)
    self.rank = rank.index_select(0, chosen)
    return chosen


def survivors(costs: Tensor, rank: Tensor, directions: Tensor, count: int) -> Tensor:
    """The indices of the best fronts, and of the last one's points in the emptiest niches."""
    last_rank = last_rank_among_best(rank, count)
    has_niche = has_succeeded(costs) & (rank <= last_rank)
    niche, distance = _associate(_normalise(costs, has_niche), directions)
    turn = _turns(niche, distance, has_niche & (rank < last_rank), has_niche, len(directions))
    return lexsort([torch.rand_like(distance), turn, ~has_niche, rank])[:count]


def _normalise(costs: Tensor, counts: Tensor) -> Tensor:
    """Scales the rows that count, so that the plane through their extremes meets each axis at 1."""
    costs = costs.where(counts[:, None], torch.nan)
    shifted = costs - nanmin(costs, 0).values
    weights = torch.eye(costs.shape[1], dtype=costs.dtype, device=costs.device) + _OFF_AXIS_WEIGHT
    extremes = shifted[nanmin((shifted / weights[:, None]).amax(-1)).indices]
    normal, failure = torch.linalg.solve_ex(extremes, torch.ones_like(extremes[0]))
    is_plane = (failure == 0) & ((normal > 0) & normal.isfinite()).all()
    widths = torch.where(is_plane, 1 / normal, nanmax(shifted, 0).values)
    return (shifted / widths).nan_to_num(0)


def _associate(costs: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's nearest line through the origin, and its distance from that."""
    angle, niche = nearest_direction(costs, directions)
    return niche, reduce(costs, "l2", -1) * angle.sin()


def _turns(niche: Tensor, distance: Tensor, is_in: Tensor, has_niche: Tensor, count: int) -> Tensor:
    """How many members each waiting point's niche has when the point's turn comes.

    Taking points in that order always serves an emptiest niche. One that is empty takes its nearest
    point first, and otherwise the order within a niche is random.
    """
    niche = niche.where(has_niche, count)
    sizes = niche.new_zeros(count + 1).scatter_add(0, niche, torch.ones_like(niche))
    # Points that are in already come first in their niche, where they stand for its members.
    priority = distance.masked_fill(is_in, -1)
    best = least_in_niche(priority, niche, count + 1, torch.inf)
    order = lexsort([torch.rand_like(distance), priority != best[niche], niche])
    places = torch.zeros_like(order).scatter(
        0, order, torch.arange(len(order), device=order.device)
    )
    return places - (sizes.cumsum(0) - sizes)[niche]
