"""NSGA-III (Deb and Jain, 2014), with fixed shapes and no loop."""

from typing import Any

import torch
from torch import Tensor

from .._ops.reduce import nanmax, nanmin, reduce
from .._ops.sort import lexsort
from .branches import is_known_finite
from .breeding import mutated, parents_by_tournament
from .costs import as_real, blank_failures
from .directions import least_in_niche, nearest_direction
from .fused import take_rows
from .ranking import last_rank_among_best, non_dominate_rank
from .state import load, store

# The weight of the other objectives, in the search for one objective's extreme point.
_OFF_AXIS_WEIGHT = 1e-6


def step(self: Any) -> None:
    """One generation of `evox.algorithms.NSGA3`."""
    pop, fit, rank = load(self, "pop", "fit", "rank")
    children = mutated(self, self.crossover(parents_by_tournament(self, pop, [rank])))
    costs = torch.cat([fit, self.evaluate(children)])
    chosen = survive(self, costs)
    store(self, pop=take_rows([pop, children], chosen), fit=take_rows([costs], chosen))


def survive(self: Any, fit: Tensor) -> Tensor:
    """The indices of the next population, whose ranks it stores. It is EvoMO's `_survive` too."""
    rank, costs = non_dominate_rank(fit), as_real(fit)
    chosen = survivors(costs, rank, self.ref.to(costs), self.pop_size)
    store(self, rank=take_rows([rank], chosen))
    return chosen


def survivors(costs: Tensor, rank: Tensor, directions: Tensor, count: int) -> Tensor:
    """The indices of the best fronts, and of the last one's points in the emptiest niches."""
    last_rank = last_rank_among_best(rank, count)
    # With a row for each objective, torch's loops run along the points.
    costs = blank_failures(costs).T.masked_fill(rank > last_rank, torch.nan).contiguous()
    has_no_niche = costs[0].isnan()
    niche, distance = _associate(_normalise(costs), directions)
    spare_niche = directions.shape[0]
    # Points that are in already come first in their niche, where they stand for its members.
    priority = distance.masked_fill(rank < last_rank, -1)
    turn = _turns(niche.masked_fill(has_no_niche, spare_niche), priority, spare_niche + 1)
    return lexsort([torch.rand_like(distance), turn, has_no_niche, rank])[:count]


def _normalise(costs: Tensor) -> Tensor:
    """Scales columns so that the plane through the extreme ones meets each axis at 1, as rows."""
    shifted = costs - nanmin(costs, 1, keepdim=True).values
    ones = costs.new_ones(costs.shape[0])
    weights = ones.diag().add(ones, alpha=_OFF_AXIS_WEIGHT).unsqueeze(2)
    points = shifted.T
    extremes = points.index_select(0, nanmin(reduce(shifted / weights, "max", 1)).indices)
    # Without such a plane, a width is not finite, or not positive.
    widths: Tensor = torch.linalg.solve_ex(extremes, ones)[0].reciprocal()
    if not is_known_finite(logs := widths.log()):
        widths = torch.where(logs.isfinite().all(), widths, nanmax(points, 0).values)
    return (points / widths).nan_to_num(0)


def _associate(costs: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's nearest line through the origin, and its distance from that."""
    angle, niche = nearest_direction(costs, directions)
    return niche, reduce(costs, "l2", -1) * angle.sin()


def _turns(niche: Tensor, priority: Tensor, count: int) -> Tensor:
    """How many members each waiting point's niche has when the point's turn comes.

    Taking points in that order always serves an emptiest niche. One that is empty takes its nearest
    point first, and otherwise the order within a niche is random.
    """
    best = take_rows([least_in_niche(priority, niche, count, torch.inf)], niche)
    places = lexsort([lexsort([torch.rand_like(priority), priority != best, niche])])
    return places - take_rows([least_in_niche(places, niche, count, places.shape[0])], niche)
