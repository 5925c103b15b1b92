"""SIBEA (Zitzler, Brockhoff and Thiele, 2007), with no matrix of samples by points."""

from typing import Any

import torch
from torch import Tensor

from ..._ops.elementwise import clamp
from ..._ops.pareto import crowding_distance
from ..._ops.reduce import nanmax, nanmin
from ..._ops.search import dominance_sum
from ..._ops.sort import lexsort
from ..costs import blank_failures, has_succeeded
from ..ranking import last_rank_among_best, non_dominate_rank

# EvoMO's choices, which decide what the samples are.
_SAMPLES, _SEED, _LEAST_SIDE, _MARGIN = 1_000_000, 42, 1e-6, 0.1


def step(self: Any) -> None:
    """One generation. The best fronts stay, and of the last one the points with most volume."""
    from evox.operators import crossover, mutation

    parents = self.pop[torch.randint(self.pop_size, (self.pop_size,), device=self.pop.device)]
    children = mutation.polynomial_mutation(crossover.simulated_binary(parents), self.lb, self.ub)
    children = clamp(children, self.lb, self.ub)
    points, costs = torch.cat([self.pop, children]), torch.cat([self.fit, self.evaluate(children)])
    rank, real = non_dominate_rank(costs), blank_failures(costs)
    is_contested = (rank == last_rank_among_best(rank, self.pop_size)) & has_succeeded(costs)
    contested = real.where(is_contested[:, None], torch.nan)
    volume = self._cal_hv_contribution(contested, nanmax(real, 0).values + _MARGIN)
    chosen = lexsort([-crowding_distance(real, is_contested), -volume, rank])[: self.pop_size]
    self.pop, self.fit = points[chosen], costs[chosen]


def exclusive_samples(self: Any, fit: Tensor, ref: Tensor) -> Tensor:
    """How many samples of the box below `ref` each point dominates alone."""
    costs = blank_failures(fit)
    corner = nanmin(costs, 0).values
    generator = torch.Generator(fit.device).manual_seed(_SEED)
    unit_samples = torch.rand(_SAMPLES, fit.shape[1], device=fit.device, generator=generator)
    samples = unit_samples * (ref - corner + _LEAST_SIDE) + corner
    is_exclusive = dominance_sum(samples, costs) == 1
    # A search skips rows of NaN, and nearly all are.
    return dominance_sum(-costs, samples.neg().where(is_exclusive[:, None], torch.nan)).float()
