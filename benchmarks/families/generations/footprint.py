"""The memory of generations of 100,000: `python -m benchmarks.families.generations.footprint`.

Each case has a process to itself, because memory that another had freed would hide its own.
It needs Linux.
"""

import ctypes
import multiprocessing
import re
from pathlib import Path

import torch

import evox_ops

from . import FLOORS
from .case import EARLIER_GENERATIONS, Case

_POPULATION, _MAX_MEGABYTES = 100_000, 200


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


def main() -> None:
    torch.set_num_threads(1)
    evox_ops.patch_evox()
    cases = [Case(name, _POPULATION, objectives) for objectives in (3, 8) for name in FLOORS]
    print(f"Peak memory that a generation adds (target: under {_MAX_MEGABYTES} MB)")
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for case, megabytes in zip(cases, pool.imap(_added_megabytes, cases), strict=True):
            print(f"  {case!s:42} {megabytes:4.0f} MB", flush=True)


if __name__ == "__main__":
    main()
