"""The private operators that only the patch calls."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._runtime.entries import entry_to
from .._runtime.library import ops


def _function_of(name: str) -> Callable[..., Any]:
    entry, operator = entry_to(name), getattr(ops, name).default

    def call(*arguments: object) -> Any:
        if not is_dynamo_compiling() and (result := entry(*arguments)) is not None:
            return result
        return operator(*arguments)

    return call


# `tournament(keys, count, size)`, but any of the entrants that tie is as likely to win.
fair_tournament: Callable[[list[Tensor], int, int], Tensor] = _function_of("_fair_tournament")

# `non_dominate_rank(costs) == 0`.
first_front: Callable[[Tensor], Tensor] = _function_of("_first_front")

# `torch.cat(parts)[rows]` of up to three parts, without joining them.
take_rows: Callable[[list[Tensor], Tensor], Tensor] = _function_of("_take_rows")

# From points, costs, trials and their costs: the better points, their costs, and which are trials.
keep_better: Callable[[Tensor, Tensor, Tensor, Tensor], tuple[Tensor, Tensor, Tensor]] = (
    _function_of("_keep_better")
)

# From parts, their costs and a count: NSGA-II's survivors, with costs, ranks and distances.
crowded_selection: Callable[[list[Tensor], Tensor, int], tuple[Tensor, Tensor, Tensor, Tensor]] = (
    _function_of("_crowded_selection")
)
