import torch

from tests.families.pair import reference
from tests.support.checks import Match
from tests.support.entry import Fuzzing, Operator, PrivateOperator, Samples
from tests.support.samples import random_shape, small_shape
from tests.support.tensors import DTYPES

# The shapes of x and y, then window, dim, stride, padding, min_count and correction. The first of
# each overload gives no NaN, which `opcheck` would take for a difference.
SMALL_CALLS = [
    ((2, 19), (2, 19), 5, 1, 1, "SAME", 2),
    ((9,), (9,), 3),
    ((7, 1), (2, 7, 3), 4, -2, 2, [(1, -1)], 2, 0.5),
    ((), (), 2, 0, 1, "CAUSAL", 1, 0),
    ((0, 3), (3,), 2, 0, 1, [(2, 1)], 0),
]
LARGE_CALLS = [
    ((37, 43), (37, 43), 6, 0, 1, "CAUSAL", 3),  # across columns, and across rows
    ((37, 43), (43,), 7, 1, 2, "SAME", 3),
    ((3, 29, 9), (3, 29, 1), 4, 1, 5, "VALID"),
    ((2, 611, 3), (2, 611, 3), 9, 1, 2, "SAME_LOWER", 4),  # in segments
    ((70,), (70,), 200, 0, 9, [(300, 450)], 1),
    ((700, 2), (700, 1), 520, 0, 7, "SAME", 100),  # with a tree
]
# The reference is slow on these, so they run for one dtype only.
HEAVY_CALLS = [
    ((140_001,), (140_001,), 3, 0, 1, "CAUSAL", 2),  # several batches and threads
    ((170, 403), (170, 403), 3, 0, 1, "CAUSAL", 2),
    *(((size,), (size,), 5) for size in (259, 260)),  # too short for segments, and just not
    *(((300, 17), (300, 17), window, 0, 3, "CAUSAL", 2) for window in (256, 257)),
    ((2_100,), (2_100,), 300, 0, 1, [(-3, 310)], 2),  # segments with trees
    ((2_300,), (2_300,), 1_700, 0, 11, "CAUSAL", 2),
]


def pair_sample(make, function, x_shape, y_shape, *options):
    """Keeps to integers for which a tolerance relative to the result is fair."""
    is_wide = make.dtype in (torch.int16, torch.int32, torch.int64)
    domain = (lambda x: x % 100 - 10) if is_wide else None
    return make(*x_shape, domain=domain), make(*y_shape, domain=domain), function, *options


def small_pair(make, function):
    for call in SMALL_CALLS:
        yield pair_sample(make, function, *call)


def large_pair(make, function):
    for call in LARGE_CALLS + HEAVY_CALLS * (make.dtype == torch.float32):
        yield pair_sample(make, function, *call)


def typical_pair(make, rows, columns, function):
    return pair_sample(make, function, (rows, columns), (rows, columns), 4, 1, 1, "CAUSAL", 3)


def random_pair(make, rng, function):
    shape = random_shape(rng, min_rank=1)
    other = [rng.choice([size, size, 1]) for size in shape][rng.choice([0, 0, 1]) :]
    dim = rng.randrange(-len(shape), len(shape))
    window = rng.randint(1, 4 if shape[dim] < 10 else 40)
    pads = [(rng.randint(-1, window + 1), rng.randint(-1, window + 1))]
    return pair_sample(
        make,
        function,
        *rng.sample([shape, other], 2),
        window,
        dim,
        rng.choice([1, 1, 2, 3]),
        rng.choice([pads, "CAUSAL", "VALID", "SAME", "SAME_LOWER"]),
        rng.choice([None, 0, 1, rng.randint(1, window)]),
    )


def private_sample(make, rng):
    shape = small_shape(rng, min_rank=1)
    x, y = make(*shape), make(*(rng.choice([size, 1]) for size in shape))
    geometry = [rng.randint(1, 4), rng.randint(1, 2), *rng.choices(range(-1, 4), k=2)]
    function = rng.choice(reference.FUNCTIONS)
    return x, y, function, rng.randrange(len(shape)), geometry, rng.randint(0, 2), 1.0


PAIR = Samples(small_pair, large_pair, typical_pair, random_pair)

OPERATORS = [
    Operator(
        "rolling_pair",
        "pair",
        reference.rolling_pair,
        PAIR.given(function=name),
        "x, y, function, window, dim=-1, stride=1, padding='CAUSAL', min_count=None, correction=1",
        variant=name,
        match=Match.UP_TO_ROUNDING,
        registered_args=reference.registered_args,
        is_representative=name == "corr",
        traces_like_another=name != "corr",
        onnx_refuses=DTYPES,
        fuzzing=Fuzzing(
            registered_reference=reference.registered_rolling_pair,
            python_types={"padding": "List[List[int]]"},
        ),
    )
    for name in reference.FUNCTIONS
]

PRIVATE_OPERATORS = [
    PrivateOperator("_rolling_pair", private_sample, reference.private_rolling_pair, "rolling_pair")
]
