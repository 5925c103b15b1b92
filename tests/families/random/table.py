"""Every range here allows one value only, which makes `randint` as checkable as the rest.

That tests its shapes, dtypes, broadcasting and dispatch; `test_random.py` tests what it draws.
"""

import math

import torch

from tests.families.random import reference
from tests.support.entry import Fuzzing, Operator, PrivateOperator, Samples
from tests.support.samples import broadcastable_to, random_shape, small_shape
from tests.support.tensors import INTEGERS, Maker


def coin_flips(make, *shape):
    return make(*shape, domain=lambda x: x & 1)


def tight_bounds(make, *shape):
    """`high - low` is 0 or 1. `high` is the same for every seed, so that batches can mix."""
    high = (torch.arange(math.prod(shape)).view(shape) % 100 + 1).to(make.dtype)
    low = high - torch.randint(2, shape, generator=make.generator, dtype=make.dtype)
    # An expanded layout drops values, so both bounds must get the same one.
    place = Maker(device=make.device, layout=make.choose(make.layout)).place
    return place(low), place(high)


def small_randint(make):
    yield *tight_bounds(make, 3, 5), [3, 5]
    yield *tight_bounds(make, 3), [4, 3]
    yield *tight_bounds(make, 4, 1), [2, 4, 3], torch.int16
    yield *tight_bounds(make), []
    yield *tight_bounds(make, 3), [0, 3]
    yield coin_flips(make, 19), 1, [2, 19]
    yield 0, coin_flips(make, 19), [2, 19]
    yield 7, 8, [3, 5], make.dtype, torch.device(make.device)


def large_randint(make):
    yield *tight_bounds(make, 70_001), [70_001]
    yield *tight_bounds(make, 7), [10_007, 7]
    yield *tight_bounds(make, 3, 1), [3, 4501]
    yield 7, 8, [70_001], make.dtype, torch.device(make.device)


def typical_randint(make, rows, columns):
    return *tight_bounds(make, columns), [rows, columns]


def random_randint(make, rng):
    size = random_shape(rng)
    return *tight_bounds(make, *broadcastable_to(size, rng)), size, rng.choice([None, *INTEGERS])


def private_sample(make, rng):
    seeds, size = make(*small_shape(rng)[:1], dtype=torch.int64), small_shape(rng)
    low = make(*size[rng.randint(0, 3) :], dtype=torch.int32).abs()
    return seeds, low, low + rng.choice([0, 1, 100]), size, rng.choice(INTEGERS)


RANDINT = Samples(small_randint, large_randint, typical_randint, random_randint)

OPERATORS = [
    Operator(
        "randint",
        "random",
        reference.only_possible_draw,
        RANDINT,
        "low, high, size, dtype=None, device=None, generator=None",
        dtypes=INTEGERS,
        differentiable=False,
        is_representative=True,
        onnx_refuses=INTEGERS,
        is_random=True,
        fuzzing=Fuzzing(reference=reference.Draws),
    )
]

PRIVATE_OPERATORS = [
    PrivateOperator("_randint", private_sample, reference.private_randint, "randint")
]
