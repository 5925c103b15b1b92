"""Particle swarms (Kennedy and Eberhart, 1995)."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from ..._ops.elementwise import clamp
from ..._ops.reduce import nanmin
from ..._ops.variation import swarm_step
from ..branches import can_vary, is_at_hand
from ..fused import keep_better, take_rows
from ..state import load, store

_NAMES = (
    *("pop", "fit", "velocity", "local_best_location", "local_best_fit"),
    *("global_best_location", "global_best_fit", "w", "phi_p", "phi_g", "lb", "ub"),
)


def step(theirs: Callable[[Any], None], self: Any) -> None:
    """One generation of `evox.algorithms.PSO`, which keeps its velocity within the bounds too."""
    points, costs, velocity, bests, best_costs, leader, leader_cost, *rest = load(self, *_NAMES)
    if not can_vary(points, velocity, bests, leader, *rest):
        return theirs(self)
    bests, best_costs, _ = keep_better(bests, best_costs, points, costs)
    leader, leader_cost = _challenge(leader, leader_cost, points, costs)
    # Each store frees a population before the next is made.
    store(
        self,
        local_best_location=bests,
        local_best_fit=best_costs,
        global_best_location=leader,
        global_best_fit=leader_cost,
    )
    points, velocity = swarm_step(points, velocity, bests, leader, *rest)
    store(self, pop=points)
    velocity = clamp(velocity, *rest[-2:])
    store(self, velocity=velocity)
    store(self, fit=self.evaluate(points))
    return None


def min_by(values: list[Tensor], keys: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The first row with the least key, and that key. A NaN loses."""
    cost, row = nanmin(keys[0], 0)
    best = take_rows([values[0]], row), cost
    for points, costs in zip(values[1:], keys[1:], strict=True):
        best = _challenge(*best, points, costs)
    return best


def _challenge(
    leader: Tensor, leader_cost: Tensor, points: Tensor, costs: Tensor
) -> tuple[Tensor, Tensor]:
    """The best of these points and its cost if it beats the leader, or else the leader's."""
    cost, row = nanmin(costs, 0)
    if is_at_hand(cost) and leader_cost.item() <= cost.item():
        return leader, leader_cost
    rival = take_rows([points], row)
    if is_at_hand(cost):
        return rival, cost
    holds = leader_cost <= cost
    return leader.where(holds, rival), leader_cost.where(holds, cost)
