"""Runs of EvoX's `StdWorkflow`: patched, unpatched and compiled."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import torch

import evox_ops

from ..families.generations.case import state_of
from ..rows import Call
from .race import Clock, Entrant, Task


def begin(task: Task, seed: int, monitor: Any = None) -> Any:
    """A workflow that has evaluated its first population."""
    torch.manual_seed(seed)
    schedule = {"max_gen": task.generations} if task.case.algorithm == "RVEA" else {}
    workflow = task.case.build(monitor, **schedule)
    workflow.init_step()
    return workflow


def _run(task: Task, seed: int, clock: Clock) -> Any:
    workflow = begin(task, seed)
    # The workflow's own calls around the problem are not taken off.
    workflow.problem.evaluate = clock.watching(workflow.problem.evaluate)
    clock.repeat(workflow.step, task.generations)
    return _final_costs(workflow)


def _final_costs(workflow: Any) -> Any:
    # A swarm's `fit` is only where it is now.
    algorithm = workflow.algorithm
    if hasattr(algorithm, "local_best_fit"):
        return torch.minimum(algorithm.fit, algorithm.local_best_fit)
    return algorithm.fit


@cache
def _compile(task: Task) -> tuple[Any, Call]:
    workflow = begin(task, 0)
    step = import_module("evox.core").compile(workflow.step)
    for _ in range(3):  # A step's outputs may differ in layout from the first state.
        step()
    return workflow, step


def _run_compiled(task: Task, seed: int, clock: Clock) -> Any:
    # A new workflow would be compiled anew, so the compiled one takes over its state.
    workflow, step = _compile(task)
    workflow.algorithm._buffers.update(state_of(begin(task, seed)))
    clock.repeat(step, task.generations)
    return _final_costs(workflow)


@contextmanager
def compiling() -> Iterator[None]:
    """The setting of COMPILED and EAGER. Past its limit of graphs, Dynamo would run eagerly."""
    torch.compiler.reset()
    try:
        with evox_ops.patch_evox():
            yield
    finally:
        _compile.cache_clear()


PATCHED = Entrant("EvoX patched", _run, ("evox",), evox_ops.patch_evox)
UNPATCHED = Entrant("EvoX unpatched", _run, ("evox",))
COMPILED = Entrant("patched, compiled", _run_compiled, ("evox",))
EAGER = Entrant("patched, eager", _run, ("evox",))
