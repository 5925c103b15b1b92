"""A selection, crossover or mutation that the user gave an algorithm is still called."""

import functools

import pytest
import torch

from ..studies import DIMENSIONS, POPULATION, Study, build, dtlz2, evolve
from ..twins import find
from . import crossover, mutation, selection

pytestmark = [pytest.mark.quick, pytest.mark.usefixtures("patched")]

# HypE and MOEA/D ignore `selection_op`, with or without the patch.
SELECTING = ["NSGA2", "NSGA3", "RVEA", "RVEAa"]


def recording(points):
    """A study that appends to `points`."""
    return Study(lambda asked: points.append(asked) or dtlz2(asked * 1.0))


@pytest.mark.parametrize("name", SELECTING)
@pytest.mark.parametrize("role", ["selection", "crossover", "mutation"])
@pytest.mark.parametrize("looks_like_theirs", [False, True], ids=["plain", "wraps"])
def test_wrapper_of_the_librarys_own_is_called_to_the_same_end(
    library, name, role, looks_like_theirs
):
    def final_state(**options):
        torch.manual_seed(0)
        return evolve(build(library, name, **options), Study(dtlz2), 3, library).state_dict()

    def wrapper(*arguments):
        calls.append(arguments)
        return theirs(*arguments)

    theirs, calls = getattr(build(library, name), role), []
    given = functools.wraps(theirs)(wrapper) if looks_like_theirs else wrapper
    actual = final_state(**{f"{role}_op": given})
    assert len(calls) == 3
    torch.testing.assert_close(actual, final_state(), rtol=0, atol=0, equal_nan=True)


def namesake():
    def polynomial_mutation(x, lb, ub):
        return x + 10 * (torch.arange(DIMENSIONS) % 2 - 0.5)

    return polynomial_mutation


@pytest.mark.parametrize("name", [*SELECTING, "HypE"])
@pytest.mark.parametrize("looks_like_theirs", [False, True], ids=["plain", "wraps"])
def test_mutation_that_leaves_the_bounds_is_clamped(library, name, looks_like_theirs):
    asked, mutate = [], namesake()
    if looks_like_theirs:
        mutate = functools.wraps(mutation.polynomial_mutation)(mutate)
    evolve(build(library, name, mutation_op=mutate), recording(asked), 1, library)
    assert (asked[-1] == torch.arange(DIMENSIONS) % 2).all()


@pytest.mark.parametrize("name", ["NSGA2", "NSGA3"])
@pytest.mark.parametrize(
    "pool",
    [
        torch.tensor([3, -1, 3, 0]),
        torch.tensor([3, 1], dtype=torch.int32),
        torch.arange(POPULATION) % 2 == 0,
        [5, 2],
        slice(4, 8),
    ],
    ids=["int64", "int32", "mask", "list", "slice"],
)
def test_selection_may_give_any_kind_of_index(name, pool):
    asked, same = [], lambda x, *bounds: x
    options = {"selection_op": lambda *_: pool, "crossover_op": same, "mutation_op": same}
    evolve(build("evox", name, **options), recording(asked), 1)
    assert torch.equal(asked[1], asked[0][pool])


def test_rvea_takes_the_other_librarys_selection(library):
    pytest.importorskip("evomo")

    def final_state(select):
        torch.manual_seed(0)
        return evolve(build(library, "RVEA", selection_op=select, max_gen=9), Study(dtlz2), 8).fit

    evoxs, evomos = selection.ref_vec_guided, find("evomo.operators.selection:ref_vec_guided")
    for select in (evoxs, evomos):
        expected = final_state(functools.partial(select))
        torch.testing.assert_close(final_state(select), expected, rtol=0, atol=0, equal_nan=True)
    assert not final_state(evoxs).allclose(final_state(evomos), equal_nan=True)


@pytest.mark.parametrize("name", ["NSGA2", "NSGA3"])
@pytest.mark.parametrize("dtype", [torch.bool, torch.int64], ids=str)
def test_discrete_genes_stay_discrete(name, dtype):
    def mutate(x, lb, ub):
        return x ^ (torch.rand(x.shape) < 0.1)

    def costs(points):
        return torch.stack([points[:, :4].sum(1), points[:, 4:].sum(1), points[:, 0] * 1], 1) * 1.0

    lb, ub = torch.zeros(DIMENSIONS, dtype=dtype), torch.ones(DIMENSIONS, dtype=dtype)
    algorithm = build("evox", name, mutation_op=mutate, crossover_op=lambda x: x.roll(1, 0))
    algorithm.lb, algorithm.ub, algorithm.pop = lb, ub, (algorithm.pop < 0.5).to(dtype)
    algorithm = evolve(algorithm, Study(costs), 15)
    assert algorithm.pop.dtype == dtype
    assert torch.equal(algorithm.fit, costs(algorithm.pop))
    assert algorithm.fit.sum(1).mean() < 1


def test_integer_parents_have_real_children():
    parents = torch.tensor([0, 4]).repeat_interleave(50)[:, None]
    bounds = torch.tensor([0]), torch.tensor([4])
    for children in (
        crossover.simulated_binary(parents),
        crossover.simulated_binary_half(parents),
        mutation.polynomial_mutation(parents, *bounds),
    ):
        assert children.frac().any()
