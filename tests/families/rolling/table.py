import math
from functools import partial

import torch

from tests.families.rolling import reference
from tests.support.checks import Match
from tests.support.entry import Fuzzing, Operator, PrivateOperator, Samples
from tests.support.samples import random_shape, small_shape
from tests.support.tensors import DTYPES, FLOATS, WIDE_UNSIGNED

REAL = ("mean", "var", "std")

# The input's shape, then window, dim, stride, padding and min_count. The first of each overload
# gives no NaN, which `opcheck` would take for a difference.
SMALL_CALLS = [
    ((2, 53), 4, 1, 1, "SAME_LOWER", 2),
    ((9,), 3),
    ((5, 2, 4), [3, 2], [-1, 0], [1, 2], "SAME", 1),
    ((6, 3), [3], [0], 2, [(1, -1)], 2),
    ((), 2, 0, 1, "CAUSAL", 1),
    ((0, 3), 2, 0, 1, [(2, 1)], 0),
]
LARGE_CALLS = [
    ((3, 333), 2, 1),  # a series, directly
    ((7, 48), 5, -1, 2, "SAME", 3),
    ((57, 11), 4, 0, 1, "SAME", 2),
    ((5, 131), 6, 1, 2, "CAUSAL", 5),  # in lanes
    *(((2, 97), window, 1, 1, "SAME", 3) for window in (8, 9)),  # for a spread, from 9 on
    ((3, 41, 26), [3, 5], [1, 2], [4, 5], "VALID"),  # as a reduction of slices, and nearly so
    ((3, 41, 26), [3, 5], [1, 2], [4, 5], "VALID", 14),
    ((99,), 9, 0, 9, [(0, 1)]),
    ((13, 9), 7, 0, 2, "VALID"),  # four windows that overlap, and five
    ((13, 9), 5, 0, 2, "VALID"),
    ((3, 1, 37), 1, 1),  # a dim of one element, and windows of one in a longer dim
    ((3, 1, 37), 2, 1, 1, "CAUSAL", 1),
    ((3, 5, 37), 1, 1, 2),
    ((201, 3), 21, 0, 1, [(-3, 30)], 1),
    ((3, 67, 37), 9, 1, 1, "SAME_LOWER", 4),  # across columns
    ((41, 19), 7, 0, 3, "VALID"),
    ((2, 7, 131), 3, 1, 2, "SAME", 2),  # down wide rows
    ((101, 47), 6, 1, 1, "CAUSAL", 2),  # in passes: short lines, and several dims
    ((3, 23, 29), [3, 6], [1, 2], [2, 1], "SAME", 5),
    ((9, 5, 7, 3), [2, 3], [2, 0], 1, "CAUSAL", 1),
    ((70,), 200, 0, 9, [(300, 450)], 1),
    ((70_001,), 9, 0, 1, "CAUSAL", 2),  # several tiles and threads
]
# The reference is slow on these, so they run for one dtype only.
HEAVY_CALLS = [
    ((700,), 512, 0, 1, "SAME", 400),  # the longest chunk, and then gaps
    ((2, 1_300), 521, 1, 3, "CAUSAL", 1),
    ((900, 2), 769, 0, 5, "SAME", 1),
    ((700, 17), 600, 0, 23, "CAUSAL", 100),
    ((170, 403), 2, 0, 1, "CAUSAL", 1),  # down wide rows, in threads and in strips
    ((4, 2_051), 3, 0, 1, [(-1, 2)], 1),
    ((7, 128), 5, 0, 1, "CAUSAL", 1),  # at that path's limits, and past them
    ((13, 128), 8, 0, 2, "SAME", 5),
    ((7, 127), 5, 0, 1, "CAUSAL", 1),
    ((13, 128), 9, 0, 2, "SAME", 5),
    ((5, 400), 5, 0, 1, [(5, 0)], 0),
    ((5, 401), 2, 0, 1, [(0, 2)], 0),
    ((9, 403), 6, 0, 1, "CAUSAL", 1),  # tiles side by side
    ((70_001,), 3, 0, 1, "SAME", 2),
    ((70_001, 1), 1),  # indices of slices, in threads
    ((140_003,), 2, 0, 2, "VALID"),
    ((3, 8_001, 3), 2, 1, 1, "VALID"),
    ((190, 187), [2, 2], [0, 1], 1, "SAME", 2),
]
# In their place, for the order statistics.
HEAVY_ORDER_CALLS = [
    ((700,), 512, 0, 1, "SAME", 400),  # the longest window in lanes, and then strips
    ((2, 2_500), 513, 1, 7, "CAUSAL", 1),
    *(((1_300, 2), w, 0, 13, "SAME", 1) for w in (1_024, 1_025)),  # the same for rank and last
    ((170, 403), 2, 0, 1, "CAUSAL", 1),  # tiles side by side, in threads
    ((40, 50), [30, 20], [0, 1], [3, 7], "SAME", 9),
]


def rolling_sample(make, function, shape, *options):
    """Keeps to integers for which a tolerance relative to the result is fair."""
    is_wide = function in REAL and make.dtype in (torch.int16, torch.int32, torch.int64)
    domain = (lambda x: x % 100 - 10) if is_wide else None
    if function == "sum" and make.dtype == torch.int64 and not {0, 1} & {*options[4:5]}:
        domain = partial(torch.bitwise_right_shift, other=24)  # A sum in float64 is then exact.
    if function == "quantile":
        options = *options, *(None, -1, 1, "CAUSAL", None, 1, 0.3)[len(options) :]
    return make(*shape, domain=domain), function, *options


def calls_for(function, calls):
    """Those that a function of one dim can take."""
    takes_any = function not in reference.ALONG_ONE_DIM
    return [call for call in calls if takes_any or isinstance(call[1], int) or len(call[1]) == 1]


def small_rolling(make, function):
    if function in reference.ALONG_ONE_DIM:
        yield rolling_sample(make, function, (2, 9), 4, 1, 1, "CAUSAL", 1)
        yield rolling_sample(make, function, (5, 4), [3], [0], [2], "CAUSAL", 1)
    for call in calls_for(function, SMALL_CALLS):
        yield rolling_sample(make, function, *call)
    if function in ("var", "std"):
        yield rolling_sample(make, function, (7,), 4, 0, 1, "CAUSAL", 0, 2.5)


def large_rolling(make, function):
    heavy = HEAVY_ORDER_CALLS if function in reference.ORDER else HEAVY_CALLS
    for call in calls_for(function, LARGE_CALLS + heavy * (make.dtype == torch.float32)):
        yield rolling_sample(make, function, *call)


def typical_rolling(make, rows, columns, function):
    return rolling_sample(make, function, (rows, columns), 3, 1, 1, "CAUSAL", 2)


def random_options(rng, shape, dim_count=None):
    dims = rng.sample(range(len(shape)), dim_count or rng.randint(0, min(len(shape), 3)))
    windows = [rng.randint(1, 3 if shape[dim] < 10 else 40) for dim in dims]
    pairs = [(rng.randint(-1, width + 1), rng.randint(-1, width + 1)) for width in windows]
    return (
        windows,
        [rng.choice([dim, dim - len(shape)]) for dim in dims],
        [rng.choice([1, 1, 2, 3]) for _ in dims],
        rng.choice([pairs, "CAUSAL", "VALID", "SAME", "SAME_LOWER"]),
        rng.choice([None, 0, 1, rng.randint(1, math.prod(windows))]),
    )


def random_rolling(make, rng, function):
    shape = random_shape(rng, min_rank=1)
    options = random_options(rng, shape, 1 if function in reference.ALONG_ONE_DIM else None)
    rest = (1, rng.choice([0, 1, 0.25, rng.random()])) if function == "quantile" else ()
    return rolling_sample(make, function, shape, *options, *rest)


def private_sample(make, rng):
    shape = small_shape(rng)
    dims = rng.sample(range(len(shape)), rng.randint(0, len(shape)))
    rows = [[rng.randint(1, 4), rng.randint(1, 2), *rng.choices(range(-1, 4), k=2)] for _ in dims]
    geometry = [number for row in rows for number in row]
    x = make(*shape)
    unfit = reference.ALONG_ONE_DIM if len(dims) != 1 else ("last",) * (not x.is_floating_point())
    function = rng.choice([name for name in reference.FUNCTIONS if name not in unfit])
    q = 0.3 if function == "quantile" else None
    return x, function, dims, geometry, rng.randint(0, 1), 1.0, q


def picks_sample(make, rng):
    x, _, dims, geometry, min_count, *_ = private_sample(
        partial(make, dtype=rng.choice(FLOATS)), rng
    )
    function = rng.choice(["median", "quantile", *["last"] * (len(dims) == 1)])
    q = 0.3 if function == "quantile" else None
    return x, function, [*range(x.ndim - len(dims), x.ndim)], geometry, min_count, q


def derivative_sample(make, rng, is_gradient):
    dtype = rng.choice(FLOATS)
    x, _, *options, _ = private_sample(lambda *shape: make(*shape, dtype=dtype), rng)
    options = rng.choice(["var", "std"]), *options
    like = reference.private_rolling(x, *options) if is_gradient else x
    return x, make(*like.shape, dtype=dtype), *options


ROLLING = Samples(small_rolling, large_rolling, typical_rolling, random_rolling)

OPERATORS = [
    Operator(
        "rolling",
        "rolling",
        reference.rolling,
        ROLLING.given(function=name),
        "input, function, window, dim=-1, stride=1, padding='CAUSAL', min_count=None, "
        "correction=1, q=None",
        variant=name,
        dtypes=DTYPES + WIDE_UNSIGNED * name.endswith(("min", "max")),
        match=Match.UP_TO_ROUNDING
        if name in ("sum", "median", "quantile", *REAL)
        else Match.UP_TO_ZERO_SIGN,
        differentiable=name not in ("argmin", "argmax", "count", "rank"),
        registered_args=reference.registered_args,
        is_representative=name == "std",
        traces_like_another=name in ("sum", "var", "min", "argmin", "count", "median", "last"),
        onnx_refuses=(DTYPES + WIDE_UNSIGNED) * (name in ("argmin", "argmax", *reference.ORDER)),
        fuzzing=Fuzzing(
            calls=300,
            registered_reference=reference.saved_rolling,
            python_types=dict.fromkeys(["window", "dim", "stride"], "List[int]")
            | {"padding": "List[List[int]]"},
        ),
    )
    for name in reference.FUNCTIONS
]

PRIVATE_OPERATORS = [
    PrivateOperator(name, sample, twin, "rolling")
    for name, sample, twin in [
        ("_rolling", private_sample, reference.private_rolling),
        ("_rolling_picks", picks_sample, reference.private_picks),
        ("_rolling_v2", None, reference.registered_rolling),
        (
            "_rolling_gradient",
            partial(derivative_sample, is_gradient=True),
            reference.private_gradient,
        ),
        (
            "_rolling_tangent",
            partial(derivative_sample, is_gradient=False),
            reference.private_tangent,
        ),
    ]
]
