"""Differential evolution (Storn and Price, 1997), and the functions that its variants share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._ops.elementwise import clamp, switch
from ..._ops.random import randint
from ..._ops.sort import lexsort
from ..._ops.variation import differential_trial
from ..branches import can_vary, is_at_hand
from ..breeding import as_probability
from ..checks import check_matrix
from ..fused import keep_better, take_rows
from ..state import load, store

Step = Callable[[Any], None]


def step(theirs: Step, self: Any) -> None:
    """One generation of `evox.algorithms.DE`."""
    if not _evolve(self):
        theirs(self)


def step_with_opposites(theirs: Step, self: Any) -> None:
    """ODE (Rahnamayan, Tizhoosh and Salama, 2008), where each point then meets its mirror image."""
    if _evolve(self):
        meet(self, self.lb + self.ub - self.pop)
    else:
        theirs(self)


def _evolve(self: Any) -> bool:
    """False if that is left to EvoX."""
    points, weight, rate = load(self, "pop", "differential_weight", "cross_probability")
    lb, ub = self.lb, self.ub
    if not can_vary(points, weight, rate, lb, ub):
        return False
    count = points.shape[0]
    donors = randint(0, count, (count, 1 + 2 * self.num_difference_vectors), device=points.device)
    if self.best_vector:
        donors = torch.cat([self.fit.argmin().expand(count, 1), donors[:, 1:]], 1)
    meet(self, differential_trial(points, donors, weight, as_probability(rate), lb, ub))
    return True


def meet(algorithm: Any, trials: Tensor) -> Tensor:
    """Evaluates the trials, and returns a mask of those that have replaced their points."""
    trial_costs = algorithm.evaluate(trials)
    points, costs = load(algorithm, "pop", "fit")
    points, costs, has_won = keep_better(points, costs, trials, trial_costs)
    store(algorithm, pop=points, fit=costs)
    return has_won


def among_best(costs: Tensor, share: float) -> Tensor:
    """For each point, the row of a random one in the best `share` of them."""
    count = costs.shape[0]
    places = randint(0, max(int(count * share), 1), (count,), device=costs.device)
    return take_rows([lexsort([costs])], places)


def select_rand_pbest(percent: float, population: Tensor, fitness: Tensor) -> Tensor:
    return take_rows([population], among_best(fitness, percent))


def draw_others(own_rows: Tensor, limit: int, pair_count: Tensor) -> tuple[Tensor, list[Tensor]]:
    """For each point, a random row and then its pairs of them, of `limit` rows at most in all.

    As in EvoX, the last row stands in for a point's own. A point with fewer pairs than others gets
    pairs of equal rows, which cancel.
    """
    count, most = own_rows.shape[0], (limit - 1) // 2
    is_shared = is_at_hand(pair_count) and pair_count.numel() == 1
    if is_at_hand(pair_count):
        most = min(most, int(pair_count if is_shared else pair_count.max()))
    rows = randint(0, count, (1 + 2 * most, count), device=own_rows.device)
    first, *paired = rows.masked_fill(rows == own_rows, count - 1).unbind()
    return first, paired if is_shared else [x * (i // 2 < pair_count) for i, x in enumerate(paired)]


def differential_sum(
    diff_padding_num: int, num_diff_vectors: Tensor, index: Tensor, population: Tensor
) -> tuple[Tensor, Tensor]:
    """Each point's sum of differences of random points, and the row of one more."""
    first, paired = draw_others(index, diff_padding_num, num_diff_vectors)
    differences = [
        take_rows([population], plus) - take_rows([population], minus)
        for plus, minus in zip(paired[::2], paired[1::2], strict=True)
    ] or [torch.zeros_like(population)]
    return sum(differences[1:], differences[0]), first


def binary_crossover(
    theirs: Callable[..., Tensor],
    mutation_vector: Tensor,
    current_vector: Tensor,
    CR: Tensor,
) -> Tensor:
    """Trials in a population that has each mutant below it, as a donor with no differences."""
    check_matrix("DE_binary_crossover", "mutation_vector", mutation_vector)
    is_ours = can_vary(mutation_vector, current_vector, CR) and CR.dim() < 2
    if not is_ours or current_vector.shape != mutation_vector.shape:
        return theirs(mutation_vector, current_vector, CR)
    count = mutation_vector.shape[0]
    donors = torch.arange(count, 2 * count, device=mutation_vector.device).repeat(2)[:, None]
    rate = as_probability(CR.expand(count).repeat(2)[:, None])
    stack = torch.cat([current_vector, mutation_vector])
    return differential_trial(stack, donors, 0, rate, -torch.inf, torch.inf)[:count]


def exponential_crossover(
    mutation_vector: Tensor,
    current_vector: Tensor,
    CR: Tensor,
) -> Tensor:
    """Each row takes one cyclic run of the mutant's genes, whose length has EvoX's distribution."""
    check_matrix("DE_exponential_crossover", "mutation_vector", mutation_vector)
    (count, width), device = mutation_vector.shape, mutation_vector.device
    draws = (1 - torch.rand(count, device=device)).log() / -CR.log1p()
    length = clamp(draws.nan_to_num(0), 1, width).long().unsqueeze(1) - 1
    start, columns = (
        randint(0, width, (count, 1), device=device),
        torch.arange(width, device=device),
    )
    end = start + length
    is_taken = (columns >= start) ^ (columns >= end % width) ^ (end >= width)
    return switch(is_taken, [current_vector, mutation_vector])
