"""The wider checks, one module per group. A row's name starts with its group's."""

from collections.abc import Iterator

from ..rows import Row
from . import backward, compiled, growth, kinds, threads


def sweep_rows() -> Iterator[Row]:
    yield from kinds.rows()
    yield from threads.rows()
    yield from growth.rows()
    yield from backward.rows()
    yield from compiled.rows()
