"""NSGA-II (Deb, Pratap, Agarwal and Meyarivan, 2002), with no copy of the merged population."""

from typing import Any

import torch
from torch import Tensor

from ..._ops.pareto import crowding_distance
from ..._ops.sort import lexsort
from ..breeding import mutated, parents_by_tournament
from ..checks import check_matrix
from ..fused import take_rows
from ..ranking import last_rank_among_best, non_dominate_rank
from ..state import load, store

_Selection = tuple[Tensor, Tensor, Tensor, Tensor]


def step(self: Any) -> None:
    """One generation of `evox.algorithms.NSGA2`."""
    pop, fit, rank, crowding = load(self, "pop", "fit", "rank", "dis")
    children = mutated(self, self.crossover(parents_by_tournament(self, pop, [-crowding, rank])))
    costs = torch.cat([fit, self.evaluate(children)])
    pop, fit, rank, crowding = _select([pop, children], costs, self.pop_size)
    store(self, pop=pop, fit=fit, rank=rank, dis=crowding)


def nd_environmental_selection(x: Tensor, f: Tensor, topk: int) -> _Selection:
    check_matrix("nd_environmental_selection", "f", f)
    if not 0 < topk <= f.shape[0]:
        raise ValueError(
            f"evox_ops.nd_environmental_selection: topk is {topk}, expected 1 to {f.shape[0]}"
        )
    return _select([x], f, topk)


def _select(parts: list[Tensor], costs: Tensor, count: int) -> _Selection:
    """The best fronts, and the last one's least crowded points, with costs, ranks and distances."""
    rank = non_dominate_rank(costs)
    crowding = crowding_distance(costs, rank == last_rank_among_best(rank, count))
    chosen = lexsort([-crowding, rank])[:count]
    points = take_rows(parts, chosen)
    return (
        points,
        take_rows([costs], chosen),
        take_rows([rank], chosen),
        take_rows([crowding], chosen),
    )
