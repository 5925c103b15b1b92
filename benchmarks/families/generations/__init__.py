"""One generation of EvoX's and EvoMO's algorithms under patch_evox, and the hypervolume."""

from collections.abc import Iterator
from importlib import import_module

import torch
from torch import Tensor

import evox_ops

from ...rows import Peer, Row, calling
from ...workloads import Workload
from .case import MULTI_OBJECTIVE, Case

_EVOMO_TARGETS = {"NSGA2": 40, "NSGA3": 25, "RVEA": 25, "LMOCSO": 25, "HypE": 50, "RVEAa": 100}


def _hypervolume(front: Tensor) -> Tensor:
    torch.default_generator.manual_seed(0)
    volume: Tensor = import_module("evox.metrics").hv(front, torch.full((3,), 1.1))
    return volume


def headline_rows() -> Iterator[Row]:
    # Unpatched, a larger case takes ten seconds a generation, or more memory than there is.
    for population in (100, 2000):
        for name in ("PSO", "DE", "CSO", *MULTI_OBJECTIVE):
            case = Case(name, population)
            yield case.row([case.unpatched(25 if (name, population) == ("NSGA2", 2000) else 1)])
    for name, target in _EVOMO_TARGETS.items():
        case = Case(name, 1000, library="EvoMO")
        yield case.row([case.unpatched(target)])
    case = Case("NSGA2", 2000, 2, library="EvoMO", constrained_problem="MW1")
    yield case.row([case.unpatched(500)])
    yield Row(
        "metric hv 2000x3",
        lambda: [torch.nn.functional.normalize(torch.rand(2000, 3))],
        calling(_hypervolume),
        [Peer("EvoX unpatched", calling(_hypervolume), 100, requires=("evox",))],
        exact=False,
        setting=evox_ops.patch_evox,
    )


def workloads() -> Iterator[Workload]:
    yield from ()
