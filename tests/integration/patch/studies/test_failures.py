"""Patched algorithms and monitors outlive evaluations that give NaN or an infinity."""

from importlib import metadata

import pytest
import torch
from torch import inf, nan

from ..twins import find
from ..workflows import evox
from . import (
    DIMENSIONS,
    POPULATION,
    SELECTING,
    Study,
    assert_nears_the_front,
    build,
    dtlz2,
    evolve,
    failing,
)

pytestmark = pytest.mark.usefixtures("patched")

SWARMS = ["PSO", "CLPSO", "CSO", "DMSPSOEL", "FSPSO", "SLPSOGS", "SLPSOUS"]
DIFFERENTIAL = ["DE", "ODE", "JaDE", "CoDE"]
# These only sort the costs, or accept a number.
UNHARMED = ["SHADE", "SaDE", "CMAES", "DES", "SNES", "XNES", "SeparableNES"]
GRADIENT_STRATEGIES = ["OpenES", "ARS", "ASEBO", "ESMC", "GuidedES", "NoiseReuseES", "PersistentES"]
QUICK = [("evox", "RVEA"), ("evox", "RVEAa"), ("evox", "HypE")]


def bowl(points):
    return (points - 0.3).square().sum(-1)


def single_objective(name):
    start = torch.ones(DIMENSIONS)
    options = {"center_init": start, "mean_init": start, "init_mean": start, "sigma": 0.1}
    options |= {"init_covar": torch.eye(DIMENSIONS) / 100, "init_std": start / 10}
    options |= {"learning_rate": 0.05, "noise_stdev": 0.1, "lr": 0.05}
    return build("evox", name, pop_size=POPULATION + (name == "ESMC"), **options)


@pytest.mark.quick
def test_pso_converges_after_one_nan():
    algorithm = evolve(single_objective("PSO"), Study(bowl, failing(nan, [2], 5)), 60)
    assert algorithm.global_best_fit == bowl(algorithm.global_best_location) < 0.05


@pytest.mark.quick
def test_pso_keeps_its_leader_through_a_wholly_failed_generation():
    algorithm = evolve(single_objective("PSO"), Study(bowl, failing(nan, [2, 3])), 4)
    assert algorithm.global_best_fit == algorithm.local_best_fit.min() < inf
    assert algorithm.global_best_fit == bowl(algorithm.global_best_location)


@pytest.mark.parametrize("name", SWARMS + DIFFERENTIAL)
def test_a_nan_loses_every_comparison(name):
    def points_after(failure):
        torch.manual_seed(0)
        study = Study(bowl, failing(failure, [0, 2], slice(0, None, 3)))
        return evolve(single_objective(name), study, 4).pop

    # A huge cost is one that these algorithms handle with no help. Failures tie with each other.
    assert torch.equal(points_after(nan), points_after(1e30))


@pytest.mark.parametrize("name", UNHARMED + GRADIENT_STRATEGIES)
@pytest.mark.parametrize("failure", [nan, inf])
def test_descends_although_evaluations_fail(name, failure):
    if name in ("CMAES", "ASEBO") and metadata.version("evox").startswith("1.3."):
        pytest.skip("this release's own raises without any failure")

    def report(costs, generation):
        is_failed = torch.rand(len(costs)) < (1 if generation in (0, 9) else 0.1)
        return costs.masked_fill(is_failed, failure)

    monitor = evox.workflows.EvalMonitor()
    evolve(single_objective(name), Study(bowl, report), 25, monitor=monitor)
    first, last = (monitor.fitness_history[i].nanmedian() for i in (1, -1))
    assert last < 0.95 * first


@pytest.mark.quick
def test_monitor_records_the_nan_and_the_best_numbers():
    monitor, study = evox.workflows.EvalMonitor(topk=3), Study(bowl, failing(nan, [0, 2]))
    algorithm = evolve(single_objective("DE"), study, 3, monitor=monitor)
    costs = torch.cat(monitor.fitness_history)
    assert costs.isnan().sum() == 2 * POPULATION
    assert torch.equal(monitor.get_topk_fitness(), costs[~costs.isnan()].sort().values[:3])
    assert bowl(monitor.get_best_solution()) == monitor.get_best_fitness() == algorithm.fit.min()


def test_an_algorithm_without_a_workflow_keeps_its_evaluate():
    algorithm = single_objective("DE")
    algorithm.evaluate = evaluate = Study(bowl, failing(nan, [0])).evaluate
    algorithm.init_step()
    assert (algorithm.fit == inf).all()
    assert algorithm.evaluate is evaluate


@pytest.mark.parametrize("name", ["OpenES", "CSO"])
def test_failures_are_translated_in_a_graph(name, compiled):
    study = Study(bowl)
    study.evaluate = lambda points: bowl(points).masked_fill(torch.rand(len(points)) < 0.3, nan)
    workflow = evox.workflows.StdWorkflow(single_objective(name), study)
    workflow.init_step()
    step = compiled(workflow.step)
    for _ in range(3):
        step()
    assert not any(state.isnan().any() for state in workflow.algorithm.state_dict().values())
    assert "evaluate" not in vars(workflow.algorithm)


@pytest.mark.quick
def test_shared_helpers_pass_over_a_nan():
    min_by = find("evox.algorithms.so.pso_variants.utils:min_by")
    points, costs = torch.arange(8).view(4, 2), torch.tensor([nan, 2, 1, 1])
    assert [x.tolist() for x in min_by(points.split(1), costs.split(1))] == [[4, 5], 1]
    winners = evox.operators.selection.tournament_selection(9000, torch.tensor([2, nan, 1]))
    assert (winners.bincount() / 1000).round().tolist() == [3, 1, 5]


@pytest.mark.quick
def test_hyperparameter_monitor_keeps_the_best_number():
    kind = find("evox.problems.hpo_wrapper:HPOFitnessMonitor")
    monitor = kind()
    for costs in ([nan, nan], [3, nan], [nan, 4]):
        monitor.pre_tell(torch.tensor(costs))
    assert monitor.tell_fitness() == 3
    monitor = kind(multi_obj_metric=torch.sum)
    for costs in ([[nan, 1]], [[1.0, 2]], [[nan, 1]]):
        monitor.pre_tell(torch.tensor(costs))
    assert monitor.tell_fitness() == 3


@pytest.mark.parametrize(
    ("library", "name"),
    [pytest.param(*pair, marks=[pytest.mark.quick] * (pair in QUICK)) for pair in SELECTING],
)
@pytest.mark.parametrize("failure", [nan, inf])
def test_recovers_from_wholly_failed_generations(library, name, failure):
    algorithm = assert_nears_the_front(library, name, failing(failure, [0, 1, 2, 6]))
    if name == "HypE":
        assert (algorithm.ref > 1.5).all()  # Where the first real costs put it.


@pytest.mark.parametrize("name", ["RVEA", "RVEAa"])
@pytest.mark.parametrize("rows", [slice(None), slice(1, None)], ids=["none", "one"])
def test_vectors_do_not_adapt_to_fewer_than_two_points(library, name, rows):
    def report(costs, generation):
        return failing(nan, [0], rows)(failing(nan, [1, 2])(costs, generation), generation)

    algorithm = evolve(build(library, name, fr=0.5), Study(dtlz2, report), 2)
    assert torch.equal(algorithm.reference_vector[:POPULATION], algorithm.init_v)
    assert algorithm.reference_vector.isfinite().all()


@pytest.mark.quick
@pytest.mark.parametrize("failure", [[nan, nan], [0, nan], [inf, inf]], ids=str)
@pytest.mark.parametrize("cv", [[0, 0.5, 1], [[0, 0], [0.5, 0], [0, 1]], [0, 1, 2]], ids=str)
def test_constrained_selection_prefers_an_infeasible_row_to_a_failure(failure, cv):
    select = pytest.importorskip("evomo.operators.selection").nd_environmental_selection
    costs, cv = torch.tensor([failure, [1, 2], [2, 1]]), torch.tensor(cv)
    rows, kept, rank, _, violations = select(torch.arange(3), costs, 2, cv)
    assert (rows.tolist(), kept.tolist(), rank.tolist()) == ([1, 2], [[1, 2], [2, 1]], [0, 1])
    assert violations.tolist() == cv[1:].tolist()
    # The tournaments sort by the violations that come back.
    violations = select(torch.arange(3), costs, 3, cv)[-1].view(3, -1).sum(1)
    assert violations[2] > violations[1]


@pytest.mark.parametrize("failure", [nan, inf])
def test_failures_that_seem_feasible_do_not_take_over_a_run(failure):
    def report(costs, generation):
        is_failed = torch.rand(len(costs), 1) < 0.3
        violation = costs.norm(dim=1, keepdim=True) - 0.9  # Never feasible.
        return costs.masked_fill(is_failed, failure), violation.masked_fill(is_failed, 0)

    algorithm = evolve(build("evomo", "NSGA2"), Study(dtlz2, report), 15, "evomo")
    assert algorithm.fit.norm(dim=1).max() < 1.25


def test_an_infinity_does_not_blind_evomos_crowding():
    crowding = pytest.importorskip("evomo.operators.selection").crowding_distance
    costs = torch.tensor([[0, inf], [1, 5], [2, 2], [5, 1]])
    assert crowding(costs, None).tolist() == [-inf, inf, 2, inf]


def test_pareto_front_leaves_out_rows_with_a_nan():
    front_of = pytest.importorskip("evomo.utils").get_pareto_front
    costs = torch.tensor([[nan, 0], [1, 2], [nan, nan], [2, 2], [0, inf]])
    assert front_of(costs).tolist() == [[1, 2], [0, inf]]
    assert front_of(costs[[0, 2]]).shape == (0, 2)
