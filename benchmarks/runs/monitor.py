"""The front of a run's whole history, from EvoX's monitor and from moocore."""

from functools import cache
from importlib import import_module
from typing import Any

import torch

import evox_ops

from .evox_runs import begin
from .race import Clock, Entrant, Task

HISTORY_ROWS = 200_000


@cache
def _monitor_after_run(task: Task) -> Any:
    monitor = import_module("evox.workflows").EvalMonitor(multi_obj=True)
    workflow = begin(task, 0, monitor)
    for _ in range(HISTORY_ROWS // task.case.population - 1):
        workflow.step()
    return monitor


def _ask_monitor(task: Task, _seed: int, clock: Clock) -> Any:
    monitor = _monitor_after_run(task)
    clock.start()
    front = monitor.get_pf_fitness()
    clock.stop()
    return front


def _ask_moocore(task: Task, _seed: int, clock: Clock) -> Any:
    """It is spared joining the history, and converting it to float64."""
    moocore = import_module("moocore")
    history = torch.cat(_monitor_after_run(task).fitness_history).double().numpy()
    clock.start()
    front = moocore.filter_dominated(history)
    clock.stop()
    return front


# Either may be the first to need the run, which must be patched.
MONITOR = Entrant("EvoX patched", _ask_monitor, ("evox",), evox_ops.patch_evox)
MOOCORE = Entrant("moocore", _ask_moocore, ("moocore",), evox_ops.patch_evox)
