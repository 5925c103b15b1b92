"""Particle swarms (Kennedy and Eberhart, 1995)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._ops.elementwise import clamp
from ..._ops.reduce import nanmin
from ..._ops.variation import swarm_step
from ..branches import can_vary, is_at_hand
from ..fused import keep_better
from ..state import load, store


def step(theirs: Callable[[Any], None], self: Any) -> None:
    """One generation of `evox.algorithms.PSO`, which keeps its velocity within the bounds too."""
    points, costs, velocity, lb, ub = load(self, "pop", "fit", "velocity", "lb", "ub")
    bests, best_costs = load(self, "local_best_location", "local_best_fit")
    leader, leader_cost = load(self, "global_best_location", "global_best_fit")
    coefficients = load(self, "w", "phi_p", "phi_g")
    if not can_vary(points, velocity, bests, leader, *coefficients, lb, ub):
        return theirs(self)
    bests, best_costs, _ = keep_better(bests, best_costs, points, costs)
    store(self, local_best_location=bests, local_best_fit=best_costs)
    if rival := _challenge(leader, leader_cost, points, costs):
        leader, leader_cost = rival
        store(self, global_best_location=leader, global_best_fit=leader_cost)
    points, velocity = swarm_step(points, velocity, bests, leader, *coefficients, lb, ub)
    velocity = clamp(velocity, lb, ub)
    store(self, pop=points, velocity=velocity)
    store(self, fit=self.evaluate(points))
    return None


def min_by(values: list[Tensor], keys: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The first row with the least key, and that key. A NaN loses."""
    cost, row = nanmin(keys[0], 0)
    best = _row_of(values[0], row), cost
    for points, costs in zip(values[1:], keys[1:], strict=True):
        best = _challenge(*best, points, costs) or best
    return best


def _challenge(
    leader: Tensor, leader_cost: Tensor, points: Tensor, costs: Tensor
) -> tuple[Tensor, Tensor] | None:
    """The best of these points if it beats the leader, or else the leader. None is the leader."""
    cost, row = nanmin(costs, 0)
    if is_at_hand(cost):
        return None if leader_cost.item() <= cost.item() else (_row_of(points, row), cost)
    holds = leader_cost <= cost
    return torch.where(holds, leader, _row_of(points, row)), torch.where(holds, leader_cost, cost)


def _row_of(points: Tensor, row: Tensor) -> Tensor:
    """A copy, which does not keep the whole population alive."""
    return points.index_select(0, row.view(1)).squeeze(0)
