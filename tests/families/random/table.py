"""Every range here allows one value only, which makes `randint` as checkable as the rest.

That tests its shapes, dtypes, broadcasting and dispatch; `test_random.py` tests what it draws.
"""

import math

import torch

from tests.support.entry import Operator, Samples
from tests.support.samples import broadcastable_to, random_shape
from tests.support.tensors import INTEGERS, Maker


def only_possible_draw(low, high, size, dtype=None, device=None):
    tensors = [bound for bound in (low, high) if isinstance(bound, torch.Tensor)]
    default = tensors[0].dtype if tensors else torch.int64
    return torch.as_tensor(low).expand(size).to(dtype or default)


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


RANDINT = Samples(small_randint, large_randint, typical_randint, random_randint)

OPERATORS = [
    Operator(
        "randint", "random", only_possible_draw, RANDINT, dtypes=INTEGERS, differentiable=False
    )
]
