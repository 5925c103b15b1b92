"""An algorithm of EvoX or EvoMO on a problem, and one generation of it as a call to time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import torch

import evox_ops

from ...rows import Call, Inputs, Peer, Row

SINGLE_OBJECTIVE = (
    *("PSO", "CLPSO", "CSO", "DMSPSOEL", "FSPSO", "SLPSOGS", "SLPSOUS"),
    *("DE", "ODE", "JaDE", "SHADE", "SaDE", "CoDE"),
)
MULTI_OBJECTIVE = ("NSGA2", "NSGA3", "RVEA", "RVEAa", "HypE", "MOEAD")
# A random population has more fronts than a run meets later, and the libraries' time grows with
# them. So a run starts with this many generations, or as many as begin within these seconds.
EARLIER_GENERATIONS, _EARLIER_SECONDS = 5, 5
_SUB_SWARM_SIZE = 10


@dataclass(frozen=True)
class Case:
    algorithm: str
    population: int
    objectives: int = 3
    library: str = "EvoX"
    constrained_problem: str | None = None  # One of EvoMO's, in place of DTLZ2.
    variables: int | None = None  # By default, the usual number for DTLZ2.
    on_sphere: bool = False  # In place of Ackley.

    @property
    def dimensions(self) -> int:
        return self.variables or self.objectives + 9

    @property
    def bounds(self) -> tuple[float, float]:
        return (-10.0, 10.0) if self.on_sphere else (0.0, 1.0)

    def __str__(self) -> str:
        library = "" if self.library == "EvoX" else f"{self.library} "
        objectives = "" if self.objectives == 3 else f" m={self.objectives}"
        problem = f" {self.constrained_problem}" if self.constrained_problem else objectives
        width = f" x {self.variables}" if self.variables else ""
        return f"generation {library}{self.algorithm} population {self.population}{width}{problem}"

    def row(self, peers: Sequence[Peer]) -> Row:
        return Row(str(self), self._evolve, self._bind_patched, peers, setting=evox_ops.patch_evox)

    def unpatched(self, target: float | None) -> Peer:
        name, requires = f"{self.library} unpatched", (self.library.lower(),)
        return Peer(name, self._bind_unpatched, target, same_result=False, requires=requires)

    def build(self, monitor: Any = None, **options: Any) -> Any:
        """A new workflow. Some algorithms keep the selection that the library has at this time."""
        algorithm = getattr(import_module(f"{self.library.lower()}.algorithms"), self.algorithm)
        problems, workflows = (
            import_module("evox.problems.numerical"),
            import_module("evox.workflows"),
        )
        lb, ub = (torch.full((self.dimensions,), bound) for bound in self.bounds)
        options |= {"lb": lb, "ub": ub, **self._size_options()}
        if self.algorithm in SINGLE_OBJECTIVE:
            problem = problems.Sphere() if self.on_sphere else problems.Ackley()
            return workflows.StdWorkflow(algorithm(**options), problem, monitor)
        algorithm = algorithm(n_objs=self.objectives, **options)
        if self.constrained_problem is None:
            problem = problems.DTLZ2(self.dimensions, self.objectives)
            return workflows.StdWorkflow(algorithm, problem, monitor)
        kind = getattr(import_module("evomo.problems.constrained"), self.constrained_problem)
        problem = kind(d=self.dimensions, m=self.objectives)
        return import_module("evomo.workflows").UnifiedWorkflow(algorithm, problem, monitor)

    def _size_options(self) -> dict[str, int]:
        if self.algorithm != "DMSPSOEL":
            return {"pop_size": self.population}
        # It has no `pop_size`. The following swarm takes what the dynamic ones leave.
        count = max(1, self.population // _SUB_SWARM_SIZE - 1)
        return {
            "dynamic_sub_swarm_size": _SUB_SWARM_SIZE,
            "dynamic_sub_swarms_num": count,
            "following_sub_swarm_size": self.population - count * _SUB_SWARM_SIZE,
        }

    def _evolve(self) -> Inputs:
        with evox_ops.patch_evox():
            workflow = self.build()
            workflow.init_step()
            deadline = time.perf_counter() + _EARLIER_SECONDS
            for _ in range(EARLIER_GENERATIONS):
                if time.perf_counter() < deadline:
                    workflow.step()
        return list(state_of(workflow).values())

    def _bind_patched(self, state: Inputs) -> Call:
        with evox_ops.patch_evox():
            workflow = self.build()
        return _step_from(workflow, state)

    def _bind_unpatched(self, state: Inputs) -> Call:
        return _step_from(self.build(), state)


def state_of(workflow: Any) -> dict[str, torch.Tensor]:
    return {name: x for name, x in workflow.algorithm._buffers.items() if x is not None}


def _step_from(workflow: Any, state: Inputs) -> Call:
    """Each call starts from `state`, so that the faster side does not run ahead to easier work."""
    with evox_ops.patch_evox():
        workflow.init_step()  # It may add to the state.
    start = dict(zip(state_of(workflow), state, strict=True))

    def step() -> None:
        workflow.algorithm._buffers.update({name: x.clone() for name, x in start.items()})
        workflow.step()

    return step
