"""One module per operator family. To add a family, write its two functions and list it here."""

from collections.abc import Iterator
from typing import Protocol

from ..rows import Row
from ..workloads import Workload
from . import (
    elementwise,
    ewm,
    features,
    generations,
    images,
    order,
    pair,
    pareto,
    quantiles,
    random,
    reduce,
    rolling,
    search,
    sort,
    variation,
    window,
)


class Family(Protocol):
    def headline_rows(self) -> Iterator[Row]:
        """The cases that have a speed target of their own."""

    def workloads(self) -> Iterator[Workload]:
        """What the sweep varies in dtype, layout and order."""


FAMILIES: tuple[Family, ...] = (
    elementwise,
    sort,
    random,
    variation,
    reduce,
    quantiles,
    window,
    images,
    rolling,
    features,
    pair,
    ewm,
    order,
    pareto,
    search,
    generations,
)


def headline_rows() -> Iterator[Row]:
    for family in FAMILIES:
        yield from family.headline_rows()
