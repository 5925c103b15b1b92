"""What `patch_evox` replaces. It is imported by the first call, to keep `import evox_ops` fast."""

from collections.abc import Callable, Sequence
from typing import Any

from .._ops import elementwise, pareto, random, reduce, sort
from . import failures, nsga3, ranking

_Function = Callable[..., object]

# Our functions, by the module that exports EvoX's of the same names.
FUNCTIONS: dict[str, Sequence[_Function]] = {
    "evox.utils": (
        elementwise.clamp,
        elementwise.clamp_float,
        elementwise.clamp_int,
        elementwise.clip,
        elementwise.maximum,
        elementwise.maximum_float,
        elementwise.maximum_int,
        elementwise.minimum,
        elementwise.minimum_float,
        elementwise.minimum_int,
        elementwise.switch,
        random.randint,
        reduce.nanmax,
        reduce.nanmin,
        sort.lexsort,
    ),
    "evox.operators.selection": (pareto.crowding_distance, ranking.non_dominate_rank),
}

# These count on EvoX's internals. Each makes our replacement from theirs.
TESTED_RELEASES = ("1.3", "1.4")
INTERNALS: dict[str, Callable[[Any], _Function]] = {
    "evox.algorithms.mo.hype.HypE.init_step": lambda _: failures.hype_init_step,
    "evox.algorithms.mo.hype.cal_hv": failures.guard_hypervolume,
    "evox.algorithms.mo.nsga3.NSGA3.step": lambda _: nsga3.step,
    "evox.algorithms.mo.rveaa.non_dominate_rank": lambda _: failures.rank_failures_last,
}
