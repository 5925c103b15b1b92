"""The time of a call, with the contenders taking turns."""

import gc
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import torch

from .rows import Call, Setting

_TURN_SECONDS = 0.01  # Long enough to warm the cache again after another contender's turn.
_BATCH_SECONDS = 1e-4  # Long enough to hide the cost of reading the clock.
# A turn's first call pays for the page faults that the last contender left. Only one this long
# is not repeated.
_LONG_CALL_SECONDS = 0.1
# Memory that a virtual machine touches for the first time can slow a call by tenths of a second.
_NOISE_FREE_SECONDS = 1
_MIN_ROUNDS = 3

# Returns the seconds per call over a number of back-to-back calls.
Stopwatch = Callable[[Call, int], float]


def _host_stopwatch(call: Call, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def _cuda_stopwatch(call: Call, count: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # An untimed call keeps the device busy while the host launches the first timed one.
    call()
    start.record()
    for _ in range(count):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / count


STOPWATCHES: dict[str, Stopwatch] = {"cpu": _host_stopwatch, "cuda": _cuda_stopwatch}


@dataclass(frozen=True)
class Contender:
    call: Call
    threads: int
    setting: Setting = nullcontext

    @contextmanager
    def turn(self) -> Iterator[None]:
        if torch.get_num_threads() != self.threads:
            torch.set_num_threads(self.threads)
        with self.setting():
            yield


def seconds_per_call(contenders: Sequence[Contender], device: str, budget: float) -> list[float]:
    """Each contender's time per call, after about `budget` seconds in all.

    That is the best of each turn, and the median of the turns. They alternate, so a long spell of
    the machine falls on every contender alike, and the median ignores a short one, slow or fast.
    """
    stopwatch = STOPWATCHES[device]
    gc.disable()
    try:
        turns = [[_take_turn(contender, stopwatch)] for contender in contenders]
        longest = max(budget, _NOISE_FREE_SECONDS)
        repeated = [index for index, (seconds,) in enumerate(turns) if seconds < longest]
        deadline = time.perf_counter() + budget
        rounds = 1
        while repeated and (rounds < _MIN_ROUNDS or time.perf_counter() < deadline):
            random.shuffle(repeated)  # Each leaves the cache in a state that the next one feels.
            for index in repeated:
                turns[index].append(_take_turn(contenders[index], stopwatch))
            rounds += 1
        return [statistics.median(seconds) for seconds in turns]
    finally:
        gc.enable()


def _take_turn(contender: Contender, stopwatch: Stopwatch) -> float:
    with contender.turn():
        best = stopwatch(contender.call, 1)
        end = time.perf_counter() + _TURN_SECONDS
        while best < _LONG_CALL_SECONDS and time.perf_counter() < end:
            best = min(best, stopwatch(contender.call, math.ceil(_BATCH_SECONDS / best)))
    return best
