"""One generation of EvoX's and EvoMO's algorithms under patch_evox, and the hypervolume."""

from collections.abc import Iterator
from importlib import import_module

import torch
from torch import Tensor

import evox_ops

from ...rows import Peer, Row, calling
from ...workloads import Workload
from .case import MULTI_OBJECTIVE, SINGLE_OBJECTIVE, Case
from .yardsticks import floor, pymoo

# The most floors that a generation may take, by algorithm and population.
FLOORS = {
    **{name: {100: 4, 2000: 3, 100_000: 6} for name in ("NSGA2", "NSGA3", "RVEA", "RVEAa")},
    "HypE": {100: 15, 2000: 10, 100_000: 12},
}
_PYMOO_TARGETS = {"NSGA2": None, "NSGA3": 25, "RVEA": 25}
_EVOMO_TARGETS = {"NSGA2": 40, "NSGA3": 25, "RVEA": 25, "LMOCSO": 25, "HypE": 50, "RVEAa": 100}


def _evox_peers(case: Case) -> Iterator[Peer]:
    name, population = case.algorithm, case.population
    if name in FLOORS:
        yield floor(case, FLOORS[name][population])
    if name in _PYMOO_TARGETS and population == 2000:
        yield pymoo(case, _PYMOO_TARGETS[name])
    # Unpatched, the other cases take ten seconds a generation, or more memory than there is.
    if case.objectives == 3 and population <= 2000:
        yield case.unpatched(25 if (name, population) == ("NSGA2", 2000) else 1)


def _hypervolume(front: Tensor) -> Tensor:
    torch.default_generator.manual_seed(0)
    volume: Tensor = import_module("evox.metrics").hv(front, torch.full((3,), 1.1))
    return volume


def headline_rows() -> Iterator[Row]:
    cases = [Case(name, n) for n in (100, 2000) for name in SINGLE_OBJECTIVE + MULTI_OBJECTIVE]
    cases += [
        Case(name, n, m) for n, m in ((2000, 8), (100_000, 3), (100_000, 8)) for name in FLOORS
    ]
    for case in cases:
        yield case.row(list(_evox_peers(case)))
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
