"""Each replacement of a selection, against the library's own function in float64."""

import types

import pytest
import torch
from torch.nn.functional import normalize

import evox_ops
from evox_ops._evox.patch.redirect import copy_of
from tests.support.checks import refuses

from .twins import assert_twins_agree, call_seeded, find
from .workflows import evox

pytestmark = pytest.mark.usefixtures("default_float64")
for_objectives = pytest.mark.parametrize("objectives", [2, 3, 8])
ALGORITHMS = {"evox": "evox.algorithms.mo", "evomo": "evomo.algorithms"}


@pytest.fixture
def evomo():
    pytest.importorskip("evomo")


def costs_near_a_front(count, objectives, vacant=0.0):
    costs = normalize(torch.rand(count, objectives)) * (1 + torch.rand(count, 1) / 4) - 0.3
    return costs.masked_fill(torch.rand(count, 1) < vacant, torch.nan)


def guide(library, costs, vectors, theta=0.5):
    path, numbers = f"{library}.operators.selection:ref_vec_guided", torch.arange(len(costs))
    return assert_twins_agree(path, numbers[:, None].double(), costs, vectors, torch.tensor(theta))


@pytest.mark.quick
@for_objectives
@pytest.mark.parametrize("theta", [0.0, 0.05, 1.0])
def test_guided_selection(library, objectives, theta):
    costs = costs_near_a_front(150, objectives, vacant=0.2)
    vectors = evox.operators.sampling.uniform_sampling(60, objectives)[0] * torch.rand(objectives)
    survivors, _ = guide(library, torch.cat([costs, costs[:40]]), vectors, theta)
    assert survivors.isfinite().sum() > 10


@pytest.mark.parametrize("case", ["ideal point", "one vector", "zero vectors"])
def test_guided_selection_at_its_edges(library, case):
    costs, vectors = costs_near_a_front(30, 3), torch.rand(10, 3)
    match case:
        case "ideal point":
            costs[7] = -1
        case "one vector":
            vectors = vectors[:1]
        case "zero vectors":
            vectors.zero_()
    guide(library, costs, vectors)


@pytest.mark.usefixtures("patched")
def test_guided_selection_fills_one_of_two_equal_vectors_from_its_own_niche(library):
    costs, vectors = torch.tensor([[0, 1], [2, 0.1], [1, 0]]), torch.eye(2)[[0, 0, 1]]
    select = find(f"{library}.operators.selection:ref_vec_guided")
    _, survivors = select(costs, costs, vectors, torch.tensor(0.5))
    assert survivors.nan_to_num(-1).tolist() == [[1, 0], [-1, -1], [0, 1]]


@pytest.mark.parametrize("oracle", ["ours", pytest.param("EvoX's", marks=pytest.mark.slow)])
def test_guided_selection_tells_5000_vectors_apart_in_float32(oracle):
    costs = costs_near_a_front(3000, 2).float()
    vectors = evox.operators.sampling.uniform_sampling(5000, 2)[0].float()
    select = evox.operators.selection.ref_vec_guided
    with evox_ops.patch_evox() as patch:
        _, actual = select(costs, costs, vectors, 0.5)
        if oracle != "ours":
            patch.undo()
        _, expected = select(costs, costs.double(), vectors.double(), 0.5)
    assert actual.dtype == torch.float32
    assert expected.isfinite().all(1).sum() > 2000
    # A point within rounding of the line between two niches may fall in either.
    assert (actual.nan_to_num() != expected.nan_to_num()).any(1).sum() <= 5


@pytest.mark.usefixtures("patched")
def test_guided_selection_refuses_mismatched_shapes():
    select, costs = evox.operators.selection.ref_vec_guided, torch.rand(6, 3)
    with refuses("ref_vec_guided", ValueError, "x"):
        select(torch.rand(7, 2), costs, costs, 0.5)
    with refuses("ref_vec_guided", ValueError, "v"):
        select(costs, costs, costs[None], 0.5)


@pytest.mark.quick
@for_objectives
def test_regeneration(library, objectives):
    costs, vectors = costs_near_a_front(61, objectives, vacant=0.3), torch.rand(40, objectives)
    path = f"{library}.algorithms:RVEAa._rv_regeneration"
    regenerated = assert_twins_agree(path, None, costs, vectors)
    assert 0 < (regenerated == vectors).all(1).sum() < 40


@pytest.mark.quick
@for_objectives
@pytest.mark.parametrize("removed", [1, torch.tensor(7), 50])
def test_hypervolume_shares(library, objectives, removed):
    costs, ref = costs_near_a_front(50, objectives), torch.full((objectives,), 0.9)
    path = f"{ALGORITHMS[library]}.hype:cal_hv"
    assert assert_twins_agree(path, costs, ref, removed, 2000, rtol=1e-12).count_nonzero() > 5


@pytest.mark.usefixtures("evomo")
@for_objectives
def test_density(objectives):
    costs = costs_near_a_front(80, objectives) + 0.3
    costs[3], costs[5] = 0, costs[4]
    for rows in (costs[4:], costs[:1]):
        assert_twins_agree("evomo.algorithms:LMOCSO.cal_fitness", None, rows, rtol=1e-12)


@pytest.mark.usefixtures("evomo")
@for_objectives
@pytest.mark.parametrize("decimals", [1, 9])
def test_gde3s_selection(objectives, decimals):
    parents, children = torch.rand(2, 60, 4)
    costs, child_costs = torch.rand(2, 60, objectives).round(decimals=decimals)
    algorithm, path = types.SimpleNamespace(pop_size=60), "evomo.algorithms:GDE3._gde3_selection"
    theirs = copy_of(find(path))
    with evox_ops.patch_evox():  # For one `crowding_distance` on both sides.
        arguments = algorithm, parents, costs, children, child_costs
        torch.testing.assert_close(find(path)(*arguments), theirs(*arguments), rtol=0, atol=0)


@pytest.mark.usefixtures("evomo")
def test_exclusive_samples():
    path, costs = "evomo.algorithms:SIBEA._cal_hv_contribution", costs_near_a_front(6, 3)
    assert assert_twins_agree(path, None, costs, torch.ones(3)).count_nonzero() > 1


@pytest.mark.quick
@pytest.mark.usefixtures("evomo")
@pytest.mark.parametrize("shape", [None, (90,), (90, 1), (90, 3)], ids=str)
def test_constrained_selection(shape):
    costs = torch.rand(90, 3).round(decimals=1)
    violations = shape and torch.randint(-3, 3, shape).double()
    select = find("evomo.operators.selection:nd_environmental_selection")
    for cv in (violations, shape and violations.relu()):
        assert_twins_agree("evomo.operators.selection:non_dominate_rank", costs, cv)
        expected = select(costs, costs, 40, cv)
        with evox_ops.patch_evox():
            torch.testing.assert_close(select(costs, costs, 40, cv), expected, rtol=0, atol=0)


@pytest.mark.usefixtures("evomo")
@pytest.mark.parametrize("shape", [(0, 2), (1, 2), (50, 1), (200, 4), (30, 300)], ids=str)
def test_unique_rows_and_pareto_front(shape):
    numbers = torch.randint(3, shape).repeat(2, 1)
    for rows in (numbers, numbers.double().masked_fill(numbers == 2, torch.nan)):
        assert_twins_agree("evomo.utils:unique_rows_sorted", rows)
        assert_twins_agree("evomo.utils:unique_rows_sorted", rows, False)
        assert_twins_agree("evomo.utils:get_pareto_front", rows[~rows.isnan().any(1)])


@pytest.mark.quick
@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("shift", [0, -100])
def test_truncation_keeps_one_point_of_each_cluster(library, shift):
    directions = torch.linspace(0, torch.pi / 2, 20).repeat_interleave(torch.tensor([1, 2] * 10))
    angles = directions + torch.rand(30) * 1e-3
    costs = torch.stack([angles.cos(), angles.sin()], 1) + shift
    costs, directions = (
        torch.cat([x, torch.full_like(x[:10], torch.nan)]) for x in (costs, directions)
    )
    order = torch.randperm(40)
    truncate = find(f"{library}.algorithms:RVEAa._batch_truncation")
    kept, kept_costs = truncate(None, directions[order, None], costs[order])
    assert kept[~kept.isnan()].sort().values.tolist() == directions[:30].unique().tolist()
    torch.testing.assert_close(kept_costs, costs[order] + 0 * kept, equal_nan=True)


@pytest.mark.quick
@pytest.mark.parametrize(
    "arguments",
    [
        *((0, 2, (9,), dtype) for dtype in (torch.float32, torch.bool, torch.uint16, float, int)),
        (torch.tensor(1.0), torch.tensor(5.0), (9,)),
        (0, torch.tensor(5.0), (9,)),
        (torch.tensor(1), torch.tensor(5), (9,), torch.float16),
        (torch.tensor(1), torch.tensor(5), 9),
        (0, 5, [torch.tensor(9)]),
    ],
    ids=str,
)
def test_randint_takes_what_evoxs_takes(arguments):
    expected = call_seeded("evox.utils:randint", *arguments)
    with evox_ops.patch_evox():
        torch.testing.assert_close(call_seeded("evox.utils:randint", *arguments), expected)


@for_objectives
def test_penalised_intersection(objectives):
    costs, weights = torch.rand(2, 9, objectives)
    for rows in (costs, costs[:1]):
        path = "evox.algorithms.mo.moead:pbi"
        assert_twins_agree(path, rows, weights, -torch.rand(objectives), rtol=1e-12)


@pytest.mark.usefixtures("evomo", "patched")
def test_sibea_keeps_the_best_fronts_and_then_the_largest_exclusive_areas():
    first, last = [[0, 0]], [[1, 20], [2, 12], [3, 11], [9, 5], [10, 4], [18, 1]]
    costs = torch.tensor([*last, [21, 21], *first]).double()
    algorithm = find("evomo.algorithms:SIBEA")(4, 2, torch.zeros(2), torch.ones(2))
    algorithm.fit, algorithm.evaluate = costs[:4], lambda points: costs[4:]
    algorithm.step()
    # Up to (21.1, 21.1), the areas are 1.1, 8, 6, 6, 8 and 9.3.
    assert sorted(algorithm.fit.tolist()) == [[0, 0], [2, 12], [10, 4], [18, 1]]
