from math import inf, nan

import torch

from tests.families.elementwise import reference
from tests.support.entry import Fuzzing, Operator, PrivateOperator, Samples
from tests.support.samples import another_dtype, broadcastable_to, random_shape, small_shape
from tests.support.tensors import DTYPES

# Pairs of shapes: the first operand's, and that of the others.
SMALL_SHAPES = [
    ((3, 5), (3, 5)),
    ((67,), ()),
    ((4, 3), (3,)),
    ((4, 3), (4, 1)),
    ((3,), (2, 3)),
    ((2, 1, 3), (4, 1)),
    ((), ()),
    ((0, 3), (3,)),
]
LARGE_SHAPES = [
    ((4 * 64 + 64 + 5,), (4 * 64 + 64 + 5,)),  # unrolled vectors, one more, and a tail
    ((3, 4501), (4501,)),  # rows of several tiles
    ((3, 4501), (3, 1)),
    *(((701, width), (width,)) for width in (3, 8, 30)),  # short rows
    *(((701, width), (701, 1)) for width in (3, 8, 30)),
    ((5, 4, 33, 7), (4, 1, 7)),
    ((131, 3, 3), (131, 1, 3)),  # short dims that fold into one row
    ((37, 2, 3, 2, 3), (37, 1, 3, 1, 3)),
    ((3, 19, 5, 2, 3), (19, 1, 2, 1)),
    *(((19, rows, 4), (19, 1, 4)) for rows in (16, 17)),  # the most that fold, and more
    *(((9, rows, 8), (9, 1, 8)) for rows in (2, 8, 9)),  # the same for runs of a vector
    *(((5, 4, run), (5, 1, run)) for run in (128, 129)),
    ((9, 2, 3, 9), (9, 1, 3, 1)),
    # Rows that are read in place: of 32 bytes with one bound each, or else of 128.
    *(((2, 5, width), (5, 1)) for width in (3, 4, 7, 8, 15, 16, 31, 32)),
    *(((3, 9, width), (3, 1, width)) for width in (15, 16, 31, 32, 63, 64, 127)),
    ((5, 1), (3, 1, 37)),
    ((2, 8_209), (2, 1)),  # a row of several blocks
    ((70_001,), (70_001,)),  # threads
    ((70_001,), ()),
    ((3, 601, 41), (601, 1)),
    ((10_007, 7), (7,)),
]


def small_bounded(make, bounds):
    """Samples for `clamp` (two bounds), `maximum` and `minimum` (one) and `clip` (none)."""
    for shape, bound_shape in SMALL_SHAPES:
        yield make(*shape), *(make(*bound_shape) for _ in range(bounds))
    if bounds == 0:
        return
    for numbers in [(0, 1), (-0.0, 1.1), (-300, 2**40), (nan, inf)]:
        yield make(19), *numbers[:bounds]
    other = another_dtype(make.dtype)
    yield make(2, 9), *(make(9, dtype=other), make(2, 1))[:bounds]
    yield make(9), *(make(dtype=torch.int64), make(dtype=other))[:bounds]
    if bounds == 2:
        yield make(2, 9), 0, make(9)
        yield make(2, 9), make(2, 1), 1.5
        yield make(2, 9), None, make(9)
        yield make(9), 0.5, None
        yield make(9), None, None


def large_bounded(make, bounds):
    for shape, bound_shape in LARGE_SHAPES:
        yield make(*shape), *(make(*bound_shape) for _ in range(bounds))
    # Bounds that never cross take a cheaper loop.
    for shape, bound_shape in LARGE_SHAPES[:4] if bounds == 2 else []:
        low = make(*bound_shape)
        yield make(*shape), low, make.place(low.cpu().maximum(make(*bound_shape).cpu()))
    yield make(3, 4501), *(make(4501), 1)[:bounds]
    yield make(5, 4, 33, 7), *(make(1, 33, 7), make(7))[:bounds]
    yield make(70_001), *(0, 1)[:bounds]
    yield make(701, 7), *(make(7), make(701, 1))[:bounds]
    other = another_dtype(make.dtype)
    yield make(131, 3, 3), *(make(131, 3, 1, dtype=other), make(3))[:bounds]
    yield make(9_001), *(make(9_001, dtype=another_dtype(make.dtype)), make(1))[:bounds]


def typical_bounded(make, rows, columns, bounds):
    return make(rows, columns), *(make(columns) for _ in range(bounds))


def random_tensor(make, rng, shape):
    return make(*broadcastable_to(shape, rng), dtype=rng.choice([make.dtype, rng.choice(DTYPES)]))


def random_bounded(make, rng, bounds):
    shape = random_shape(rng)
    numbers = [True, 0, 1, -1, 200, -(2**40), 0.0, -0.0, 0.1, 1e5, -1e300, inf, nan]
    return make(*shape), *(
        random_tensor(make, rng, shape) if rng.randint(0, 2) else rng.choice(numbers)
        for _ in range(bounds)
    )


def labels(make, shape, count, dtype=torch.int64):
    """Labels that pick each of `count` values, and overshoot at both ends."""

    def spread(x):
        near = torch.rand(shape, generator=make.generator) * (count + 3) - 2
        return x.where(~x.isfinite(), (near if dtype.is_floating_point else near.long()).to(dtype))

    return make(*shape, dtype=dtype, domain=spread)


def small_switch(make):
    for label_shape, shape in SMALL_SHAPES:
        yield labels(make, label_shape, 3), [make(*shape) for _ in range(3)]
    yield labels(make, (7,), 1), [make(2, 1)]
    yield labels(make, (2, 9), 2, torch.bool), [make(9), make(2, 1)]
    yield labels(make, (19,), 4, torch.float32), [make(19), make(), make(1), make(19)]
    yield labels(make, (19,), 11, torch.uint8), [make(19) for _ in range(11)]
    mixed = [make(9), make(9, dtype=another_dtype(make.dtype)), make(dtype=torch.int64)]
    yield labels(make, (2, 9), 3), mixed
    small = [make(9), make(dtype=another_dtype(make.dtype)), *(make() for _ in range(7))]
    yield labels(make, (2, 9), 9, torch.float32), small
    yield labels(make, (2, 3), 2), make(2, 3)
    yield labels(make, (2, 3), 9), make(9, 3)


def large_switch(make):
    for label_shape, shape in LARGE_SHAPES:
        yield labels(make, label_shape, 3), [make(*shape), make(*label_shape), make(*shape)]
    for count, dtype in enumerate(DTYPES, start=2):
        yield labels(make, (4501,), count, dtype), [make(4501) for _ in range(count)]
    yield labels(make, (701, 1), 4), [make(701, 7) for _ in range(4)]
    yield labels(make, (9_001,), 2), [make(9_001), make(9_001, dtype=another_dtype(make.dtype))]
    values = list(make(300, 1031))  # more values than a byte can count
    for dtype in (torch.uint8, torch.int8, torch.float16):
        yield labels(make, (1031,), 300, dtype), values
    # Many values in folded rows, and in planes with more elements than there are values, or fewer.
    for count, shape in [(9, (131, 3, 3)), (9, (5, 23, 3)), (70, (5, 23, 3))]:
        yield labels(make, shape, count), [make(shape[0], 1, 3) for _ in range(count)]


def typical_switch(make, rows, columns):
    return labels(make, (rows, columns), 3), [make(rows, columns) for _ in range(3)]


def random_switch(make, rng):
    shape, count = random_shape(rng), rng.randint(1, 12)
    values = [random_tensor(make, rng, shape) for _ in range(count)]
    return labels(make, broadcastable_to(shape, rng), count, rng.choice(DTYPES)), values


def promote_sample(make, rng):
    operands = [make(*small_shape(rng), dtype=rng.choice(DTYPES)) for _ in range(rng.randint(1, 3))]
    return operands, [rng.choice([x.ndim, 0, -1]) for x in operands]


def look_up_sample(make, rng):
    shape, count = small_shape(rng), rng.randint(1, 12)
    label = labels(make, broadcastable_to(shape, rng), count, rng.choice(DTYPES))
    return label, make(count, *broadcastable_to(shape, rng))


BOUNDED = Samples(small_bounded, large_bounded, typical_bounded, random_bounded)
SWITCH = Samples(small_switch, large_switch, typical_switch, random_switch)


def bounded_operator(name, signature, suffix=""):
    return Operator(
        name + suffix,
        "elementwise",
        getattr(reference, name),
        BOUNDED.given(bounds=signature.count(",")),
        signature,
        is_alias=bool(suffix),
        is_representative=name + suffix == "clamp",
        has_no_temporaries=True,
        # The many overloads all share their code.
        fuzzing=Fuzzing() if name == "clip" else Fuzzing(calls=60),
    )


OPERATORS = [
    *(
        bounded_operator(name, signature, suffix)
        for name, signature in [("clamp", "a, lb, ub"), ("maximum", "a, b"), ("minimum", "a, b")]
        for suffix in ["", "_float", "_int"]
    ),
    bounded_operator("clip", "a"),
    Operator(
        "switch",
        "elementwise",
        reference.switch,
        SWITCH,
        "label, values",
        is_representative=True,
        has_no_temporaries=True,
        # Numbers among the values are promoted first, by an operator that cannot know its caller.
        fuzzing=Fuzzing(other_speakers=("_promote",)),
    ),
]

PRIVATE_OPERATORS = [
    PrivateOperator("_promote", promote_sample, reference.private_promote),
    PrivateOperator("_look_up", look_up_sample, reference.switch, "switch"),
]
