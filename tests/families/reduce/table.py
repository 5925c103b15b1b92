import functools

import torch

import evox_ops
from tests.families.reduce import reference
from tests.families.reduce.reference import FUNCTIONS, Kind
from tests.support.checks import Match
from tests.support.entry import Helper, Operator, PrivateOperator, Samples
from tests.support.samples import random_shape, small_shape
from tests.support.tensors import DTYPES, WIDE_UNSIGNED

# Shapes with the dim, or dims, to reduce.
SMALL_ONE_DIM = [((3, 5), -1), ((3, 5), 0), ((67,), 0), ((2, 3, 4), 1), ((4, 1), 1), ((0, 3), 1)]
SMALL_ANY_DIMS = [((3, 5), None), ((2, 3, 4), [-1, 0]), ((2, 3), []), ((), None)]
LARGE_ONE_DIM = [
    *(((501, length), 1) for length in (2, 3, 15)),  # short rows
    *(((37, length), 1) for length in (16, 100, 333)),
    ((3, 9_001), 1),
    *(((1_031, width), 0) for width in (2, 7, 31)),  # narrow columns
    *(((37, width), 0) for width in (32, 333)),
    ((3, 9_001), 0),
    ((5, 67, 9), 1),
    *(((37, length, 3), 1) for length in (63, 64)),  # interleaved slices, too thin for vectors
    *(((19, 16, width), 1) for width in (3, 4, 7, 8)),
    *(((19, 15, width), 1) for width in (7, 8, 15, 16)),
    *(((3, length), 1) for length in (256, 257, 512, 513)),  # the longest spreads in two passes
    ((2, 1_031, 2, 3), 2),  # short runs between the dims that stay
    *(((length, 41), 0) for length in (4, 5, 6)),  # whole sweeps, and the rows left over
    *(((19, length), 1) for length in (4, 5)),  # the shortest rows that vectors transpose
    ((67, 1, 131), 1),  # slices of one element
    *(((67, 3, width), 1) for width in (10, 11)),  # the smallest dense tile
    *(((rows, 9), 1) for rows in (384, 385)),  # the most short slices in one buffer
    *(((10, width), 0) for width in (3_072, 3_073)),  # the widest tile, whose rows adjoin
    ((2, 12_300), 0),  # the same for bytes
    ((14_009, 5), 1),  # threads, from here on
    ((263, 271), 1),
    ((263, 271), 0),
    ((140_003,), 0),  # too few outputs to share among them
    ((2, 70_001), 1),
    ((35_003, 3), 0),
]
LARGE_ANY_DIMS = [
    ((7, 5, 67), [0, 2]),
    ((67, 5, 3), [0, 2]),
    ((5, 6, 7, 37), [0, 2]),
    ((3, 4, 5, 6, 7), [0, 2, 4]),
    ((131, 2, 301), [0, 2]),
    ((263, 271), None),
]


def small_nan_extreme(make):
    for shape, dim in SMALL_ONE_DIM:
        yield make(*shape), dim
    yield make(2, 3, 4), -2, True
    yield (make(2, 3),)
    yield (make(),)


# With its last two dims swapped, is the input large enough, its dense dim short enough, and the
# two together long enough for the results to be made in the input's order?
LARGE_SWAPPED = [(63, 8, 8), (64, 8, 8), (3, 25, 63), (3, 25, 64), (67, 9, 7), (3, 2, 3, 41, 7)]


def large_nan_extreme(make):
    for shape, dim in LARGE_ONE_DIM:
        yield make(*shape), dim
    for shape in LARGE_SWAPPED:
        yield make(*shape).mT, 0


def typical_nan_extreme(make, rows, columns):
    return make(rows, columns), 1


def random_nan_extreme(make, rng):
    shape = random_shape(rng, min_rank=1, min_size=1)
    return make(*shape), rng.randrange(-len(shape), len(shape)), rng.choice([False, True])


def well_conditioned(x, function):
    """Keeps to values for which a tolerance relative to the result is fair."""
    if FUNCTIONS[function].kind is Kind.REAL and x.dtype in (torch.int16, torch.int32, torch.int64):
        x = x % 100 - 10
    return FUNCTIONS[function].domain(x)


def input_for(function, make, shape):
    return make(*shape, domain=lambda x: well_conditioned(x, function))


def small_reduce(make, function):
    for shape, dim in SMALL_ONE_DIM + SMALL_ANY_DIMS:
        yield input_for(function, make, shape), function, dim
    yield input_for(function, make, (2, 3, 4)), function, [0, 1], True
    yield input_for(function, make, (3, 5)), function, 1, False, 1, True
    if FUNCTIONS[function].takes_correction:
        for correction in (0, 2.5, 5):
            yield input_for(function, make, (3, 5)), function, 1, False, correction
    if FUNCTIONS[function].kind is not Kind.INDEX:
        yield make(3, 0), function, 1


def large_reduce(make, function):
    for shape, dim in LARGE_ONE_DIM + LARGE_ANY_DIMS:
        yield input_for(function, make, shape), function, dim
    for shape in LARGE_SWAPPED:
        yield input_for(function, make, shape).mT, function, 0


def typical_reduce(make, rows, columns, function):
    return input_for(function, make, (rows, columns)), function, 1


def skipping_reduce(make, rows, function):
    return input_for(function, make, (rows, 3)), function, 1, False, 1, True


def random_reduce(make, rng, function):
    shape = random_shape(rng, min_size=1 if FUNCTIONS[function].kind is Kind.INDEX else 0)
    dims = rng.sample(range(len(shape)), rng.randint(0, len(shape)))
    dims = [rng.choice([dim, dim - len(shape)]) for dim in dims]
    keepdim, skip_nan = rng.choice([False, True]), rng.choice([False, True])
    return input_for(function, make, shape), function, dims, keepdim, 1, skip_nan


def private_sample(make, rng):
    shape = small_shape(rng)
    dims = [dim for dim in range(len(shape)) if rng.randint(0, 1)]
    return (
        make(*shape),
        rng.choice([*FUNCTIONS, "nanargmax", "nanargmin"]),
        dims,
        rng.choice([0.0, 1.0]),
        rng.choice([False, True]),
    )


def wide_sample(make, rng):
    x, _, *options = private_sample(make, rng)
    names = [
        name for name, function in FUNCTIONS.items() if function.kind in (Kind.RING, Kind.REAL)
    ]
    return x, rng.choice(names), *options


NAN_EXTREME = Samples(small_nan_extreme, large_nan_extreme, typical_nan_extreme, random_nan_extreme)
REDUCE = Samples(
    small_reduce, large_reduce, typical_reduce, random_reduce, atypical=skipping_reduce
)


SIGNATURE = "input, function, dim=None, keepdim=False, correction=1, skip_nan=False, q=None"

LARGE_QUANTILES = [
    *(((37, length), 1) for length in (2, 9, 333)),  # side by side, in whole and partial tiles
    ((101, 33), 0),
    ((9, 5, 2), 1),  # tiled along an outer dim
    *(((lines, 201), 1) for lines in (7, 8)),  # too few for that, and enough
    *(((8, length), 1) for length in (4_096, 4_097)),  # too long, in float64
    ((8_193, 8), 0),
    ((7, 5, 67), [0, 2]),
    ((14_009, 5), 1),  # threads
    ((140_003,), None),
]


def quantile_sample(make, function, shape, dim, keepdim=False, skip_nan=False, q=0.3):
    options = dim, keepdim, 1, skip_nan, *[q] * (function == "quantile")
    return input_for("average", make, shape), function, *options


def small_quantile(make, function):
    for shape, dim in [*SMALL_ONE_DIM, *SMALL_ANY_DIMS, ((3, 0), 1)]:
        yield quantile_sample(make, function, shape, dim)
    yield quantile_sample(make, function, (2, 3, 4), [0, 1], keepdim=True, q=1)
    yield quantile_sample(make, function, (3, 6), 1, skip_nan=True, q=0)


def large_quantile(make, function):
    for number, (shape, dim) in enumerate(LARGE_QUANTILES):
        yield quantile_sample(make, function, shape, dim, False, True, (0.3, 0.99, 1)[number % 3])


def typical_quantile(make, rows, columns, function):
    return quantile_sample(make, function, (rows, columns), 1)


def random_quantile(make, rng, function):
    x, _, dims, keepdim, _, skip_nan = random_reduce(make, rng, "average")
    q = rng.choice([0, 0.25, 1, rng.random()])
    return quantile_sample(make, function, x.shape, dims, keepdim, skip_nan, q)


def private_quantile_sample(make, rng):
    x, _, dims, _, skip_nan = private_sample(make, rng)
    return x, dims, rng.choice([0.0, 0.5, 0.9]), skip_nan


def quantile_operator(name):
    samples = Samples(small_quantile, large_quantile, typical_quantile, random_quantile)
    return Operator(
        "reduce",
        "reduce",
        reference.reduce,
        samples.given(function=name),
        SIGNATURE,
        variant=name,
        match=Match.UP_TO_ROUNDING,
        traces_like_another=name == "median",
        onnx_refuses=DTYPES,
    )


def reduce_operator(name, function):
    accumulates = function.kind in (Kind.RING, Kind.REAL)
    selects = function.kind in (Kind.ELEMENT, Kind.INDEX)
    return Operator(
        "reduce",
        "reduce",
        reference.reduce,
        REDUCE.given(function=name),
        SIGNATURE,
        variant=name,
        dtypes=DTYPES + WIDE_UNSIGNED * selects,
        match=Match.UP_TO_ROUNDING if accumulates else Match.UP_TO_ZERO_SIGN,
        differentiable=function.kind not in (Kind.INDEX, Kind.COUNT),
        is_representative=name == "l2",
        onnx_refuses=function.onnx_refuses,
        has_no_temporaries=True,
    )


def cntk_helper(name):
    function = name.removeprefix("Reduce").replace("LogSum", "LogSumExp")
    return Helper(
        f"compat.{name}",
        {"x": "Tensor", "axis": "Optional[int]"},
        lambda make, rng: (make(2, 3), rng.choice([None, 1, 2])),
        functools.partial(reference.reduce_axis, function),
    )


OPERATORS = [
    *(
        Operator(
            name,
            "reduce",
            getattr(reference, name),
            NAN_EXTREME,
            "input_tensor, dim=-1, keepdim=False",
            dtypes=DTYPES + WIDE_UNSIGNED,
            match=Match.UP_TO_ZERO_SIGN,
            is_representative=name == "nanmin",
            has_no_temporaries=True,
        )
        for name in ["nanmin", "nanmax"]
    ),
    *(reduce_operator(name, function) for name, function in FUNCTIONS.items()),
    *map(quantile_operator, reference.QUANTILES),
]

PRIVATE_OPERATORS = [
    PrivateOperator("_reduce", private_sample, reference.private_reduce, "reduce"),
    PrivateOperator("_reduce_wide", wide_sample, reference.reduce_wide, "reduce"),
    PrivateOperator("_quantile", private_quantile_sample, reference.quantile, "reduce"),
]

HELPERS = [
    *(cntk_helper(name) for name in evox_ops.compat.__all__ if name.startswith("Reduce")),
    Helper(
        "compat.reduce_prod",
        {"input": "Tensor", "dim": "Optional[List[int]]", "keep_dim": "bool", "name": "str"},
        lambda make, rng: (make(2, 3), rng.choice([None, 1, [0]]), False, None),
        reference.reduce_prod,
    ),
]
