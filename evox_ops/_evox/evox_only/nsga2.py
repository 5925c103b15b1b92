"""NSGA-II (Deb, Pratap, Agarwal and Meyarivan, 2002), with no copy of the merged population."""

from typing import Any

import torch
from torch import Tensor

from ..breeding import mutated, parents_by_tournament
from ..fused import crowded_selection
from ..state import load, store


def step(self: Any) -> None:
    """One generation of `evox.algorithms.NSGA2`."""
    pop, fit, rank, crowding = load(self, "pop", "fit", "rank", "dis")
    children = mutated(self, self.crossover(parents_by_tournament(self, pop, [-crowding, rank])))
    costs = torch.cat([fit, self.evaluate(children)])
    pop, fit, rank, crowding = crowded_selection([pop, children], costs, self.pop_size)
    store(self, pop=pop, fit=fit, rank=rank, dis=crowding)


def nd_environmental_selection(
    x: Tensor, f: Tensor, topk: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return crowded_selection([x], f, topk)
