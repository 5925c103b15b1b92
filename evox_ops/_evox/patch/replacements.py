"""What `patch_evox` replaces. It is imported by the first call, to keep `import evox_ops` fast."""

from collections.abc import Callable
from typing import NamedTuple

from ..._ops import elementwise, pareto, reduce, sort
from .. import breeding, hype, metrics, nsga3, ranking, rvea, rveaa, unique
from ..evomo_only import gde3, lmocso, sibea
from ..evomo_only import nsga2 as evomo_nsga2
from ..evox_only import adaptive, differential, evaluation, helpers, moead, monitors, nsga2, pso


class Around(NamedTuple):
    """A replacement that takes the library's own function before that one's arguments."""

    function: Callable[..., object]


class Imported(NamedTuple):
    """A replacement of a name that one module has imported. The function itself stays."""

    function: Callable[..., object]


Table = dict[str, Callable[..., object] | Around | Imported]


class Replacements(NamedTuple):
    """Our functions, by the paths of a library's own."""

    functions: Table  # Public, and so replaced in any release.
    internals: Table  # Replaced only in the tested releases.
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
    reduce.nanmax,
    reduce.nanmin,
    sort.lexsort,
)


_OPERATORS = "evox.operators"
_VARIATION: Table = {
    f"{_OPERATORS}.crossover.DE_binary_crossover": Around(differential.binary_crossover),
    f"{_OPERATORS}.crossover.DE_differential_sum": differential.differential_sum,
    f"{_OPERATORS}.crossover.DE_exponential_crossover": differential.exponential_crossover,
    f"{_OPERATORS}.crossover.simulated_binary": Around(breeding.simulated_binary),
    f"{_OPERATORS}.crossover.simulated_binary_half": Around(breeding.simulated_binary_half),
    f"{_OPERATORS}.mutation.polynomial_mutation": Around(breeding.polynomial_mutation),
    f"{_OPERATORS}.selection.select_rand_pbest": differential.select_rand_pbest,
    f"{_OPERATORS}.selection.tournament_selection": breeding.tournament_selection,
    f"{_OPERATORS}.selection.tournament_selection_multifit": breeding.tournament_selection_multifit,
}


def _metrics(library: str) -> Table:
    return {f"{library}.metrics.{f.__name__}": f for f in (metrics.gd, metrics.hv, metrics.igd)}


def _shared_internals(package: str) -> Table:
    return {
        f"{package}.hype.HypE.init_step": hype.init_step,
        f"{package}.hype.HypE.step": Around(hype.step),
        f"{package}.hype.cal_hv": hype.cal_hv,
        f"{package}.rvea.RVEA._mating_pool": rvea.mating_pool,
        f"{package}.rveaa.RVEAa._mating_pool": rvea.mating_pool,
        f"{package}.rvea.RVEA._update_pop_and_rv": rvea.update,
        f"{package}.rvea.RVEA.step": rvea.step,
        f"{package}.rveaa.RVEAa._batch_truncation": rveaa.truncate,
        f"{package}.rveaa.RVEAa._rv_regeneration": rveaa.regenerate,
        f"{package}.rveaa.RVEAa._update_pop_and_rv": rveaa.update,
        f"{package}.rveaa.RVEAa.init_step": Around(rveaa.init_step),
        f"{package}.rveaa.non_dominate_rank": Imported(ranking.rank_failures_last),
    }


def _translated_steps(release: tuple[int, ...]) -> Table:
    """The steps in which a failure would do harm. The others compare or sort it to last place."""
    swarms = ["PSO", "CLPSO", "CSO", "DMSPSOEL", "FSPSO", "SLPSOGS", "SLPSOUS"]
    gradients = ["ARS", "ASEBO", "ESMC", "GuidedES", "NoiseReuseES", "OpenES", "PersistentES"]
    if release >= (1, 4, 1):
        gradients += ["VirtualES", "so.es_variants.virtual_lora_es.VirtualLoRAES"]
    groups = [
        (evaluation.comparing, "init_step", [*swarms, "DE", "JaDE", "ODE", "MOEAD"]),
        (evaluation.comparing, "step", ["CoDE", "DMSPSOEL", "SLPSOUS"]),
        (evaluation.comparing_in_place, "step", ["CSO"]),
        (evaluation.weighting, "step", gradients),
    ]
    return {
        f"evox.algorithms.{name}.{step}": Around(function)
        for function, step, names in groups
        for name in names
    }


def for_evox(release: tuple[int, ...]) -> Replacements:
    return Replacements(
        functions={
            **{f"evox.utils.{function.__name__}": function for function in _EVOX_UTILS},
            **_metrics("evox"),
            "evox.operators.selection.crowding_distance": pareto.crowding_distance,
            "evox.operators.selection.non_dominate_rank": ranking.non_dominate_rank,
            "evox.operators.selection.ref_vec_guided": rvea.ref_vec_guided,
            "evox.operators.selection.nd_environmental_selection": nsga2.nd_environmental_selection,
            **_VARIATION,
            "evox.utils.randint": Around(helpers.randint),
        },
        internals={
            **_shared_internals("evox.algorithms.mo"),
            **_translated_steps(release),
            "evox.algorithms.mo.moead.minimum": Imported(moead.lower_ideal),
            "evox.algorithms.mo.moead.pbi": moead.pbi,
            "evox.algorithms.DE.step": Around(differential.step),
            "evox.algorithms.JaDE.step": Around(adaptive.jade_step),
            "evox.algorithms.NSGA2.step": nsga2.step,
            "evox.algorithms.ODE.step": Around(differential.step_with_opposites),
            "evox.algorithms.PSO.step": Around(pso.step),
            "evox.algorithms.SHADE.step": Around(adaptive.shade_step),
            "evox.algorithms.mo.nsga3.NSGA3.step": nsga3.step,
            "evox.algorithms.so.pso_variants.utils.min_by": pso.min_by,
            "evox.problems.hpo_wrapper.HPOFitnessMonitor.pre_tell": Around(
                monitors.keep_best_number
            ),
            "evox.workflows.eval_monitor.EvalMonitor.get_pf": monitors.get_pf,
            "evox.workflows.eval_monitor.EvalMonitor.get_pf_fitness": monitors.get_pf_fitness,
        },
        tested_releases=((1, 3), (1, 4)),
    )


_SELECTION = "evomo.operators.selection"
FOR_EVOMO = Replacements(
    functions={
        **_metrics("evomo"),
        # Not ours, which treats a constant objective differently.
        f"{_SELECTION}.crowding_distance": Around(evomo_nsga2.crowding_distance),
        f"{_SELECTION}.nd_environmental_selection": Around(evomo_nsga2.nd_environmental_selection),
        f"{_SELECTION}.non_dominate_rank": ranking.constrained_rank,
        f"{_SELECTION}.ref_vec_guided": rvea.ref_vec_guided_by_gap,
        "evomo.utils.get_pareto_front": ranking.get_pareto_front,
        "evomo.utils.unique_rows_sorted": unique.unique_rows_sorted,
    },
    internals={
        **_shared_internals("evomo.algorithms"),
        f"{_SELECTION}.non_dominate._environmental_selection_rank": ranking.rank_for_selection,
        "evomo.algorithms.gde3.GDE3._gde3_selection": gde3.select,
        "evomo.algorithms.lmocso.LMOCSO.cal_fitness": lmocso.shifted_density,
        "evomo.algorithms.nsga3.NSGA3._survive": nsga3.survive,
        "evomo.algorithms.sibea.SIBEA._cal_hv_contribution": sibea.exclusive_samples,
        "evomo.algorithms.sibea.SIBEA.step": sibea.step,
    },
    tested_releases=((0, 3),),
)
