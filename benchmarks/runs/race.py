"""What a race is: a task, our run of it, and the peers' runs with their targets."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from ..families.generations.case import Case
from ..rows import Function, Setting


@dataclass(frozen=True)
class Task:
    case: Case
    generations: int  # After the first population.


class Clock:
    """Times a run's generations, and the part of them that evaluates."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.evaluation_seconds: float | None = None  # None if the run cannot tell.

    def start(self) -> None:
        if self.evaluation_seconds is not None:
            self.evaluation_seconds = 0.0
        self._started = time.perf_counter()

    def stop(self) -> None:
        self.seconds = time.perf_counter() - self._started

    def repeat(self, step: Callable[[], object], count: int) -> None:
        self.start()
        for _ in range(count):
            step()
        self.stop()

    def watching(self, evaluate: Function) -> Function:
        self.evaluation_seconds = 0.0

        def watched(points: Any) -> Any:
            start = time.perf_counter()
            costs = evaluate(points)
            self.evaluation_seconds = time.perf_counter() - start + (self.evaluation_seconds or 0)
            return costs

        return watched


# Makes a whole run from a seed, works the clock, and returns the final costs as any array.
Run = Callable[[Task, int, Clock], Any]


@dataclass(frozen=True)
class Entrant:
    name: str
    run: Run
    requires: tuple[str, ...] = ()  # Optional packages.
    setting: Setting = nullcontext
    max_population: int | None = None  # For a peer whose time or memory is quadratic.
    is_yardstick: bool = False  # It runs another algorithm.


@dataclass(frozen=True)
class Field:
    peers: Sequence[Entrant]
    target: float | None  # The least ratio of the fastest one's time to ours; None only informs.


@dataclass(frozen=True)
class Race:
    name: str
    task: Task
    ours: Entrant
    fields: Sequence[Field]
    setting: Setting = nullcontext  # For the whole race.

    @property
    def peers(self) -> list[Entrant]:
        return [peer for field in self.fields for peer in field.peers]

    def against(self, texts: Sequence[str]) -> "Race":
        """The same race, with only the peers whose name contains one of `texts`."""
        fields = [
            Field([peer for peer in each.peers if any(t in peer.name for t in texts)], each.target)
            for each in self.fields
        ]
        return replace(self, fields=[field for field in fields if field.peers])
