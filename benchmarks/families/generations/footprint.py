"""The memory of generations of 100,000: `python -m benchmarks.families.generations.footprint`.

Each case has a process to itself, because memory that another had freed would hide its own.
It needs Linux.
"""

import argparse
import ctypes
import multiprocessing
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

import evox_ops

from .case import EARLIER_GENERATIONS, Case

# With few variables, selection takes the memory. With many, copies of the population do.
_NARROW, _MAX_MEGABYTES = ("NSGA2", "NSGA3", "RVEA", "RVEAa", "HypE"), 200
_WIDE, _MAX_POPULATIONS = ("NSGA2", "NSGA3", "RVEA", "PSO", "DE"), 3


def _megabytes(field: str) -> float:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) * 1024 / 1e6


def _added_megabytes(case: Case) -> float:
    workflow = case.build()
    workflow.init_step()
    for _ in range(EARLIER_GENERATIONS):
        workflow.step()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _megabytes("VmRSS")
    workflow.step()
    return _megabytes("VmHWM") - before


def _measure_apart(cases: Sequence[Case]) -> Iterator[tuple[Case, float]]:
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        yield from zip(cases, pool.imap(_added_megabytes, cases), strict=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="The peak memory that a generation adds.")
    add = parser.add_argument
    add("--population", type=int, default=100_000, help="(default: 100000)")
    add("--variables", type=int, default=500, help="of the wide cases (default: 500)")
    options = parser.parse_args()
    if options.population < 20 or options.variables < 3:
        parser.error("--population must be at least 20, and --variables at least 3")
    torch.set_num_threads(1)
    evox_ops.patch_evox()

    print(f"Peak memory that a generation adds (target: under {_MAX_MEGABYTES} MB)")
    narrow = [Case(name, options.population, m) for m in (3, 8) for name in _NARROW]
    for case, megabytes in _measure_apart(narrow):
        print(f"  {case!s:42} {megabytes:4.0f} MB", flush=True)

    size = options.population * options.variables * torch.float32.itemsize / 1e6
    print(f"The same over the population's {size:.3g} MB (target: within {_MAX_POPULATIONS}x)")
    wide = [Case(name, options.population, variables=options.variables) for name in _WIDE]
    for case, megabytes in _measure_apart(wide):
        print(f"  {case!s:42} {megabytes:4.0f} MB {megabytes / size:5.2f}x", flush=True)


if __name__ == "__main__":
    main()
