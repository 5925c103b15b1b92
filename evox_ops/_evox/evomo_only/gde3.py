"""GDE3 (Kukkonen and Lampinen, 2005), with no loop over the ranks."""

from typing import Any

import torch
from torch import Tensor

from ..._ops.pareto import crowding_distance
from ..._ops.sort import lexsort
from ..costs import as_real
from ..ranking import last_rank_among_best, non_dominate_rank


def select(
    self: Any, pop: Tensor, fit: Tensor, off_pop: Tensor, off_fit: Tensor
) -> tuple[Tensor, Tensor]:
    """Each child meets its parent, and both stay if neither wins. NSGA-II's order cuts the rest."""
    duel = non_dominate_rank(torch.stack([fit, off_fit], 1))
    count = fit.shape[0]
    parents = torch.arange(count, device=fit.device)
    entrants = torch.cat([parents + count * duel[:, 0], parents + count])
    is_spare = torch.cat([torch.zeros_like(parents, dtype=torch.bool), duel[:, 0] != duel[:, 1]])
    points, costs = torch.cat([pop, off_pop]), torch.cat([fit, off_fit])
    contested = as_real(costs).index_select(0, entrants).masked_fill(is_spare[:, None], torch.nan)
    rank = non_dominate_rank(contested)
    crowding = crowding_distance(contested, rank == last_rank_among_best(rank, self.pop_size))
    best = lexsort([-crowding, rank, is_spare])[: self.pop_size]
    chosen = entrants[best.sort().values]
    return points.index_select(0, chosen), costs.index_select(0, chosen)
