"""Each replaced function draws from the distribution of EvoX's own."""

import types

import pytest
import torch

from tests.families.variation.statistics import has_shares

from ..twins import assert_twins_agree, find
from ..workflows import our_operators_in
from . import assert_rows_alike, crossover, mutation, needs_evox_1_4, on_both_sides, selection

pytestmark = pytest.mark.quick

ROWS = 30_000
FIRST, SECOND = torch.tensor([0.0, 1, -2]), torch.tensor([1.0, 0.5, 2])
PARENTS = torch.cat([FIRST.expand(ROWS, 3), SECOND.expand(ROWS + 1, 3)])


def assert_twins_alike(function, operator):
    assert_rows_alike(*on_both_sides(function))
    ours, theirs = on_both_sides(lambda: our_operators_in(function))
    assert operator in ours - theirs


CROSSINGS = [
    (),
    (0.6, 2.0),
    (torch.tensor(0.6), torch.tensor(2.0)),
    (torch.tensor([0.2, 1, 0.7]), torch.tensor([1.0, 5, 30])),
    # A search over hyperparameters may stray beyond [0, 1].
    (1.5, 2),
    (-0.5, 2),
    (torch.tensor([-0.5, 1.5, 0.5]), 2),
    (SECOND > 0.5, 2),
]
MUTATIONS = [
    (),
    (2, 3),
    (torch.tensor(2.0), torch.tensor([1.0, 5, 30])),
    (50, 3),
    (-1,),
    (-SECOND + 1, 3),
    (SECOND > 0.5,),  # EvoMO's SMPSO passes a mask.
]


@pytest.mark.parametrize("options", CROSSINGS, ids=str)
def test_simulated_binary(options):
    def siblings():
        return torch.cat(crossover.simulated_binary(PARENTS, *options).chunk(2), 1)

    assert_twins_alike(siblings, "simulated_binary")
    assert_twins_alike(
        lambda: crossover.simulated_binary_half(PARENTS, *options), "simulated_binary"
    )


@pytest.mark.parametrize("name", ["simulated_binary", "simulated_binary_half"])
def test_simulated_binary_with_a_probability_for_each_pair(name):
    assert_twins_agree(f"evox.operators.crossover:{name}", torch.rand(8, 5), torch.rand(4, 1))


@pytest.mark.parametrize("options", MUTATIONS, ids=str)
def test_polynomial_mutation(options):
    # The genes lie near a bound, in the middle, and outside.
    lb, ub = torch.tensor([-0.125, -3, -1]), torch.tensor([2.0, 5, 1])
    points = FIRST.expand(ROWS, 3)
    assert_twins_alike(
        lambda: mutation.polynomial_mutation(points, lb, ub, *options), "polynomial_mutation"
    )


RATES = {
    "shared": torch.tensor(0.3),
    "by row": torch.tensor([0.1, 0.8]).repeat(ROWS // 2),
    "beyond [0, 1]": torch.tensor([-0.5, 1.5]).repeat(ROWS // 2),
}


def crossed_pairs_of_rows(rate):
    mutants, points = SECOND.expand(ROWS, 3), FIRST.expand(ROWS, 3)
    return crossover.DE_binary_crossover(mutants, points, rate).view(-1, 6)


@needs_evox_1_4
@pytest.mark.parametrize("rate", RATES)
def test_binary_crossover(rate):
    assert_twins_alike(lambda: crossed_pairs_of_rows(RATES[rate]), "differential_trial")


@pytest.mark.usefixtures("patched")
def test_binary_crossover_follows_the_paper_in_every_release():
    taken = (crossed_pairs_of_rows(RATES["shared"]).view(-1, 3) == SECOND).sum(1)
    assert has_shares(taken, [0, 0.7**2, 2 * 0.3 * 0.7, 0.3**2])


def test_binary_crossover_with_a_rate_for_each_gene():
    assert_twins_agree("evox.operators.crossover:DE_binary_crossover", *torch.rand(3, 9, 5))


@pytest.mark.parametrize(
    "rate", [0.1, 1.5, [0.2, 0.9] * (ROWS // 2)], ids=["low", "high", "by row"]
)
def test_exponential_crossover(rate):
    def taken_genes():
        mutants = torch.ones(ROWS, 5)
        taken = crossover.DE_exponential_crossover(mutants, 0 * mutants, torch.tensor(rate))
        return torch.column_stack([taken, taken @ 2.0 ** torch.arange(5)]).view(-1, 12)

    assert_twins_alike(taken_genes, "switch")


@pytest.mark.parametrize("pairs", [0, 1, 2, 7, [1, 0, 2, 1, 3]], ids=str)
def test_differential_sum(pairs):
    # So few rows show who stands in for a point's own, and a sum tells which rows it is of.
    points, own = 4.0 ** torch.arange(5)[:, None], torch.tensor([0, 1, 2, 4, 3])

    def draw():
        sums, first = crossover.DE_differential_sum(7, torch.tensor(pairs), own, points)
        return torch.cat([sums[:, 0], sums[:, 0].abs(), first])

    assert_rows_alike(*on_both_sides(lambda: torch.stack([draw() for _ in range(1500)])))
    assert "randint" in on_both_sides(lambda: our_operators_in(draw))[0]


@pytest.mark.parametrize("share", [0, 1e-4, 0.05, 1])
def test_random_one_of_the_best(share):
    costs = torch.randperm(ROWS).float()
    assert_twins_alike(lambda: selection.select_rand_pbest(share, costs[:, None], costs), "lexsort")


@pytest.mark.parametrize("size", [(), (1,), (4,)], ids=str)
def test_tournaments(size):
    first, last = torch.tensor([3, 1, 0, 1, 2, 0.5]), torch.tensor([0, 1, 1, 1, 0, 2])
    single, multiple = selection.tournament_selection, selection.tournament_selection_multifit
    assert_twins_alike(lambda: single(ROWS, first, *size), "_fair_tournament")
    assert_twins_alike(lambda: multiple(ROWS, [first, last], *size), "_fair_tournament")


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("size", [2, 5])
def test_tied_rows_win_equally_often(size):
    keys = torch.zeros(7)
    assert has_shares(selection.tournament_selection(ROWS, keys, size), [1] * 7)
    assert has_shares(selection.tournament_selection_multifit(ROWS, [keys, keys], size), [1] * 7)


@pytest.mark.usefixtures("patched")
def test_tournaments_refuse_a_column_of_costs():
    costs = torch.rand(6, 1)
    with pytest.raises(ValueError, match=r"fitness has shape \[6, 1\], expected \[n\]"):
        selection.tournament_selection(4, costs)
    with pytest.raises(ValueError, match="fitness has shape"):
        selection.tournament_selection_multifit(4, [costs, costs])


@pytest.mark.parametrize("name", ["RVEA", "RVEAa"])
def test_mating_pool(library, name):
    points = torch.arange(ROWS).float()[:, None].repeat(1, 2)
    points[~torch.isin(torch.arange(ROWS), torch.tensor([1, 2, 7, ROWS - 1]))] = torch.nan
    algorithm = types.SimpleNamespace(pop=points, pop_size=ROWS, device="cpu")
    pool = find(f"{library}.algorithms:{name}._mating_pool")
    assert_twins_alike(lambda: pool(algorithm), "_take_rows")


@pytest.mark.parametrize("sizes", [[9], [1, 8], [3, 2, 4]], ids=str)
def test_least_row(sizes):
    for costs in torch.randint(4, (20, 9)).float():  # Of tied rows, the first.
        path = "evox.algorithms.so.pso_variants.utils:min_by"
        assert_twins_agree(path, torch.rand(9, 2).split(sizes), costs.split(sizes))


@pytest.mark.usefixtures("default_float64")
@pytest.mark.parametrize("objectives", [2, 3, 5])
@pytest.mark.parametrize("count", [1, 40, 90])
def test_environmental_selection(objectives, count):
    path = "evox.operators.selection:nd_environmental_selection"
    assert_twins_agree(path, torch.rand(90, 4), torch.rand(90, objectives), count, rtol=1e-12)
