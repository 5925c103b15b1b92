"""Holds a race: the entrants take turns at whole runs, and the fastest peers are judged."""

import gc
import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec

from ..measure import Comparison, Result, Verdict
from .problems import quality
from .race import Clock, Entrant, Race, Task

_MIN_ROUNDS = 3
# A run this long averages the noise by itself, and one this short is cheap to repeat.
_LONG_RUN_SECONDS, _SHORT_RUN_SECONDS = 3, 0.1
# Between the two, a peer runs once if it is this many times slower than the best of its field.
_OUT_OF_REACH = 3


@dataclass
class Record:
    """An entrant's runs. Times are medians, in ms a generation."""

    entrant: Entrant
    task: Task
    clocks: list[Clock] = field(default_factory=list)
    qualities: list[float] = field(default_factory=list)
    reason_to_skip: str | None = None
    comparison: Comparison | None = None

    @property
    def total_ms(self) -> float:
        return self._median_ms([clock.seconds for clock in self.clocks])

    @property
    def net_ms(self) -> float | None:
        """Without evaluation, if that could be timed."""
        if self.clocks[0].evaluation_seconds is None:
            return None
        return self._median_ms([c.seconds - (c.evaluation_seconds or 0) for c in self.clocks])

    def _median_ms(self, seconds: list[float]) -> float:
        return statistics.median(seconds) * 1e3 / self.task.generations


@dataclass(frozen=True)
class Outcome:
    records: Sequence[Record]  # Ours first.
    result: Result


def hold(race: Race, budget: float) -> Outcome:
    """Takes at least `budget` seconds. Each round has a seed of its own."""
    result = Result(race.name, "cpu")
    ours = _enter(race.ours, race.task, result)
    fields = [[_enter(peer, race.task, result) for peer in each.peers] for each in race.fields]
    records = [ours, *(record for each in fields for record in each)]
    fields = [[record for record in each if not record.reason_to_skip] for each in fields]
    if ours.reason_to_skip:
        return Outcome([ours], result)
    try:
        with race.setting():
            _take_turns(ours, fields, budget)
    except Exception as error:
        result.error = f"{type(error).__name__}: {error}"
        return Outcome([], result)
    result.ours_ms = ours.net_ms or ours.total_ms
    for peers, each in zip(fields, race.fields, strict=True):
        result.comparisons += _judge(ours, peers, each.target)
    return Outcome(records, result)


def _enter(entrant: Entrant, task: Task, result: Result) -> Record:
    record = Record(entrant, task)
    if missing := [package for package in entrant.requires if find_spec(package) is None]:
        result.missing_packages += missing
        record.reason_to_skip = f"needs {', '.join(missing)}"
    elif entrant.max_population and task.case.population > entrant.max_population:
        record.reason_to_skip = "quadratic in the population"
    return record


def _take_turns(ours: Record, fields: list[list[Record]], budget: float) -> None:
    gc.disable()
    try:
        for record in [ours, *(record for peers in fields for record in peers)]:
            _take_turn(record)
        repeated = [ours, *(peer for peers in fields for peer in peers if _repeats(peer, peers))]
        deadline = time.perf_counter() + budget
        while len(ours.clocks) < _MIN_ROUNDS or time.perf_counter() < deadline:
            random.shuffle(repeated)  # Each leaves the cache in a state that the next one feels.
            for record in repeated:
                _take_turn(record)
    finally:
        gc.enable()


def _repeats(peer: Record, peers: list[Record]) -> bool:
    seconds, best = peer.clocks[0].seconds, min(each.clocks[0].seconds for each in peers)
    return seconds < min(max(_SHORT_RUN_SECONDS, _OUT_OF_REACH * best), _LONG_RUN_SECONDS)


def _take_turn(record: Record) -> None:
    clock = Clock()
    with record.entrant.setting():
        costs = record.entrant.run(record.task, len(record.clocks), clock)
    record.clocks.append(clock)
    record.qualities.append(quality(costs))
    gc.collect(0)  # A workflow is a cycle, and holds its population.


def _judge(ours: Record, peers: list[Record], target: float | None) -> list[Comparison]:
    """Evaluation is taken off both sides or neither. Only the fastest peer has the target."""
    times = [
        (peer.net_ms, ours.net_ms)
        if peer.net_ms and ours.net_ms
        else (peer.total_ms, ours.total_ms)
        for peer in peers
    ]
    least = min((theirs / our_ms for theirs, our_ms in times), default=None)
    for peer, (theirs, our_ms) in zip(peers, times, strict=True):
        ratio = theirs / our_ms
        goal = target if ratio == least else None
        verdict: Verdict = "no target" if goal is None else "met" if ratio >= goal else "missed"
        peer.comparison = Comparison(
            peer.entrant.name, theirs, ratio, goal, verdict, peer.entrant.is_yardstick
        )
    return [peer.comparison for peer in peers if peer.comparison]
