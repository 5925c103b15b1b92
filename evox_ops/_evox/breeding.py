"""EvoX's crossover, mutation and tournament functions, which EvoMO uses too."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._ops import variation
from .._ops.elementwise import clamp
from .branches import can_vary, is_replaced
from .fused import fair_tournament, take_rows

_Theirs = Callable[..., Tensor]


def as_probability(value: Tensor | float) -> Tensor | float:
    """EvoX only compares with it, so a search over hyperparameters may stray beyond [0, 1]."""
    return clamp(value, 0, 1) if isinstance(value, Tensor) else min(max(value, 0), 1)


def simulated_binary(theirs: _Theirs, x: Tensor, pro_c: float = 1.0, dis_c: float = 20.0) -> Tensor:
    if x.dim() != 2 or not can_vary(x, pro_c, dis_c) or _is_per_pair(pro_c) or _is_per_pair(dis_c):
        return theirs(x, pro_c, dis_c)
    return variation.simulated_binary(x, as_probability(pro_c), dis_c)


def simulated_binary_half(
    theirs: _Theirs, x: Tensor, pro_c: float = 1.0, dis_c: float = 20.0
) -> Tensor:
    """The first child of each pair."""
    return simulated_binary(theirs, x, pro_c, dis_c)[: x.shape[0] // 2]


def _is_per_pair(value: object) -> bool:
    """EvoX broadcasts it to the pairs, and we to the parents."""
    return isinstance(value, Tensor) and value.dim() == 2


def polynomial_mutation(
    theirs: _Theirs, x: Tensor, lb: Tensor, ub: Tensor, pro_m: float = 1, dis_m: float = 20
) -> Tensor:
    if x.dim() == 2 and can_vary(x, lb, ub, pro_m, dis_m):
        pro_m = clamp(pro_m, 0, None) if isinstance(pro_m, Tensor) else max(pro_m, 0)
        return variation.polynomial_mutation(x, lb, ub, pro_m, dis_m)
    return clamp(theirs(x, lb, ub, pro_m, dis_m), lb, ub)


def tournament_selection(n_round: int, fitness: Tensor, tournament_size: int = 2) -> Tensor:
    return tournament_selection_multifit(n_round, [fitness], tournament_size)


def tournament_selection_multifit(
    n_round: int, fitnesses: list[Tensor], tournament_size: int = 2
) -> Tensor:
    # Ours would take a column of costs for a batch of one-row tournaments.
    if fitnesses[0].dim() != 1:
        raise ValueError(f"fitness has shape {list(fitnesses[0].shape)}, expected [n]")
    return fair_tournament([key.detach() for key in fitnesses], n_round, tournament_size)


def parents_by_tournament(algorithm: Any, points: Tensor, keys: list[Tensor]) -> Tensor:
    """A selection that the user gave may return any kind of index."""
    pool = algorithm.selection(algorithm.pop_size, keys)
    if isinstance(pool, Tensor) and pool.dtype == torch.int64 and pool.dim() == 1:
        return take_rows([points], pool)
    return points[pool]


def mutated(algorithm: Any, crossed: Tensor) -> Tensor:
    """A mutation that the user gave may leave the bounds."""
    mutate, lb, ub = algorithm.mutation, algorithm.lb, algorithm.ub
    crossed = mutate(crossed, lb, ub)
    return crossed if is_replaced(mutate, "polynomial_mutation") else clamp(crossed, lb, ub)
