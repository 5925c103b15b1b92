import torch

from tests.families.ewm import reference
from tests.support.checks import Match
from tests.support.entry import Operator, PrivateOperator, Samples
from tests.support.samples import random_shape, small_shape
from tests.support.tensors import DTYPES, FLOATS

# The input's shape, then alpha, dim and min_count.
SMALL_CALLS = [
    ((2, 13), 0.25),
    ((9,), 0.5, 0, 3),
    ((5, 2, 4), 0.01, -3, 0),
    ((3, 4, 2), 1, 1),
    ((), 0.5, 0),
    ((0, 3), 0.5, 1),
    ((3, 0), 0.5),
]
LARGE_CALLS = [
    ((37, 131), 0.1),  # transposed, in two tiles and with a ragged strip
    ((41, 48), 0.3, 0, 5),  # where it lies
    ((3, 21, 531), 0.5, 1),  # wider than a strip
    ((9, 30, 3), 0.05, 1),  # interleaved lines
    ((9_001, 9), 0.7),  # in threads
]
# The reference is slow on this, so it runs for one dtype only.
CHUNKED_CALL = ((2, 2_050, 3), 0.02, 1, 150)
ALPHAS = (1, 0.6, 0.5, 0.1, 1e-3, 1e-20)


def ewm_sample(make, function, shape, *options):
    """Keeps to integers for which a tolerance relative to the result is fair."""
    is_wide = make.dtype in (torch.int32, torch.int64)
    return make(*shape, domain=(lambda x: x % 100 - 10) if is_wide else None), function, *options


def small_ewm(make, function):
    # A spread starts with NaN, which `opcheck` would take for a difference in the first sample.
    for call in SMALL_CALLS if function == "mean" else reversed(SMALL_CALLS):
        yield ewm_sample(make, function, *call)


def large_ewm(make, function):
    for call in LARGE_CALLS + [CHUNKED_CALL] * (make.dtype == torch.float32):
        yield ewm_sample(make, function, *call)


def typical_ewm(make, rows, columns, function):
    return ewm_sample(make, function, (rows, columns), 0.2, 1)


def random_dim(rng, shape):
    return rng.randrange(-len(shape), len(shape)) if shape else 0


def random_ewm(make, rng, function):
    shape = random_shape(rng)
    options = rng.choice(ALPHAS), random_dim(rng, shape), rng.choice([0, 1, 1, 2, 7])
    return ewm_sample(make, function, shape, *options)


def private_sample(make, rng):
    shape, name = small_shape(rng), rng.choice(reference.FUNCTIONS + reference.COEFFICIENTS)
    options = float(rng.choice(ALPHAS)), random_dim(rng, shape), rng.randint(0, 2)
    return *ewm_sample(make, name, shape, *options), rng.choice(FLOATS)


def carry_sample(make, rng):
    shape, dtype = small_shape(rng), rng.choice(FLOATS)
    values, factors = make(*shape, dtype=dtype), make(*shape, dtype=dtype, domain=torch.sign)
    return values, factors, random_dim(rng, shape), rng.random() < 0.5


def gradient_sample(make, rng):
    x, _, *options, dtype = private_sample(make, rng)
    return x.to(dtype), make(*x.shape, dtype=dtype), rng.choice(reference.FUNCTIONS), *options


def summary_sample(make, rng):
    x, _, alpha, dim, *_ = private_sample(make, rng)
    return x, alpha, dim


def resumed_sample(make, rng):
    x, name, alpha, dim, *options = private_sample(make, rng)
    earlier = torch.ops.evox_ops._ewm_summary(x, alpha, dim)[: rng.randint(0, 1)]
    return x, earlier, name, alpha, dim, *options


EWM = Samples(small_ewm, large_ewm, typical_ewm, random_ewm)

OPERATORS = [
    Operator(
        "ewm",
        "ewm",
        reference.ewm,
        EWM.given(function=name),
        "input, function, alpha, dim=-1, min_count=1",
        variant=name,
        match=Match.UP_TO_ROUNDING,
        is_representative=name == "mean",
        traces_like_another=name == "var",
        onnx_refuses=DTYPES,
    )
    for name in reference.FUNCTIONS
]

PRIVATE_OPERATORS = [
    PrivateOperator("_ewm", private_sample, reference.private_ewm, "ewm"),
    PrivateOperator("_ewm_carry", carry_sample, reference.carry, "ewm"),
    PrivateOperator("_ewm_gradient", gradient_sample, reference.private_gradient, "ewm"),
    PrivateOperator("_ewm_summary", summary_sample, reference.Summary, "ewm"),
    PrivateOperator("_ewm_after", resumed_sample, reference.Resumed, "ewm"),
]
