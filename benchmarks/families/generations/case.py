"""An algorithm of EvoX or EvoMO on a problem, and one generation of it as a call to time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import torch

import evox_ops

from ...rows import Call, Inputs, Peer, Row

SINGLE_OBJECTIVE = ("PSO", "DE", "CSO")
MULTI_OBJECTIVE = ("NSGA2", "NSGA3", "RVEA", "RVEAa", "HypE", "MOEAD")
# A random population has more fronts than a run meets later, and the libraries' time grows with
# them. So a run starts with this many generations, or as many as begin within these seconds.
EARLIER_GENERATIONS, _EARLIER_SECONDS = 5, 5


@dataclass(frozen=True)
class Case:
    algorithm: str
    population: int
    objectives: int = 3
    library: str = "EvoX"
    constrained_problem: str | None = None  # One of EvoMO's, in place of DTLZ2.

    @property
    def dimensions(self) -> int:
        return self.objectives + 9

    def __str__(self) -> str:
        library = "" if self.library == "EvoX" else f"{self.library} "
        objectives = "" if self.objectives == 3 else f" m={self.objectives}"
        problem = f" {self.constrained_problem}" if self.constrained_problem else objectives
        # So that a filter for the population of 100 does not choose this one too.
        population = "10^5" if self.population == 100_000 else self.population
        return f"generation {library}{self.algorithm} population {population}{problem}"

    def row(self, peers: Sequence[Peer]) -> Row:
        return Row(str(self), self._evolve, self._bind_patched, peers, setting=evox_ops.patch_evox)

    def unpatched(self, target: float | None) -> Peer:
        name, requires = f"{self.library} unpatched", (self.library.lower(),)
        return Peer(name, self._bind_unpatched, target, same_result=False, requires=requires)

    def build(self) -> Any:
        """A new workflow. Some algorithms keep the selection that the library has at this time."""
        algorithm = getattr(import_module(f"{self.library.lower()}.algorithms"), self.algorithm)
        problems, workflows = (
            import_module("evox.problems.numerical"),
            import_module("evox.workflows"),
        )
        options = {
            "pop_size": self.population,
            "lb": torch.zeros(self.dimensions),
            "ub": torch.ones(self.dimensions),
        }
        if self.algorithm in SINGLE_OBJECTIVE:
            return workflows.StdWorkflow(algorithm(**options), problems.Ackley())
        algorithm = algorithm(n_objs=self.objectives, **options)
        if self.constrained_problem is None:
            problem = problems.DTLZ2(self.dimensions, self.objectives)
            return workflows.StdWorkflow(algorithm, problem)
        kind = getattr(import_module("evomo.problems.constrained"), self.constrained_problem)
        problem = kind(d=self.dimensions, m=self.objectives)
        return import_module("evomo.workflows").UnifiedWorkflow(algorithm, problem)

    def _evolve(self) -> Inputs:
        with evox_ops.patch_evox():
            workflow = self.build()
            workflow.init_step()
            deadline = time.perf_counter() + _EARLIER_SECONDS
            for _ in range(EARLIER_GENERATIONS):
                if time.perf_counter() < deadline:
                    workflow.step()
        return list(_state(workflow).values())

    def _bind_patched(self, state: Inputs) -> Call:
        with evox_ops.patch_evox():
            workflow = self.build()
        return _step_from(workflow, state)

    def _bind_unpatched(self, state: Inputs) -> Call:
        return _step_from(self.build(), state)


def _state(workflow: Any) -> dict[str, torch.Tensor]:
    return {name: x for name, x in workflow.algorithm._buffers.items() if x is not None}


def _step_from(workflow: Any, state: Inputs) -> Call:
    """Each call starts from `state`, so that the faster side does not run ahead to easier work."""
    with evox_ops.patch_evox():
        workflow.init_step()  # It may add to the state.
    start = dict(zip(_state(workflow), state, strict=True))

    def step() -> None:
        workflow.algorithm._buffers.update({name: x.clone() for name, x in start.items()})
        workflow.step()

    return step
