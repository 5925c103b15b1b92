import itertools
from math import inf, nan

import pytest
import torch

from evox_ops import crowding_distance, non_dominate_rank
from tests.families.pareto import reference
from tests.support.checks import assert_matches, refuses
from tests.support.known_answers import KnownAnswer, check_known_answers, floats, integers


def ranks(values):
    return integers(values, torch.int32)


LINE = [[0, 3, 1], [1, 2, 1], [2, 1, 1], [3, 0, 1]]
KNOWN_ANSWERS = {
    "repeated rows share a rank": KnownAnswer(
        non_dominate_rank, floats([[1, 1], [1, 1], [2, 2], [0, 3]]), gives=ranks([0, 0, 1, 0])
    ),
    "no points": KnownAnswer(non_dominate_rank, torch.ones(0, 2), gives=ranks([])),
    "without nan_last a row with a NaN has rank 0 and dominates nothing": KnownAnswer(
        non_dominate_rank,
        floats([[0, nan], [1, 1], [nan, 9], [2, 2]]),
        None,
        False,
        gives=ranks([0, 0, 0, 1]),
    ),
    "infinities are ordinary": KnownAnswer(
        non_dominate_rank, floats([[inf, inf], [-inf, inf], [0, inf]]), gives=ranks([2, 0, 1])
    ),
    "zeros of either sign are equal": KnownAnswer(
        non_dominate_rank, floats([[0.0, -0.0], [-0.0, -0.0]]), gives=ranks([0, 0])
    ),
    "integers keep their digits": KnownAnswer(
        non_dominate_rank, integers([[2**62 + 1], [2**62]]), gives=ranks([1, 0])
    ),
    "a smaller violation dominates": KnownAnswer(
        non_dominate_rank,
        floats([[0, 0], [5, 5], [1, 1], [2, 2]]),
        floats([3, 0, 1, 1]),
        gives=ranks([3, 0, 1, 2]),
    ),
    "all violations up to 0 are equal, and so are NaN and inf": KnownAnswer(
        non_dominate_rank,
        floats([[3], [2], [1], [1], [0], [2]]),
        floats([-inf, -1, -0.0, inf, nan, -nan]),
        False,
        gives=ranks([2, 1, 0, 4, 3, 5]),
    ),
    "integer violations keep their digits": KnownAnswer(
        non_dominate_rank, floats([[0], [1]]), integers([2**62 + 1, 2**62]), gives=ranks([1, 0])
    ),
    "without nan_last a row with a NaN joins the first front of its violation": KnownAnswer(
        non_dominate_rank,
        floats([[0], [nan], [1], [2], [0]]),
        floats([0, 1, 1, 1, 2]),
        False,
        gives=ranks([0, 1, 1, 2, 3]),
    ),
    "a failed evaluation comes last": KnownAnswer(
        non_dominate_rank, floats([[nan, nan], [1, 1], [2, 2]]), gives=ranks([2, 0, 1])
    ),
    "also through torch.ops": KnownAnswer(
        torch.ops.evox_ops.non_dominate_rank,
        floats([[0, nan], [1, 1], [2, 2]]),
        gives=ranks([2, 0, 1]),
    ),
    "nan_last leaves no rank unused": KnownAnswer(
        non_dominate_rank,
        floats([[nan], [0], [5], [6]]),
        floats([0, nan, inf, inf]),
        True,
        gives=ranks([2, 2, 0, 1]),
    ),
    "nan_last with nothing else": KnownAnswer(
        non_dominate_rank, floats([[nan], [1]]), floats([1, nan]), True, gives=ranks([0, 0])
    ),
    "a constant objective adds 0": KnownAnswer(
        crowding_distance, floats(LINE), gives=floats([inf, 4 / 3, 4 / 3, inf])
    ),
    "but has a first and a last row": KnownAnswer(
        crowding_distance, floats(LINE)[[1, 0, 2, 3]], gives=floats([inf, inf, 4 / 3, inf])
    ),
    "masked rows are nobody's neighbours": KnownAnswer(
        crowding_distance,
        floats([[0], [1], [2], [4], [8], [99]]),
        torch.tensor([True, False, True, True, True, False]),
        gives=floats([inf, -inf, 0.5, 0.75, inf, -inf]),
    ),
    "the range is that of the finite values": KnownAnswer(
        crowding_distance, floats([[0], [1], [2], [inf]]), gives=floats([inf, 1, inf, inf])
    ),
    "a NaN neighbour adds 0": KnownAnswer(
        crowding_distance, floats([[0], [1], [2], [nan]]), gives=floats([inf, 1, 0, inf])
    ),
    "unless the other is infinite": KnownAnswer(
        crowding_distance, floats([[-inf], [1], [nan]]), gives=floats([inf, inf, inf])
    ),
    "the two zeros have no negative range": KnownAnswer(
        crowding_distance, floats([[-inf], [0.0], [-0.0], [inf]]), gives=floats([inf] * 4)
    ),
    "infinities have no range": KnownAnswer(
        crowding_distance, floats([[-inf], [inf], [inf], [inf]]), gives=floats([inf, 0, 0, inf])
    ),
    "a range beyond float64 does not overflow": KnownAnswer(
        crowding_distance,
        floats([[-1e308], [0], [5e307], [1e308]], torch.float64),
        gives=floats([inf, 0.75, 0.5, inf], torch.float64),
    ),
    "a subnormal range keeps its digits": KnownAnswer(
        crowding_distance,
        floats([[0], [5e-324], [1.5e-323], [2e-323]], torch.float64),
        gives=floats([inf, 0.75, 0.75, inf], torch.float64),
    ),
    "a range beyond float32 is not infinite": KnownAnswer(
        crowding_distance, floats([[-3e38], [0], [3e38]]), gives=floats([inf, 1, inf])
    ),
    "integers are subtracted exactly": KnownAnswer(
        crowding_distance,
        integers([[0], [1], [2], [4]]) + 2**62,
        gives=floats([inf, 0.5, 0.75, inf]),
    ),
}

X = torch.ones(3, 2)
ONE = torch.ones(())
REFUSALS = [
    (non_dominate_rank, ([[1.0]],), TypeError, "x"),
    (non_dominate_rank, (X[0],), ValueError, "x"),
    (non_dominate_rank, (X.cfloat(),), TypeError, "x"),
    (non_dominate_rank, (ONE.expand(2**31, 2),), ValueError, "x"),
    (non_dominate_rank, (ONE.expand(4, 2**60),), ValueError, "overflows"),
    (non_dominate_rank, (X, [0.0] * 3), TypeError, "cv"),
    (non_dominate_rank, (X, X), ValueError, "cv"),
    (non_dominate_rank, (X, ONE), ValueError, "cv"),
    (non_dominate_rank, (X, X[:, 0].cfloat()), TypeError, "cv"),
    (non_dominate_rank, (X, X[:, 0].to("meta")), RuntimeError, "cv"),
    (non_dominate_rank, (X, None, 1), TypeError, "nan_last"),
    (crowding_distance, (ONE,), ValueError, "costs"),
    (crowding_distance, (X, [True] * 3), TypeError, "mask"),
    (crowding_distance, (X, torch.ones(3)), TypeError, "mask"),
    (crowding_distance, (X, X.bool()), ValueError, "mask"),
    (crowding_distance, (X, X[0].bool()), ValueError, "mask"),
    (crowding_distance, (X, X[:, 0].bool().to("meta")), RuntimeError, "mask"),
]


@pytest.mark.quick
@pytest.mark.parametrize("name", KNOWN_ANSWERS)
def test_known_answer(name, device):
    check_known_answers({name: KNOWN_ANSWERS[name]}, device)


@pytest.mark.inductor
def test_known_answers_compiled(compiled, device):
    check_known_answers(KNOWN_ANSWERS, device, lambda f: compiled(f, backend="inductor"))


@pytest.mark.quick
@pytest.mark.parametrize(("function", "args", "error", "argument"), REFUSALS)
def test_refusal(function, args, error, argument):
    with refuses(function.__name__, error, argument):
        function(*args)


def independent(points, objectives):
    return torch.rand(points, objectives)


def tied(points, objectives):
    return torch.randint(4, (points, objectives)).float()


def repeated(points, objectives):
    return torch.rand(points // 5, objectives)[torch.randint(points // 5, (points,))]


def with_inf_and_nan(points, objectives):
    palette = floats([-inf, inf, nan, -nan, 0.0, -0.0])
    specials = palette[torch.randint(len(palette), (points, objectives))]
    return specials.where(torch.rand_like(specials) < 0.15, torch.randn_like(specials))


def one_front(points, objectives):
    """Integers with a constant sum."""
    x = torch.randint(10_000, (points, objectives)).float()
    x[:, -1] -= x.sum(-1)
    return x


def a_front_each(points, objectives):
    return torch.randperm(points).float()[:, None].repeat(1, objectives)


def near_a_diagonal(points, objectives):
    """Many small fronts, whose points are too close for a coarse comparison to tell apart."""
    return a_front_each(points, objectives) + 8 * torch.rand(points, objectives)


def long_staircases(points, objectives):
    """The last two objectives conflict, but for rare points that beat long stretches of others."""
    x = torch.rand(points, objectives)
    x[:, -1] = torch.randint(2, (points,)) - x[:, max(objectives - 2, 0)]
    x[:, -1] -= (torch.rand(points) < 8 / points) * torch.rand(points)
    return x


KINDS = [
    independent,
    tied,
    repeated,
    with_inf_and_nan,
    one_front,
    a_front_each,
    near_a_diagonal,
    long_staircases,
]


@pytest.mark.parametrize("kind", KINDS)
def test_one_to_ten_objectives(kind, device):
    for objectives in range(1, 11):
        x = kind(400, objectives)
        assert_matches(non_dominate_rank(x.to(device)), reference.non_dominate_rank(x), sample=x)
        assert_matches(crowding_distance(x.to(device)), reference.crowding_distance(x), sample=x)


def violations(points, levels):
    """About a third are feasible. The rest take so many values."""
    return (torch.randint(-levels // 2, levels + 1, (points,)) / 7).float()


@pytest.mark.parametrize("nan_last", [False, True])
@pytest.mark.parametrize("kind", [independent, tied, with_inf_and_nan, one_front])
def test_constraints_with_one_to_ten_objectives(kind, nan_last, device):
    # The groups of equal violation run from one point to a third of them.
    for objectives, levels in itertools.product(range(1, 11), [1, 6, 20, 10_000]):
        x, cv = kind(300, objectives), violations(300, levels)
        cv = cv.where(torch.rand(300) < 0.9, with_inf_and_nan(300, 1)[:, 0])
        expected = reference.non_dominate_rank(x, cv, nan_last)
        assert_matches(non_dominate_rank(x.to(device), cv.to(device), nan_last), expected)


@pytest.mark.parametrize("objectives", [1, 2, 3, 10])
def test_constrained_ranks_are_evomos(objectives):
    evomo = pytest.importorskip("evomo.operators.selection.non_dominate")
    for kind, levels in itertools.product([tied, with_inf_and_nan], [3, 10_000]):
        x, cv = kind(200, objectives), violations(200, levels)
        cv[:3] = inf
        assert_matches(non_dominate_rank(x, cv, nan_last=False), evomo.non_dominate_rank(x, cv))


@pytest.mark.cpu_kernels
def test_large_constrained_set_on_one_thread_and_several(set_num_threads, device):
    grid = torch.cartesian_prod(*[torch.arange(17)] * 4)
    grid = grid[torch.randperm(len(grid))].to(device)
    # Each value of the first coordinate has a grid of the others, with 49 fronts.
    expected = (49 * (16 - grid[:, 0]) + grid[:, 1:].sum(-1)).int()
    for threads in (1, 3):
        set_num_threads(threads)
        assert_matches(non_dominate_rank(grid, 16 - grid[:, 0]), expected)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("objectives", [3, 5])
@pytest.mark.parametrize("kind", [with_inf_and_nan, one_front, near_a_diagonal, long_staircases])
def test_large_set_on_one_thread_and_several(kind, objectives, set_num_threads, device):
    x = kind(8_300 if objectives > 3 else 5_000, objectives)
    expected = reference.non_dominate_rank(x)
    for threads in (1, 3):
        set_num_threads(threads)
        assert_matches(non_dominate_rank(x.to(device)), expected)


def a_few_fronts(points, objectives):
    x = one_front(points, objectives)
    return x + 400 * (torch.rand(points, 1) < 0.3) * torch.rand(points, objectives)


def tied_front(points, objectives):
    """Each column has few values, and some points lie just behind the front."""
    x = torch.randint(40, (points, objectives)).float()
    x[:, -1] = (torch.rand(points) < 0.1).float() - x[:, :-1].sum(-1)
    return x


def front_then_a_chain(points, objectives):
    """The sweep meets one large front first, and then points that dominate each other."""
    x = one_front(points, objectives)
    x[: points // 3] = 10_000 + near_a_diagonal(points // 3, objectives)
    x[: points // 3, -1] -= 30_000
    return x


# The tree takes over from a front of 1024 points if 2048 are left. It grows a level at 4097.
@pytest.mark.cpu_kernels
@pytest.mark.parametrize(
    ("kind", "points"),
    [
        *((one_front, points) for points in (3_071, 3_072, 4_096, 4_097)),
        *((kind, 4_500) for kind in (a_few_fronts, tied_front, front_then_a_chain, independent)),
    ],
)
def test_large_fronts_of_four_objectives(kind, points, set_num_threads, device):
    x = kind(points, 4)
    expected = reference.non_dominate_rank(x)
    # A better group comes first, so that the ranks do not start at 0.
    both, cv = torch.cat([x, x[:1]]).to(device), (torch.arange(points + 1) < points).to(device)
    for threads in (1, 3):
        set_num_threads(threads)
        assert_matches(non_dominate_rank(x.to(device)), expected)
        assert_matches(non_dominate_rank(both, cv)[:-1], expected + 1)


# A front's cells are halved at 512 members.
@pytest.mark.cpu_kernels
@pytest.mark.parametrize("kind", [one_front, a_few_fronts, tied_front, front_then_a_chain])
def test_large_fronts_of_five_objectives(kind, set_num_threads, device):
    x = kind(4_700, 5)
    expected = reference.non_dominate_rank(x)
    for threads in (1, 3):
        set_num_threads(threads)
        assert_matches(non_dominate_rank(x.to(device)), expected)


@pytest.mark.parametrize("objectives", [4, 5])
def test_constant_objectives(objectives, device):
    for is_constant in itertools.product([False, True], repeat=objectives):
        x = torch.rand(2, 70, objectives).masked_fill(torch.tensor(is_constant), 0.5)
        x[1, 0] += 1  # The last point in order is the only one to differ.
        assert_matches(non_dominate_rank(x.to(device)), reference.non_dominate_rank(x))


@pytest.mark.cpu_kernels
@pytest.mark.parametrize(("objectives", "side"), [(1, 70_000), (2, 270), (3, 42), (4, 17)])
def test_large_grid_ranks_by_the_sum_of_the_coordinates(objectives, side, device):
    grid = torch.cartesian_prod(*[torch.arange(side)] * objectives).view(-1, objectives)
    grid = grid[torch.randperm(len(grid))]
    assert_matches(non_dominate_rank(grid.to(device)), grid.sum(-1).int())


@pytest.mark.parametrize("points", [63, 64, 65, 128, 129])
@pytest.mark.parametrize("kind", [independent, a_front_each])
def test_sets_that_end_near_the_edge_of_a_block(kind, points, device):
    x = torch.stack([kind(points, 4) for _ in range(3)])
    assert_matches(non_dominate_rank(x.to(device)), reference.non_dominate_rank(x))


def test_batch_dims_that_do_not_merge(device):
    x, mask = torch.rand(3, 2, 9, 2), torch.rand(3, 2, 9) < 0.7
    swapped = [tensor.to(device).transpose(0, 1) for tensor in (x, mask)]
    assert_matches(non_dominate_rank(swapped[0]).transpose(0, 1), reference.non_dominate_rank(x))
    assert_matches(
        crowding_distance(*swapped).transpose(0, 1), reference.crowding_distance(x, mask)
    )


def test_crowding_distance_has_no_gradient(device):
    assert not crowding_distance(torch.rand(5, 2, device=device, requires_grad=True)).requires_grad


@pytest.mark.usefixtures("default_float64")
def test_crowding_distance_of_integers_has_the_default_dtype(device):
    distances = crowding_distance(integers([[0], [1], [2], [3]]).to(device))
    assert_matches(distances, floats([inf, 2 / 3, 2 / 3, inf], torch.float64))
