"""Tournaments, crossover, mutation, differential trials and swarm steps.

Torch's way is each formula in plain tensor operators, with all its random numbers drawn at once.
"""

from collections.abc import Iterator
from importlib import import_module

import torch
from torch import Tensor

import evox_ops

from ..rows import Function, Inputs, Peer, Row, calling
from ..samples import Sampler
from ..workloads import FLOATS, Workload

_SHAPE = (2000, 500)
_DEGREE = 21  # One more than the default distribution index.


def _tournament(key: Tensor) -> Tensor:
    first, second = torch.randint(len(key), (2, len(key)), device=key.device)
    return torch.where(key[first] <= key[second], first, second)


def _crossover(x: Tensor) -> Tensor:
    first, second = x.chunk(2)
    crosses, swaps, contracts, u = torch.rand(4, *first.shape, dtype=x.dtype, device=x.device)
    spread = (1 - u).pow(1 / _DEGREE)
    spread = spread.where(contracts < 0.5, 1 / spread).copysign(swaps - 0.5)
    step = ((spread - 1) * (first - second) / 2).where(crosses < 0.5, 0)
    return torch.cat([first + step, second - step])


def _mutation(x: Tensor, lb: Tensor, ub: Tensor) -> Tensor:
    lot, side, u = torch.rand(3, *x.shape, dtype=x.dtype, device=x.device)
    x, falls = x.clamp(lb, ub), side < 0.5
    behind = torch.where(falls, ub - x, x - lb) / (ub - lb)
    step = (1 - (u + (1 - u) * behind.pow(_DEGREE)).pow(1 / _DEGREE)) * (ub - lb)
    return torch.where(lot < 1 / x.shape[-1], x + step.where(~falls, -step), x)


def _trial(x: Tensor, donors: Tensor, lb: Tensor, ub: Tensor) -> Tensor:
    base, plus, minus = (x.index_select(0, rows) for rows in donors.unbind(1))
    forced = torch.randint(x.shape[1], (len(x), 1), device=x.device)
    is_taken = (torch.rand_like(x) < 0.9) | (torch.arange(x.shape[1], device=x.device) == forced)
    return (base + 0.5 * (plus - minus)).where(is_taken, x).clamp(lb, ub)


def _swarm(x: Tensor, velocity: Tensor, best: Tensor, lb: Tensor, ub: Tensor) -> Tensor:
    own, social = torch.rand(2, *x.shape, dtype=x.dtype, device=x.device)
    pull = 2.5 * own * (best - x) + 0.8 * social * (best[0] - x)
    return torch.clamp(x + 0.6 * velocity + pull, lb, ub)


def _bounds(sampler: Sampler) -> Inputs:
    ub = torch.full(sampler.shape[-1:], 2, dtype=sampler.dtype)
    return [-ub, ub]


def _with_donors(sampler: Sampler) -> Inputs:
    rows = sampler.shape[0]
    return [sampler.values(), torch.randint(rows, (rows, 3)), *_bounds(sampler)]


def _workload(name: str, draw: Function, ours: Function, torch_way: Function) -> Workload:
    options = {"same_result": False, "differentiable": False}
    return Workload(
        name,
        _SHAPE,
        draw,
        ours,
        "plain torch",
        torch_way,
        dtypes=FLOATS,
        image_shape=None,
        **options,
    )


TOURNAMENT = _workload(
    "tournament",
    lambda sampler: [sampler.values().flatten()],
    lambda key: evox_ops.tournament([key], key.shape[0]),
    _tournament,
)
CROSSOVER = _workload(
    "simulated_binary", lambda sampler: [sampler.values()], evox_ops.simulated_binary, _crossover
)
MUTATION = _workload(
    "polynomial_mutation",
    lambda sampler: [sampler.values(), *_bounds(sampler)],
    evox_ops.polynomial_mutation,
    _mutation,
)
TRIAL = _workload(
    "differential_trial",
    _with_donors,
    lambda x, donors, lb, ub: evox_ops.differential_trial(x, donors, 0.5, 0.9, lb, ub),
    _trial,
)
SWARM = _workload(
    "swarm_step",
    lambda sampler: [*(sampler.values() for _ in range(3)), *_bounds(sampler)],
    lambda x, v, best, lb, ub: evox_ops.swarm_step(x, v, best, best[0], 0.6, 2.5, 0.8, lb, ub).x,
    _swarm,
)

_EVOX_WAYS: dict[str, Function] = {
    "tournament": lambda operators, key: operators.selection.tournament_selection(len(key), key),
    "simulated_binary": lambda operators, x: operators.crossover.simulated_binary(x),
    "polynomial_mutation": lambda operators, *given: operators.mutation.polynomial_mutation(*given),
}


def evox_peers(workload: Workload, target: float) -> list[Peer]:
    """None for the two that EvoX has only inside its algorithms."""
    if (function := _EVOX_WAYS.get(workload.name)) is None:
        return []
    bind = calling(lambda *inputs: function(import_module("evox.operators"), *inputs))
    return [Peer("EvoX", bind, target, same_result=False, requires=("evox",))]


def headline_rows() -> Iterator[Row]:
    for workload in workloads():
        for shape in ((100, 12), _SHAPE, (100_000, 12)):
            sampler = Sampler(shape[:1] if workload is TOURNAMENT else shape)
            peers = [workload.torch_peer(1), *evox_peers(workload, 1)]
            yield workload.row(f"{workload.name} {sampler.shape_name}", sampler, peers)


def workloads() -> Iterator[Workload]:
    yield from (TOURNAMENT, CROSSOVER, MUTATION, TRIAL, SWARM)
