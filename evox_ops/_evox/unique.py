"""Removal of duplicates."""

import torch
from torch import Tensor

from .._ops.sort import lexsort
from .checks import check_matrix


def unique_rows_sorted(x: Tensor, return_index: bool = True) -> Tensor | tuple[Tensor, Tensor]:
    """The distinct rows in lexicographic order, and where each first occurs."""
    check_matrix("unique_rows_sorted", "x", x)
    firsts = first_occurrences(x)
    distinct = x.index_select(0, firsts)
    return (distinct, firsts) if return_index else distinct


def first_occurrences(x: Tensor) -> Tensor:
    """The index of each distinct row, in the rows' lexicographic order."""
    order = lexsort(x.unbind(1)[::-1])
    rows = x.index_select(0, order)
    return order[torch.cat([order[:1] >= 0, (rows[1:] != rows[:-1]).any(1)])]
