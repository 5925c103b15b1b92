"""The best time of repeated calls, with the contenders taking turns."""

import gc
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import torch

from .rows import Call, Setting

_TURN_SECONDS = 0.01  # Long enough to warm the cache again after another contender's turn.
_BATCH_SECONDS = 1e-4  # Long enough to hide the cost of reading the clock.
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


def best_seconds(contenders: Sequence[Contender], device: str, budget: float) -> list[float]:
    """Each contender's best time per call, after about `budget` seconds in all.

    Turns alternate, so that a slow spell of the machine falls on every contender alike.
    """
    stopwatch = STOPWATCHES[device]
    gc.disable()
    try:
        best = [_take_turn(contender, stopwatch) for contender in contenders]
        # A call that alone outlasts the budget is too long for noise to matter.
        repeated = [index for index, seconds in enumerate(best) if seconds < budget]
        deadline = time.perf_counter() + budget
        rounds = 1
        while repeated and (rounds < _MIN_ROUNDS or time.perf_counter() < deadline):
            random.shuffle(repeated)  # Each leaves the cache in a state that the next one feels.
            for index in repeated:
                best[index] = min(best[index], _take_turn(contenders[index], stopwatch))
            rounds += 1
        return best
    finally:
        gc.enable()


def _take_turn(contender: Contender, stopwatch: Stopwatch) -> float:
    with contender.turn():
        end = time.perf_counter() + _TURN_SECONDS
        best = stopwatch(contender.call, 1)
        while time.perf_counter() < end:
            best = min(best, stopwatch(contender.call, math.ceil(_BATCH_SECONDS / best)))
    return best
