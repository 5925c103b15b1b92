"""The private operators that only the patch calls."""

from typing import cast

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._runtime.entries import Entry, entry_to
from .._runtime.library import ops

_FAIR_TOURNAMENT: Entry[Tensor] = entry_to("_fair_tournament")
_FIRST_FRONT: Entry[Tensor] = entry_to("_first_front")
_TAKE_ROWS: Entry[Tensor] = entry_to("_take_rows")


def fair_tournament(keys: list[Tensor], count: int, size: int) -> Tensor:
    if not is_dynamo_compiling() and (result := _FAIR_TOURNAMENT(keys, count, size)) is not None:
        return result
    return cast(Tensor, ops._fair_tournament.default(keys, count, size))


def first_front(costs: Tensor) -> Tensor:
    """`non_dominate_rank(costs) == 0`."""
    if not is_dynamo_compiling() and (result := _FIRST_FRONT(costs)) is not None:
        return result
    return cast(Tensor, ops._first_front.default(costs))


def take_rows(parts: list[Tensor], rows: Tensor) -> Tensor:
    """`torch.cat(parts)[rows]` of up to three parts, without joining them."""
    if not is_dynamo_compiling() and (result := _TAKE_ROWS(parts, rows)) is not None:
        return result
    return cast(Tensor, ops._take_rows.default(parts, rows))
