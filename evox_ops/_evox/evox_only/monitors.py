"""What EvoX's monitors report of a run."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..costs import nan_as_worst
from ..ranking import is_on_front
from ..unique import first_occurrences


def get_pf_fitness(self: Any, deduplicate: bool = True) -> Tensor:
    """The Pareto front of all that `EvalMonitor` has seen, in the problem's own signs."""
    return _front("get_pf_fitness", self, deduplicate)[1]


def get_pf(self: Any, deduplicate: bool = True) -> tuple[Tensor, Tensor]:
    """The solution of each row of `get_pf_fitness`, and those rows."""
    rows, front = _front("get_pf", self, deduplicate)
    solutions = _joined("get_pf", "full_sol_history", self.get_solution_history())
    return solutions[rows], front


def _front(function: str, monitor: Any, deduplicate: bool) -> tuple[Tensor, Tensor]:
    """Where the front's rows are in the history, and their costs."""
    if not monitor.multi_obj:
        raise ValueError(
            f"evox_ops.{function}: the monitor's multi_obj is False, expected several objectives"
        )
    costs = _joined(function, "full_fit_history", monitor.fitness_history)
    if costs.dim() != 2:
        raise ValueError(
            f"evox_ops.{function}: the history has shape {list(costs.shape)}, "
            "expected [evaluations, objectives]"
        )
    rows = is_on_front(costs).nonzero()[:, 0]
    if deduplicate:
        rows = rows[first_occurrences(costs[rows])]
    return rows, costs[rows] * monitor.opt_direction.to(costs.device)


def _joined(function: str, option: str, history: list[Tensor]) -> Tensor:
    if not history:
        raise ValueError(
            f"evox_ops.{function}: the history is empty, expected a run with {option}=True"
        )
    return torch.cat(history)


def keep_best_number(theirs: Callable[..., None], self: Any, fitness: Tensor) -> None:
    """`HPOFitnessMonitor.pre_tell`, whose best would be NaN for good after one."""
    best = self.best_fitness
    theirs(self, nan_as_worst(fitness) if fitness.dim() == 1 else fitness)
    self.best_fitness = torch.fmin(self.best_fitness, best)
