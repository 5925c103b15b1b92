"""What the four operators on genes draw. Each check is also shown to fail on a planted fault."""

import pytest
import torch

from evox_ops import differential_trial, polynomial_mutation, simulated_binary, swarm_step
from tests.families.variation.statistics import (
    are_alike,
    are_independent,
    follows,
    has_share,
    has_shares,
)
from tests.support.checks import assert_same_bits, import_with
from tests.support.tensors import FLOATS, Maker, arbitrary_bits

ROWS, COLUMNS = 10_000, 30

for_each_precision = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


def filled(value, device="cpu", dtype=torch.float32, shape=(ROWS, COLUMNS)):
    return torch.full(shape, value, dtype=dtype, device=device)


# Simulated binary crossover


def children(*options, device="cpu", dtype=torch.float32, cross=simulated_binary):
    """Of the parents 1 and -1, so that a child's magnitude is the spread factor."""
    ones = filled(1, device, dtype)
    return cross(torch.cat([ones, -ones]), *options).chunk(2)


@pytest.mark.quick
@for_each_precision
@pytest.mark.parametrize("index", [0, 2.5, 20])
def test_spread_factor_is_deb_and_agrawals(index, dtype, device):
    def distribution(beta):
        return torch.where(beta <= 1, beta ** (index + 1) / 2, 1 - beta ** -(index + 1) / 2)

    def fits(given):
        first, _ = children(1, given, device=device, dtype=dtype)
        return follows(first[first != 1].abs(), distribution)

    assert fits(index)
    assert not fits(index + 1)


@pytest.mark.parametrize("probability", [1, 0.9, 0.1])
def test_a_gene_crosses_with_half_the_probability(probability, device):
    def fits(given):
        return has_share(children(given, 2, device=device)[0] != 1, probability / 2)

    assert fits(probability)
    assert not fits(0.9 * probability)


@pytest.mark.parametrize("probability", [1, 0.3])
def test_children_lie_about_their_parents_mean_and_swap_by_a_fair_coin(probability, device):
    first, second = children(probability, 2, device=device)
    torch.testing.assert_close(first, -second)
    crossed = first[first != 1]
    swaps, spreads = crossed < 0, crossed.abs().log().mul(3).clamp(-2, 1).floor()
    assert has_share(swaps, 0.5)
    assert not has_share(swaps & (torch.rand_like(crossed) < 0.95), 0.5)
    assert are_independent(swaps, spreads)
    assert not are_independent(swaps & (crossed > -2), spreads)


def test_spread_factor_does_not_depend_on_the_probability(device):
    def spreads(*options):
        first, _ = children(*options, device=device)
        return first[first != 1]

    assert are_alike(spreads(0.2, 2), spreads(1, 2))
    assert not are_alike(spreads(0.2, 3), spreads(1, 2))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_gene_that_does_not_cross_is_copied_exactly(dtype, device):
    """The parents' mean plus half their difference would lose the smaller one."""
    x = Maker(dtype, device, arbitrary_bits)(2_001, 30).nan_to_num(0.0)
    torch.manual_seed(1)
    result = simulated_binary(x, 0.8, 0)
    torch.manual_seed(1)
    ones = torch.ones(2_001, 30, device=device)
    is_copied = simulated_binary(ones.cumsum(0), 0.8, 0) == ones.cumsum(0)[:-1]
    assert has_share(is_copied[:1_000], 0.6)
    assert_same_bits(result[is_copied], x[:-1][is_copied])


def test_crossover_is_evoxs():
    theirs = import_with("evox", "evox.operators.crossover").simulated_binary
    expected = children(0.9, 5, cross=theirs)
    for child in range(2):
        assert are_alike(children(0.9, 5)[child], expected[child])
        assert not are_alike(children(0.9, 6)[child], expected[child])
        assert not are_alike(children(0.85, 5)[child], expected[child])


# Polynomial mutation


@pytest.mark.parametrize("expected", [1, 0.25, 12])
def test_pro_m_genes_of_a_row_mutate(expected, device):
    def fits(given):
        is_moved = polynomial_mutation(filled(0.5, device), 0, 1, given, 2) != 0.5
        return has_share(is_moved, expected / COLUMNS)

    assert fits(expected)
    assert not fits(1.25 * expected)


def test_every_gene_mutates_if_pro_m_is_d_or_more(device):
    for pro_m in (COLUMNS, 1e30):
        assert (polynomial_mutation(filled(0, device, torch.float64), -1, 1, pro_m) != 0).all()


@pytest.mark.cpu_kernels
@pytest.mark.parametrize(("expected", "planted"), [(1, 3), (40, 48)])
def test_probability_of_mutation_among_a_million_genes(expected, planted, device):
    row = torch.zeros(1, 10**6, device=device)

    def fits(given, rows=64):
        moved = sum(polynomial_mutation(row, -1, 1, given).count_nonzero() for _ in range(rows))
        return abs(moved - rows * expected) < 5 * (rows * expected) ** 0.5

    assert fits(expected)
    assert not fits(planted)


@pytest.mark.quick
@for_each_precision
@pytest.mark.parametrize("index", [0, 20])
@pytest.mark.parametrize("place", [0.02, 0.5, 0.75])
def test_step_is_polynomial_and_ends_at_the_bounds(place, index, dtype, device):
    """Each side has half of the steps, with Deb and Goyal's density (1 - |step|)^index."""
    low, span = -3, 8

    def distribution(y):
        step = (y - low) / span - place
        room = torch.where(step < 0, place, 1 - place)
        within = (1 - (1 - step.abs()) ** (index + 1)) / (1 - (1 - room) ** (index + 1))
        return 0.5 + step.sign() * within / 2

    def fits(given):
        x = filled(low + place * span, device, dtype)
        return follows(polynomial_mutation(x, low, low + span, COLUMNS, given), distribution)

    assert fits(index)
    assert not fits(index + 1)


@pytest.mark.parametrize("start", [0, 1, -5, 7])
def test_gene_at_or_beyond_a_bound_leaves_it_half_of_the_time(start, device):
    def fits(pro_m):
        result = polynomial_mutation(filled(start, device), 0, 1, pro_m, 2)
        return has_share((result > 1e-6) & (result < 1 - 1e-6), 0.5)

    assert fits(COLUMNS)
    assert not fits(0.95 * COLUMNS)


@pytest.mark.parametrize("start", [0.125, 0.5, 2])
def test_mutation_is_evoxs(start):
    theirs = import_with("evox", "evox.operators.mutation").polynomial_mutation

    def mutated(mutate, *options):
        bounds = torch.zeros(COLUMNS), torch.ones(COLUMNS)
        # At a bound, the two may round a step of 0 differently.
        return mutate(filled(start), *bounds, *options).round(decimals=4)

    expected = mutated(theirs, 24, 3)
    assert are_alike(mutated(polynomial_mutation, 24, 3), expected)
    assert not are_alike(mutated(polynomial_mutation, 24, 4), expected)
    assert not are_alike(mutated(polynomial_mutation, 22, 3), expected)


# Differential evolution


def taken(rate, device, shape=(ROWS, COLUMNS)):
    """Which genes come from the mutant, which is 1 where the row is 0."""
    x = torch.zeros(shape[0] + 1, shape[1], device=device)
    x[0] = 1
    donors = torch.zeros(1, 1, dtype=torch.int64, device=device)
    return differential_trial(x, donors, 0.5, rate, 0, 1)[1:] == 1


@pytest.mark.quick
@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_genes_come_from_the_mutant_at_the_rate(rate, device):
    share = rate + (1 - rate) / COLUMNS
    assert has_share(taken(rate, device), share)
    assert not has_share(taken(rate - 0.01, device), share)


@pytest.mark.parametrize(("rows", "columns"), [(20_000, 3), (20_000, 30), (2_000, 2_500)])
def test_one_gene_of_each_row_is_forced_and_any_may_be(rows, columns, device):
    is_taken = taken(0, device, (rows, columns))
    assert (is_taken.sum(1) == 1).all()
    forced, bins = is_taken.nonzero()[:, 1], min(columns, 10)
    for labels in (forced * bins // columns, forced % bins):
        assert has_shares(labels, [1] * bins)
        assert not has_shares(labels.where(torch.rand(rows, device=device) < 0.9, 0), [1] * bins)


@pytest.mark.parametrize("pairs", [0, 1, 2, 5])
def test_a_gene_is_its_rows_own_or_the_mutants(pairs, device):
    x = torch.randint(-99, 99, (50, 40), device=device).float()
    donors = torch.randint(50, (50, 1 + 2 * pairs), device=device)
    mutant = x[donors[:, 0]] + 0.25 * (x[donors[:, 1::2]] - x[donors[:, 2::2]]).sum(1)
    result = differential_trial(x, donors, 0.25, 0.5, -80, 90)
    is_own, is_mutant = result == x.clamp(-80, 90), result == mutant.clamp(-80, 90)
    assert (is_own | is_mutant).all()
    assert min((~is_own).sum(), (~is_mutant).sum()) > 700


# Particle swarm


def factors(device, dtype=torch.float32, pulls=(1, 1)):
    """r1 and r2 of one call, each from the same seed with the other best out of the way."""
    zeros, one = filled(0, device, dtype), torch.ones(1, device=device)

    def velocity(*bests):
        torch.manual_seed(1)
        return swarm_step(zeros, zeros, *bests, 0.5, *pulls, -9, 9).velocity

    return velocity(one, zeros), velocity(zeros, one)


@pytest.mark.quick
@for_each_precision
def test_both_factors_are_uniform(dtype, device):
    def fit(pulls):
        return [follows(r, lambda r: r.clamp(0, 1)) for r in factors(device, dtype, pulls)]

    assert fit((1, 1)) == [True, True]
    assert fit((0.98, 1)) == [False, True]
    assert fit((1, 1.02)) == [True, False]


@pytest.mark.parametrize("bins", [8, 128])
def test_the_factors_are_independent(bins, device):
    first, second = ((bins * r).floor() for r in factors(device))
    assert are_independent(first, second)
    assert not are_independent(first, second.where(torch.rand_like(first) < 0.98, first))


def test_velocity_is_not_clamped_and_moves_the_particle(device):
    r1, r2 = factors(device, torch.float64)
    x, v, own, best = torch.randn(4, ROWS, COLUMNS, dtype=torch.float64, device=device)
    torch.manual_seed(1)
    result = swarm_step(x, v, own, best[0], 0.6, 2.5, 0.8, -1, 2)
    expected = 0.6 * v + 2.5 * r1 * (own - x) + 0.8 * r2 * (best[0] - x)
    torch.testing.assert_close(result.velocity, expected)
    torch.testing.assert_close(result.x, (x + expected).clamp(-1, 2))


# Coefficients that are tensors. Of the rows 1, 2, ..., the first two have flags in the share p.

FLAGS = {
    "pro_c": lambda x, p: simulated_binary(x, 2 * p, 2) != x,
    "pro_m": lambda x, p: polynomial_mutation(x, 0, 9, p * x.shape[-1], 2) != x,
    "rate": lambda x, p: differential_trial(x, 6 - x[..., :1].long(), 1, p, 0, 9) != x,
    "phi_p": lambda x, p: swarm_step(x, x, x + 1, x, 0, 1 / p, 0, 0, 9).velocity < 1,
}


@pytest.mark.parametrize("name", FLAGS)
@pytest.mark.parametrize("owner", ["set", "row", "column", "sample"])
def test_each_has_its_own_coefficient(name, owner, device):
    x = torch.ones(2, 6, 10_000, device=device).cumsum(1)
    shares, flags = torch.tensor([0.1, 0.4], device=device), FLAGS[name]
    parts = {
        "set": lambda: flags(x, shares.view(2, 1, 1))[:, :2],
        "row": lambda: flags(x, shares.repeat(3)[:, None])[:, :2].transpose(0, 1),
        "column": lambda: flags(x, shares.repeat(5_000))[:, :2].reshape(-1, 2).T,
        "sample": lambda: torch.vmap(flags, randomness="different")(x, shares)[:, :2],
    }[owner]()
    assert [has_share(part, 0.1) for part in parts] == [True, False]
    assert [has_share(part, 0.4) for part in parts] == [False, True]
