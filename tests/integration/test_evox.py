"""`patch_evox`, with the real EvoX."""

import collections
import functools
import importlib.metadata
import inspect
import re
import sys

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn.functional import normalize

import evox_ops
from evox_ops._evox import nsga3
from tests.support.checks import Match, assert_matches, operators_called, run_python

evox = pytest.importorskip("evox")
hpo = pytest.importorskip("evox.problems.hpo_wrapper")
numerical = pytest.importorskip("evox.problems.numerical")

DIMENSIONS, OBJECTIVES, POPULATION = 12, 3, 40
# Neither is a short binary fraction, so an inexact clamp oversteps them.
LOWER, UPPER = 0.1, 0.9

# The operators that a generation of each algorithm calls.
BREEDING = {"clamp", "maximum", "minimum"}
GUIDED = BREEDING | {"clamp_float", "nanmin", "randint"}
SINGLE_OBJECTIVE = {"PSO": {"clamp"}, "DE": {"clamp"}, "CSO": {"clamp"}}
ALGORITHMS = SINGLE_OBJECTIVE | {
    "NSGA2": BREEDING | {"non_dominate_rank", "crowding_distance", "lexsort"},
    "NSGA3": BREEDING | {"non_dominate_rank", "lexsort"},
    "RVEA": GUIDED,
    "RVEAa": GUIDED | {"non_dominate_rank", "nanmax"},
    "HypE": BREEDING | {"non_dominate_rank", "lexsort"},
    "MOEAD": BREEDING,
}


@pytest.fixture
def patched():
    with evox_ops.patch_evox():
        yield


class Bowl(evox.core.Problem):
    """The optimum is outside the box, so the points press against its walls."""

    def evaluate(self, points):
        return (points - 1).square().sum(-1)


class Recorder(evox.core.Monitor):
    def __init__(self):
        super().__init__()
        self.points = []

    def post_ask(self, points):
        self.points.append(points.clone())


class Flaky(evox.core.Problem):
    """A share of the evaluations give `failure`, in some or all of their objectives."""

    def __init__(self, failure, share):
        super().__init__()
        self.problem = numerical.DTLZ2(DIMENSIONS, OBJECTIVES)
        self.failure, self.share = failure, share

    def evaluate(self, points):
        costs = self.problem.evaluate(points)
        is_hit = torch.rand_like(costs) < 0.7
        return costs.masked_fill(is_hit & (torch.rand(len(costs), 1) < self.share), self.failure)


def make_workflow(name, monitor=None, problem=None, population=POPULATION):
    bounds = torch.full((DIMENSIONS,), LOWER), torch.full((DIMENSIONS,), UPPER)
    build = getattr(evox.algorithms, name)
    if name in SINGLE_OBJECTIVE:
        algorithm, problem = build(population, *bounds), Bowl()
    else:
        options = {"n_sample": 200} if name == "HypE" else {}
        algorithm = build(population, OBJECTIVES, *bounds, **options)
        problem = problem or numerical.DTLZ2(DIMENSIONS, OBJECTIVES)
    return evox.workflows.StdWorkflow(algorithm, problem, monitor)


def distance_to_front(costs):
    """DTLZ2's front lies on the unit sphere. RVEA marks vacant places with NaN."""
    return (costs.norm(dim=-1) - 1).nanmean()


def score(workflow):
    costs = workflow.algorithm.fit
    return float(costs.min() if costs.dim() == 1 else distance_to_front(costs))


def share_outside_bounds(recorder):
    points = torch.cat(recorder.points)
    return float((~((points >= LOWER) & (points <= UPPER))).any(-1).float().mean())


def run(workflow, generations, step=None):
    """Returns the score before and after."""
    workflow.init_step()
    first = score(workflow)
    workflow.step()  # PSO's buffers start out aliased, which would compile a graph of its own.
    for _ in range(generations - 1):
        (step or workflow.step)()
    return first, score(workflow)


def our_operators_in(function):
    prefix = "evox_ops::"
    return {name.removeprefix(prefix) for name in operators_called(function) if prefix in name}


def bindings():
    modules = [module for name, module in sys.modules.items() if name.split(".")[0] == "evox"]
    return {
        (owner.__name__, name): value
        for owner in (*modules, evox.algorithms.HypE, evox.algorithms.NSGA3)
        for name, value in vars(owner).items()
        if inspect.isfunction(value)
    }


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("name", ALGORITHMS)
def test_algorithm_improves_within_bounds_on_our_operators(name):
    workflow = make_workflow(name, Recorder())
    first, last = run(workflow, 8 if name == "MOEAD" else 20)
    assert last < 0.7 * first
    assert share_outside_bounds(workflow.monitor) == 0
    assert our_operators_in(workflow.step) >= ALGORITHMS[name]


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
@pytest.mark.parametrize("name", ["NSGA2", "NSGA3", "RVEAa", "HypE"])
def test_algorithm_that_ranks_improves_although_evaluations_fail(name, failure, share):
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


def niching_by_loop(niches, counts, waiting, places):
    """The niches' sorted sizes after the paper's loop, whatever its random choices."""
    waiting = collections.Counter(niches[waiting].tolist())
    for _ in range(places):
        emptiest = min(+waiting, key=counts.__getitem__)
        counts[emptiest] += 1
        waiting[emptiest] -= 1
    return sorted(counts)


@pytest.mark.parametrize("count", [7, 30, 90, 150])
def test_nsga3_fills_the_emptiest_niches_and_an_empty_one_with_its_nearest_point(count):
    # With these extremes, normalising only undoes the scale and the shift.
    unit_costs = torch.cat([torch.eye(3), normalize(torch.rand(197, 3), p=1)]).double()
    rank = torch.cat([torch.zeros(3), torch.randint(3, (197,))]).int()
    directions = normalize(torch.rand(25, 3)).double()
    chosen = nsga3.survivors(unit_costs * torch.tensor([1, 50, 0.1]) - 4, rank, directions, count)

    along = unit_costs @ directions.T
    distances, niches = (unit_costs.square().sum(-1, keepdim=True) - along.square()).min(-1)
    last = rank.sort().values[count - 1]
    is_chosen = torch.zeros(200, dtype=torch.bool).index_fill(0, chosen, True)
    assert is_chosen.sum() == count
    assert torch.equal(is_chosen[rank != last], rank[rank != last] < last)
    counts = niches[rank < last].bincount(minlength=25)
    sizes = niches[chosen].bincount(minlength=25)
    places = count - int(counts.sum())
    assert sorted(sizes.tolist()) == niching_by_loop(niches, counts.tolist(), rank == last, places)
    for niche in ((counts == 0) & (sizes > 0)).nonzero():
        assert is_chosen[distances.where((niches == niche) & (rank == last), torch.inf).argmin()]


@pytest.mark.filterwarnings("ignore:evox_ops has no kernels")
@pytest.mark.usefixtures("patched")
def test_selection_runs_on_a_device_without_kernels(lazy_device):
    select = evox.operators.selection.nd_environmental_selection
    points, costs = torch.rand(30, 4), torch.rand(30, 3)
    assert_matches(
        select(points.to(lazy_device), costs.to(lazy_device), 9), select(points, costs, 9)
    )


@pytest.mark.quick
@pytest.mark.parametrize("name", ["PSO", "CSO"])
def test_undone_evox_calls_none_of_ours_and_leaves_its_bounds_again(name):
    evox_ops.patch_evox().undo()
    workflow = make_workflow(name, Recorder())
    run(workflow, 20)
    assert share_outside_bounds(workflow.monitor) > 0
    assert not our_operators_in(workflow.step)


@pytest.mark.quick
def test_every_binding_of_a_shared_name_is_replaced_and_restored():
    before = bindings()
    shared = {key for key, function in before.items() if function.__name__ in evox_ops.__all__}
    assert len({before[key] for key in shared}) == 17
    with evox_ops.patch_evox() as patch:
        after = bindings()
        changed = {key for key in before if after[key] is not before[key]}
        assert {name for _, name in changed - shared} == {"cal_hv", "init_step", "step"}
        assert all(after[key].__module__.startswith("evox_ops") for key in shared | changed)
        assert all(name in repr(patch) for _, name in changed)
    assert bindings() == before
    assert "replaced nothing" in repr(patch)


@pytest.mark.quick
def test_internals_of_an_untested_release_are_left_alone(monkeypatch):
    step = evox.algorithms.NSGA3.step
    monkeypatch.setattr(importlib.metadata, "version", lambda _: "1.99.0")
    with evox_ops.patch_evox() as patch:
        assert evox.utils.clamp is evox_ops.clamp
        assert evox.algorithms.NSGA3.step is step
        assert re.search(r"left .*NSGA3\.step.* not tested with EvoX 1\.99\.0", repr(patch))


@pytest.mark.quick
def test_replacements_take_evoxs_arguments():
    before = bindings()
    with evox_ops.patch_evox():
        after = bindings()
    for key, theirs in before.items():
        if after[key] is not theirs:
            ours = inspect.signature(after[key]).parameters
            assert list(ours) == list(inspect.signature(theirs).parameters)
            for parameter in inspect.signature(theirs).parameters.values():
                assert parameter.default in (parameter.empty, ours[parameter.name].default)


@pytest.mark.quick
def test_a_handle_undoes_only_its_own_call_and_only_once():
    with evox_ops.patch_evox() as first:
        evox_ops.patch_evox().undo()
        assert evox.utils.clamp is evox_ops.clamp
    assert evox.utils.clamp is not evox_ops.clamp
    with evox_ops.patch_evox():
        first.undo()
        assert evox.utils.clamp is evox_ops.clamp


@pytest.mark.quick
def test_undo_reaches_a_module_imported_while_patched(monkeypatch):
    original = evox.utils.clamp
    late = type(sys)("evox.late")
    monkeypatch.setitem(sys.modules, late.__name__, late)
    with evox_ops.patch_evox():
        exec("from evox.utils import clamp as limit", vars(late))
        assert late.limit is evox_ops.clamp
    assert late.limit is original


@pytest.mark.quick
def test_missing_evox_is_an_import_error(monkeypatch):
    for name in [name for name in sys.modules if name.split(".")[0] == "evox"]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match=r"^evox_ops\.patch_evox: needs EvoX"):
        evox_ops.patch_evox()


def test_patch_before_importing_evox():
    script = """
import evox_ops
evox_ops.patch_evox()
from evox.algorithms.mo import nsga2
print(nsga2.clamp is evox_ops.clamp)
"""
    assert run_python("-c", script).split() == ["True"]


@pytest.mark.parametrize("objectives", [2, 3, 5])
def test_pareto_operators_agree_with_evoxs(objectives):
    selection = evox.operators.selection
    costs, mask = torch.rand(200, objectives), torch.rand(200) < 0.6
    expected = selection.crowding_distance(costs, mask)
    assert_matches(evox_ops.crowding_distance(costs, mask), expected, Match.UP_TO_ROUNDING)
    costs = costs.round(decimals=1).masked_fill(costs < 0.02, torch.nan)
    assert_matches(evox_ops.non_dominate_rank(costs), selection.non_dominate_rank(costs))


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("name", ["PSO", "NSGA2"])
@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.inductor)]
)
def test_compiles_to_one_graph(name, backend):
    torch.compiler.reset()
    workflow, counter = make_workflow(name), CompileCounterWithBackend(backend)
    first, last = run(workflow, 20, evox.compile(workflow.step, backend=counter, fullgraph=True))
    assert last < 0.7 * first
    assert ((workflow.algorithm.pop >= LOWER) & (workflow.algorithm.pop <= UPPER)).all()
    assert counter.frame_count == 1
    assert "evox_ops.clamp" in counter.graphs[0].code


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("name", ["PSO", "NSGA2"])
@pytest.mark.parametrize("repeats", [1, 2], ids=["vmap", "nested_vmap"])
def test_hyperparameter_search(name, repeats):
    def search(generations):
        torch.manual_seed(0)
        workflow = make_workflow(name, hpo.HPOFitnessMonitor(multi_obj_metric=distance_to_front))
        problem = hpo.HPOProblemWrapper(generations, 3, workflow, repeats, copy_init_state=True)
        return functools.partial(problem.evaluate, problem.get_init_params())

    short, long = search(3)(), search(20)()
    assert long.shape == (3,)
    assert (long < short).all()
    assert our_operators_in(search(3)) >= ALGORITHMS[name]


def test_example_finds_the_front_both_ways(tmp_path):
    pytest.importorskip("matplotlib")
    plot = tmp_path / "front.png"
    printed = run_python("examples/nsga2_dtlz2.py", "--population=100", f"--plot={plot}")
    patched, unpatched = map(float, re.findall(r"IGD (\S+)", printed))
    assert max(patched, unpatched) < 0.1
    assert plot.read_bytes().startswith(b"\x89PNG")
