"""JADE (Zhang and Sanderson, 2009) and SHADE (Tanabe and Fukunaga, 2013), in EvoX's forms.

Each point draws its own weight and rate, which are the two rows of `settings`.
"""

from typing import Any

import torch
from torch import Tensor

from ..._ops.elementwise import clamp
from ..._ops.random import randint
from ..._ops.sort import lexsort
from ..._ops.variation import differential_trial
from ..branches import can_vary
from ..state import store
from .differential import Step, among_best, draw_others, meet

_SPREAD, _ELITE_SHARE = 0.1, 0.05


def jade_step(theirs: Step, self: Any) -> None:
    points, means = self.pop, torch.stack([self.F_u, self.CR_u])
    if not can_vary(points, means, self.lb, self.ub):
        return theirs(self)
    count, device = points.shape[0], points.device
    settings = _around(means)
    paired = randint(0, count, (2 * self.num_difference_vectors, count), device=device).unbind()
    has_won = _compete(self, settings, torch.arange(count, device=device), [*paired])
    # The Lehmer mean is 0 / 0 if only weights of 0 have won, as they can on a noisy problem.
    moved = torch.lerp(means, _means_of(settings, has_won).nan_to_num(0).to(means.dtype), self.c)
    weight, rate = moved.where(has_won.any(), means).unbind()
    store(self, F_u=weight.clone(), CR_u=rate)  # HPOProblemWrapper refuses shared memory.
    return None


def shade_step(theirs: Step, self: Any) -> None:
    points, costs, memory = self.pop, self.fit, self.Memory_FCR
    if not can_vary(points, costs, memory, self.lb, self.ub):
        return theirs(self)
    count, device = points.shape[0], points.device
    settings = _around(memory.index_select(1, lexsort([torch.rand(count, device=device)])))
    rows = torch.arange(count, device=device)
    paired = draw_others(rows, self.diff_padding_num, self.num_diff_vectors)[1]
    has_won = _compete(self, settings, rows, paired)
    new_costs = self.fit
    newest = _means_of(settings, (costs - new_costs).where(has_won, 0)).to(memory.dtype)
    # Without a success, or with an infinite gain, nothing is learnt.
    memory = memory.where(newest[0].isnan(), torch.cat([newest, memory[:, :-1]], 1))
    store(self, Memory_FCR=memory, best_index=new_costs.argmin())
    return None


def _around(means: Tensor) -> Tensor:
    return clamp(means.add(torch.randn_like(means), alpha=_SPREAD), 0, 1)


def _compete(algorithm: Any, settings: Tensor, rows: Tensor, paired: list[Tensor]) -> Tensor:
    """Each point steps towards one of the best, and along the differences of its pairs."""
    donors = torch.stack([rows, among_best(algorithm.fit, _ELITE_SHARE), rows, *paired], 1)
    weight, rate = settings.unsqueeze(2).unbind()
    trials = differential_trial(algorithm.pop, donors, weight, rate, algorithm.lb, algorithm.ub)
    return meet(algorithm, trials)


def _means_of(settings: Tensor, merit: Tensor) -> Tensor:
    """A column of the weights' Lehmer mean and the rates' mean, in which each counts by merit."""
    shares = torch.stack([settings[0] * merit, merit])
    return (shares * settings).sum(1, keepdim=True) / shares.sum(1, keepdim=True)
