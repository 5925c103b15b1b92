import torch

from tests.families.search import reference
from tests.support.checks import Match, assert_matches, on_cpu, tensors_in
from tests.support.entry import Fuzzing, Operator, PrivateOperator, Samples
from tests.support.samples import another_dtype, broadcastable_to, small_shape
from tests.support.tensors import DTYPES, FLOATS

METRICS = ("euclidean", "angle", "plus")

# The shapes of x and of y.
SMALL_SHAPES = [
    ((5, 3), (19, 3)),
    ((2, 1, 3, 2), (3, 4, 2)),
    ((2, 4, 1), (3, 1)),
    ((0, 2), (3, 2)),
    ((3, 2), (0, 2)),
    ((2, 0), (3, 0)),
    ((0, 3, 2), (4, 2)),
]
# The first is searched in a tree, and the others are scanned.
LARGE_SHAPES = [((401, 2), (131, 2)), ((3, 21, 5), (3, 270, 5)), ((2, 19, 35), (67, 35))]


class Nearest(Operator):
    def check(self, result, sample):
        expected = reference.Neighbours(*on_cpu(sample)).nearest_to(tensors_in(result))
        assert_matches(result, expected, self.match, (str(self), *sample))


def small_nearest(make):
    for turn, shapes in enumerate(SMALL_SHAPES):
        yield *(make(*shape) for shape in shapes), 1 + turn % 2, METRICS[turn % 3]
    yield (make(2, 4, 3),)
    yield make(4, 3), None, 5, "angle"
    yield make(3, 2), make(5, 2, dtype=torch.float32 if make.dtype.itemsize == 2 else make.dtype)


def large_nearest(make):
    for turn, shapes in enumerate(LARGE_SHAPES):
        metric = METRICS[(turn + FLOATS.index(make.dtype)) % 3]
        yield *(make(*shape) for shape in shapes), make.choose((1, 3, 20)), metric


def typical_points(make, rows, columns, domain=None):
    candidates = rows if rows < 100 else 17  # The reference takes long over many.
    return make(rows, columns, domain=domain), make(candidates, columns, domain=domain)


def typical_nearest(make, rows, columns):
    return *typical_points(make, rows, columns), 2


def random_points(make, rng):
    batch, columns = [rng.randint(0, 3) for _ in range(rng.randint(0, 2))], rng.randint(1, 9)
    rows = rng.choice([5, 40])
    return [make(*broadcastable_to(batch, rng), rng.randint(0, rows), columns) for _ in "xy"]


def random_nearest(make, rng):
    x, y = random_points(make, rng)
    return x, rng.choice([y, y, None]), rng.randint(1, 7), rng.choice(METRICS)


def rowwise(make, rows):
    return make(rows, 3, 2), make(rows, 5, 2)


def private_points(make, rng, dtype=None):
    *batch, rows, columns = small_shape(rng, min_rank=2)
    y_shape = *broadcastable_to(batch, rng), rng.randint(1, 5), columns
    return make(*batch, rows, columns, dtype=dtype), make(*y_shape, dtype=dtype)


def private_nearest(make, rng):
    x, y = private_points(make, rng, rng.choice(FLOATS))
    return x, rng.choice([y, None]), rng.randint(1, 3), rng.choice(METRICS)


def small_dominance(make):
    for turn, (x_shape, y_shape) in enumerate(SMALL_SHAPES):
        yield make(*x_shape), make(*y_shape), make(*y_shape[:-1]) if turn % 2 == 0 else None
    yield make(4, 2), make(5, 2, dtype=another_dtype(make.dtype))
    yield make(4, 2), make(5, 2), make(3, 5, dtype=another_dtype(make.dtype))


def lowered(points):
    """With many columns, only a shifted set has points below a query."""
    return points - points.shape[-1] / 16 if points.is_floating_point() else points


def large_dominance(make):
    # Up to 64 queries share a walk, and fewer if they have 1024 columns or more.
    walks = [((64, 4), (300, 4)), ((65, 5), (300, 5)), ((64, 1_024), (2, 1_024))]
    for x_shape, y_shape in LARGE_SHAPES + walks:
        y = make(*y_shape, domain=lowered)
        yield make(*x_shape), y, make.choose((None, make(*y_shape[:-1]), make(y_shape[-2])))


def typical_dominance(make, rows, columns):
    # With the columns in one order, some points are below others, however many columns there are.
    x, y = typical_points(make, rows, columns, lambda points: points.sort(dim=0).values)
    return x, y, make(len(y))


def random_dominance(make, rng):
    x, y = random_points(make, rng)
    return x, y, rng.choice([None, make(*y.shape[:-1]), make(y.shape[-2], dtype=torch.int8)])


def private_dominance(make, rng):
    x, y = private_points(make, rng)
    return x, y, rng.choice([None, make(*y.shape[:-1])])


OPERATORS = [
    Nearest(
        "nearest",
        "search",
        reference.nearest,
        Samples(small_nearest, large_nearest, typical_nearest, random_nearest, rowwise),
        "x, y=None, k=1, metric='euclidean'",
        dtypes=FLOATS,
        match=Match.UP_TO_ROUNDING,
        onnx_refuses=FLOATS,
        fuzzing=Fuzzing(reference=reference.Neighbours),
    ),
    Operator(
        "dominance_sum",
        "search",
        reference.dominance_sum,
        Samples(small_dominance, large_dominance, typical_dominance, random_dominance, rowwise),
        "x, y, weight=None",
        match=Match.UP_TO_ROUNDING,
        differentiable=False,
        onnx_refuses=DTYPES,
    ),
]

PRIVATE_OPERATORS = [
    PrivateOperator("_nearest", private_nearest, reference.Neighbours, "nearest"),
    PrivateOperator("_dominance_sum", private_dominance, reference.dominance_sum, "dominance_sum"),
]
