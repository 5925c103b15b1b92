import torch

from tests.families.pareto import reference
from tests.support.entry import Operator, PrivateOperator, Samples
from tests.support.samples import another_dtype, small_shape
from tests.support.tensors import DTYPES, ordinary, special

SMALL_SHAPES = [
    *[(19, objectives) for objectives in (1, 2, 3, 4)],
    (2, 3, 7, 2),
    (1, 3),
    (2, 3),
    (0, 2),
    (0, 4, 2),
    (4, 0),
]
LARGE_SHAPES = [(301, 1), (523, 2), (523, 3), (523, 4), (301, 10), (3, 70, 5), (29, 131, 3)]


def correlated(x):
    """All objectives but the last agree, so that some points dominate, however many there are."""
    return torch.cat([x[..., :-1].sort(dim=-2, descending=True).values, x[..., -1:]], dim=-1)


def mostly_one_front(x):
    """The first two objectives conflict, but for every tenth point."""
    is_behind = torch.arange(len(x)) % 10 == 0
    return torch.cat([x[:, :1], (is_behind / 100 - x[:, 0])[:, None], x[:, 2:]], dim=-1)


def mask_for(make, shape):
    return make(*shape[:-1], dtype=torch.bool, values=ordinary)


def with_constraints(make, costs):
    """Violations that are often equal, or not, in any dtype."""
    dtype, values = make.choose((make.dtype, *DTYPES)), make.choose((special, ordinary))
    return costs, make(*costs.shape[:-1], dtype=dtype, values=values)


def small_rank(make):
    for shape in SMALL_SHAPES:
        yield (make(*shape),)
    yield make(2, 9, 2), None, False
    for turn, shape in enumerate([(19, 2), (19, 4), (2, 3, 7, 2), (0, 2), (4, 0)]):
        yield make(*shape), make(*shape[:-1], values=special), turn % 2 == 1
    yield make(2, 19, 3), make(2, 19, dtype=another_dtype(make.dtype)), True


def large_rank(make):
    for shape in LARGE_SHAPES:
        yield (make(*shape),)
        yield *with_constraints(make, make(*shape)), make.choose((False, True))
    yield (make(301, 35, domain=correlated),)
    if make.dtype == torch.float32:  # The tree sees only the order of the costs.
        yield (make(3_700, 4, values=ordinary, domain=mostly_one_front),)


def typical(make, rows, columns):
    return (make(rows, columns, domain=correlated),)


def typical_constrained(make, rows, columns):
    return *typical(make, rows, columns), make(rows, values=special), True


def random_costs(make, rng):
    batch = [rng.randint(0, 3) for _ in range(rng.randint(0, 2))]
    points = rng.randint(0, rng.choice([5, 200]))
    return make(*batch, points, rng.randint(1, 10))


def random_rank(make, rng):
    costs, cv = with_constraints(make, random_costs(make, rng))
    return costs, rng.choice([None, cv]), rng.choice([False, True])


def small_crowding(make):
    yield (make(19, 3),)
    yield make(2, 5, 2), None
    for shape in SMALL_SHAPES:
        yield make(*shape), mask_for(make, shape)


def large_crowding(make):
    for shape in LARGE_SHAPES:
        yield make(*shape), mask_for(make, shape)
    yield (make(9_001, 2),)


def random_crowding(make, rng):
    costs = random_costs(make, rng)
    return costs, rng.choice([None, mask_for(make, costs.shape)])


def rowwise_rank(make, rows):
    return (make(rows, 9, 3),)


def rowwise_crowding(make, rows):
    return make(rows, 9, 3), make(rows, 9, dtype=torch.bool)


def private_rank(make, rng):
    costs = make(*small_shape(rng, min_rank=2))
    return costs, rng.choice([None, make(*costs.shape[:-1])]), rng.choice([False, True])


def private_crowding(make, rng):
    costs = make(*small_shape(rng, min_rank=2))
    return costs, rng.choice([None, make(*costs.shape[:-1], dtype=torch.bool)])


RANK = Samples(small_rank, large_rank, typical_constrained, random_rank, rowwise_rank)
CROWDING = Samples(small_crowding, large_crowding, typical, random_crowding, rowwise_crowding)

OPERATORS = [
    Operator(
        name,
        "pareto",
        getattr(reference, name),
        samples,
        signature,
        differentiable=False,
        onnx_refuses=DTYPES,
    )
    for name, samples, signature in [
        ("non_dominate_rank", RANK, "x, cv=None, nan_last=True"),
        ("crowding_distance", CROWDING, "costs, mask=None"),
    ]
]

PRIVATE_OPERATORS = [
    PrivateOperator(f"_{name}", sample, getattr(reference, name), public)
    for name, sample, public in [
        ("non_dominate_rank", private_rank, "non_dominate_rank"),
        ("crowding_distance", private_crowding, "crowding_distance"),
        ("first_front", lambda make, rng: private_rank(make, rng)[:1], "non_dominate_rank"),
    ]
]
