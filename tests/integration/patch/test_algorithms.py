"""EvoX's patched algorithms make progress, also when evaluations fail."""

import pytest
import torch

import evox_ops
from tests.support.checks import Match, assert_matches
from tests.support.host_copies import no_host_copies

from .workflows import (
    ALGORITHMS,
    OBJECTIVES,
    POPULATION,
    Flaky,
    Recorder,
    distance_to_front,
    evox,
    make_workflow,
    our_operators_in,
    run,
    share_outside_bounds,
)


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("name", ALGORITHMS)
def test_algorithm_improves_within_bounds_on_our_operators(name, device):
    # EvoX makes its tensors on the default device.
    with torch.device(device):
        workflow = make_workflow(name, Recorder())
        first, last = run(workflow, 8 if name == "MOEAD" else 20)
        assert our_operators_in(workflow.step) >= ALGORITHMS[name]
    assert workflow.algorithm.pop.device.type == device
    # For a third of the seeds CSO gains less, patched or not, and a GPU draws other numbers.
    assert last <= first * (1 if (name, device) == ("CSO", "cuda") else 0.7)
    assert share_outside_bounds(workflow.monitor) == 0


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("name", [name for name in ALGORITHMS if name not in ("HypE", "MOEAD")])
def test_generation_neither_copies_from_the_host_nor_reads_a_value(name):
    """EvoX's own steps of those two read values."""
    with torch.device("meta"):
        workflow = make_workflow(name)
        workflow.init_step()
        with no_host_copies():
            workflow.step()
    assert workflow.algorithm.pop.is_meta


@pytest.mark.quick
@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("name", ["NSGA2", "NSGA3", "HypE"])
def test_no_nan_survives(name):
    workflow = make_workflow(name, problem=Flaky(torch.nan, 0.02), population=100)
    run(workflow, 20)
    assert workflow.algorithm.fit.shape == (100, OBJECTIVES)
    assert not workflow.algorithm.fit.isnan().any()


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("share", [0.05, 0.6])
@pytest.mark.parametrize("failure", [torch.nan, torch.inf])
@pytest.mark.parametrize("name", ["NSGA2", "NSGA3", "RVEA", "RVEAa", "HypE"])
def test_algorithm_improves_although_evaluations_fail(name, failure, share):
    def successes():
        costs = workflow.algorithm.fit
        return costs[costs.isfinite().all(-1)]

    workflow = make_workflow(name, problem=Flaky(failure, share))
    workflow.init_step()
    first = distance_to_front(successes())
    for _ in range(40):
        workflow.step()
    assert distance_to_front(successes()) < 0.7 * first
    assert len(successes()) > POPULATION / 3
    # A scale that is not finite would turn the selection blind.
    for scale in ("ref", "reference_vector"):
        assert getattr(workflow.algorithm, scale, torch.ones(1)).isfinite().all()


@pytest.mark.filterwarnings("ignore:evox_ops has no kernels")
@pytest.mark.usefixtures("patched")
def test_selection_runs_on_a_device_without_kernels(lazy_device):
    select = evox.operators.selection.nd_environmental_selection
    points, costs = torch.rand(30, 4), torch.rand(30, 3)
    assert_matches(
        select(points.to(lazy_device), costs.to(lazy_device), 9), select(points, costs, 9)
    )


@pytest.mark.parametrize("objectives", [2, 3, 5])
def test_pareto_operators_agree_with_evoxs(objectives):
    selection = evox.operators.selection
    costs, mask = torch.rand(200, objectives), torch.rand(200) < 0.6
    expected = selection.crowding_distance(costs, mask)
    assert_matches(evox_ops.crowding_distance(costs, mask), expected, Match.UP_TO_ROUNDING)
    costs = costs.round(decimals=1).masked_fill(costs < 0.02, torch.nan)
    assert_matches(
        evox_ops.non_dominate_rank(costs, nan_last=False), selection.non_dominate_rank(costs)
    )
