"""One generation of EvoX's algorithms, with and without patch_evox."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import torch

import evox_ops

from ..rows import Call, Inputs, Peer, Row
from ..workloads import Workload

_SINGLE_OBJECTIVE = ("PSO", "DE", "CSO")
_MULTI_OBJECTIVE = ("NSGA2", "NSGA3", "RVEA", "RVEAa", "HypE", "MOEAD")
_DIMENSIONS, _OBJECTIVES = 12, 3
# A random population has more fronts than a run meets later, and EvoX's time grows with them.
_EARLIER_GENERATIONS = 5


def _make_workflow(name: str, population: int) -> Any:
    evox, problems = import_module("evox"), import_module("evox.problems.numerical")
    build = getattr(evox.algorithms, name)
    bounds = torch.zeros(_DIMENSIONS), torch.ones(_DIMENSIONS)
    if name in _SINGLE_OBJECTIVE:
        algorithm, problem = build(population, *bounds), problems.Ackley()
    else:
        algorithm = build(population, _OBJECTIVES, *bounds)
        problem = problems.DTLZ2(_DIMENSIONS, _OBJECTIVES)
    return evox.workflows.StdWorkflow(algorithm, problem)


def _evolve_state(name: str, population: int) -> Inputs:
    with evox_ops.patch_evox():
        workflow = _make_workflow(name, population)
        workflow.init_step()
        for _ in range(_EARLIER_GENERATIONS):
            workflow.step()
    return list(workflow.algorithm._buffers.values())


def _bind(name: str, population: int, state: Inputs) -> Call:
    """Each call starts from `state`, so that the faster side does not run ahead to easier work."""
    workflow = _make_workflow(name, population)
    buffers = workflow.algorithm._buffers
    start = dict(zip(buffers, state, strict=True))

    def step() -> None:
        buffers.update({key: tensor.clone() for key, tensor in start.items()})
        workflow.step()

    return step


def headline_rows() -> Iterator[Row]:
    for population in (100, 2000):
        for name in _SINGLE_OBJECTIVE + _MULTI_OBJECTIVE:
            bind = partial(_bind, name, population)
            target = 25 if (name, population) == ("NSGA2", 2000) else 1
            yield Row(
                f"generation {name} population {population}",
                partial(_evolve_state, name, population),
                bind,
                [Peer("EvoX unpatched", bind, target, same_result=False, requires=("evox",))],
                setting=evox_ops.patch_evox,
            )


def workloads() -> Iterator[Workload]:
    yield from ()
