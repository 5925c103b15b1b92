"""Whole runs of patched EvoX against other libraries: the rows and their targets."""

from collections.abc import Iterator
from dataclasses import replace

from ..families.generations.case import Case
from .evosax_runs import evosax_peers
from .evox_runs import COMPILED, EAGER, PATCHED, UNPATCHED, compiling
from .libraries import MODE, PYGMO, PYMOO, PYMOORS
from .monitor import HISTORY_ROWS, MONITOR, MOOCORE
from .numpy_nsga2 import NUMPY
from .race import Field, Race, Task

# By population. The slowest peers set how long a run can be.
_GENERATIONS = {100: 100, 1000: 50, 2000: 20, 10_000: 5, 100_000: 5}
_MAX_COMPILED_OVER_EAGER = 1.1

_PEERS = {
    "NSGA2": (NUMPY, MODE, PYGMO, PYMOORS, PYMOO),
    "NSGA3": (PYGMO, PYMOORS, PYMOO),
    "RVEA": (PYMOORS, PYMOO),
}
# Targets, by population and variables.
_NSGA2_TARGETS = {(100, 12): 1, (100, 500): 1.5, (2000, 12): 2, (2000, 500): 2, (100_000, 12): 4}
_SPHERE_SIZES = ((100, 30), (1000, 100), (10_000, 1000))
_SPHERE_TARGETS = {"PSO": (2.5, 6, 5), "DE": (2.5, 6, 5), "JaDE": (1.5, 3, 3), "SHADE": (1.5, 3, 3)}


def _race(case: Case, *fields: Field) -> Race:
    # "run" keeps a filter for DE from choosing JaDE too.
    objectives = "" if case.objectives == 3 else f" m={case.objectives}"
    name = f"run {case.algorithm}{objectives} {case.population}x{case.dimensions}"
    return Race(name, Task(case, _GENERATIONS[case.population]), PATCHED, fields)


def _dtlz2_races() -> Iterator[Race]:
    for (population, variables), target in _NSGA2_TARGETS.items():
        yield _race(Case("NSGA2", population, variables=variables), Field(_PEERS["NSGA2"], target))
    yardstick = replace(NUMPY, is_yardstick=True)
    for name in ("NSGA3", "RVEA"):
        yield _race(Case(name, 100), Field(_PEERS[name], 1))
        yield _race(Case(name, 2000, variables=500), Field((yardstick, *_PEERS[name]), 1.5))


def _sphere_races() -> Iterator[Race]:
    for name, targets in _SPHERE_TARGETS.items():
        for (population, variables), target in zip(_SPHERE_SIZES, targets, strict=True):
            case = Case(name, population, variables=variables, on_sphere=True)
            yield _race(case, Field([UNPATCHED], target), Field(evosax_peers(name), 1))


def _selection_races() -> Iterator[Race]:
    """With few variables or many objectives, where selection is most of a generation."""
    yield _race(Case("NSGA2", 2000, 8), Field([NUMPY, PYMOO], None))
    for name in ("NSGA3", "RVEA"):
        for objectives in (3, 8):
            yield _race(Case(name, 2000, objectives), Field([PYMOO], 25))


def races() -> Iterator[Race]:
    yield from _dtlz2_races()
    yield from _selection_races()
    yield from _sphere_races()
    one_call = Task(Case("NSGA2", 2000), 1)
    yield Race(f"get_pf_fitness {HISTORY_ROWS}x3", one_call, MONITOR, [Field([MOOCORE], 1)])


def compiled_races() -> Iterator[Race]:
    fields = [Field([EAGER], 1 / _MAX_COMPILED_OVER_EAGER)]
    for race in (*_dtlz2_races(), *_sphere_races()):
        yield replace(race, ours=COMPILED, fields=fields, setting=compiling)
