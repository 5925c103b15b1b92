"""What `patch_evox` replaces. It is imported by the first call, to keep `import evox_ops` fast."""

from collections.abc import Callable
from typing import NamedTuple

from .._ops import elementwise, pareto, random, reduce, sort
from . import gde3, hype, lmocso, metrics, nsga3, ranking, rvea, rveaa, sibea, unique

_Table = dict[str, Callable[..., object]]


class Replacements(NamedTuple):
    """Our functions, by the paths of a library's own."""

    functions: _Table  # Public. Each is replaced under every name, so none may stand for two.
    internals: _Table  # Replaced at that path alone, and only in the tested releases.
    tested_releases: tuple[tuple[int, int], ...]


_EVOX_UTILS = (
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
)


def _shared_internals(package: str) -> _Table:
    return {
        f"{package}.hype.HypE.init_step": hype.init_step,
        f"{package}.hype.cal_hv": hype.cal_hv,
        f"{package}.rvea.RVEA._update_pop_and_rv": rvea.update,
        f"{package}.rveaa.RVEAa._batch_truncation": rveaa.truncate,
        f"{package}.rveaa.RVEAa._rv_regeneration": rveaa.regenerate,
        f"{package}.rveaa.RVEAa._update_pop_and_rv": rveaa.update,
        f"{package}.rveaa.non_dominate_rank": ranking.rank_failures_last,
    }


def for_evox(release: tuple[int, ...]) -> Replacements:
    return Replacements(
        functions={
            **{f"evox.utils.{function.__name__}": function for function in _EVOX_UTILS},
            "evox.operators.selection.crowding_distance": pareto.crowding_distance,
            "evox.operators.selection.non_dominate_rank": ranking.non_dominate_rank,
            "evox.operators.selection.ref_vec_guided": rvea.ref_vec_guided,
            "evox.metrics.gd": metrics.gd,
            "evox.metrics.hv": metrics.hv_on_any_side if () < release < (1, 4, 1) else metrics.hv,
            "evox.metrics.igd": metrics.igd,
        },
        internals={
            **_shared_internals("evox.algorithms.mo"),
            "evox.algorithms.mo.nsga3.NSGA3.step": nsga3.step,
        },
        tested_releases=((1, 3), (1, 4)),
    )


# Its `crowding_distance` stays, since it treats a constant objective differently from ours.
FOR_EVOMO = Replacements(
    functions={
        "evomo.operators.selection.non_dominate_rank": ranking.constrained_rank,
        "evomo.operators.selection.ref_vec_guided": rvea.ref_vec_guided_by_gap,
        "evomo.metrics.gd": metrics.evomo_gd,
        "evomo.metrics.hv": metrics.evomo_hv,
        "evomo.metrics.igd": metrics.evomo_igd,
        "evomo.utils.get_pareto_front": ranking.get_pareto_front,
        "evomo.utils.unique_rows_sorted": unique.unique_rows_sorted,
    },
    internals={
        **_shared_internals("evomo.algorithms"),
        **{
            f"evomo.{module}._environmental_selection_rank": ranking.rank_for_selection
            for module in ("operators.selection.non_dominate", "algorithms.nsga3")
        },
        "evomo.algorithms.gde3.GDE3._gde3_selection": gde3.select,
        "evomo.algorithms.lmocso.LMOCSO.cal_fitness": lmocso.shifted_density,
        "evomo.algorithms.nsga3._associate": nsga3.squared_association,
        "evomo.algorithms.sibea.SIBEA._cal_hv_contribution": sibea.exclusive_samples,
    },
    tested_releases=((0, 3),),
)
