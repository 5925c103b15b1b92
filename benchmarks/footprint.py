"""The time and memory of one large ranking: `python -m benchmarks.footprint`.

It has a process to itself, because memory that other rows had freed would hide its own.
"""

import resource
import sys
import time

import torch

import evox_ops

_POINTS, _OBJECTIVES = 100_000, 3
_MAX_SECONDS, _MAX_MEGABYTES = 1, 100


def _peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main() -> None:
    torch.set_num_threads(1)
    x = torch.randn(_POINTS, _OBJECTIVES)
    before, start = _peak_megabytes(), time.perf_counter()
    evox_ops.non_dominate_rank(x)
    seconds, megabytes = time.perf_counter() - start, _peak_megabytes() - before
    print(f"non_dominate_rank {_POINTS}x{_OBJECTIVES}, first call, one thread")
    print(f"  time         {seconds:.3f} s (target: under {_MAX_SECONDS} s)")
    print(f"  peak memory  +{megabytes:.1f} MB (target: under {_MAX_MEGABYTES} MB)")


if __name__ == "__main__":
    main()
