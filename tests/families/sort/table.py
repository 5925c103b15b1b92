import torch

from tests.families.sort import reference
from tests.support.entry import Operator, PrivateOperator, Samples
from tests.support.samples import another_dtype, random_shape, small_shape
from tests.support.tensors import DTYPES, WIDE_UNSIGNED, arbitrary_bits, ordinary, special


def keys(make, *shape):
    """The primary key is full of ties, so that the other one matters."""
    return [make(*shape), make(*shape, values=special)]


def descending(x):
    bits = x.view(getattr(torch, f"int{8 * x.itemsize}"))  # Torch gathers no wide unsigned dtype.
    return bits.gather(-1, reference.lexsort([x]).flip(-1)).view(x.dtype)


def small_lexsort(make):
    yield (keys(make, 19),)
    yield ([make(3, 5)],)
    yield keys(make, 6, 3), 0
    yield keys(make, 2, 7, 3), -2
    yield ([make(2, 19, dtype=another_dtype(make.dtype)), *keys(make, 2, 19)],)
    yield make(2, 5, 3), 0
    for shape in [(), (3, 1), (0, 3), (3, 0)]:
        yield (keys(make, *shape),)


def large_lexsort(make):
    for shape in [(301, 2), (301, 16), (9, 17), (9, 130), (3, 1_031), (9_001,), (14_009, 5)]:
        yield ([make(*shape, values=arbitrary_bits)],)
        yield (keys(make, *shape),)
    yield keys(make, 16, 301), 0
    yield keys(make, 263, 271), 0
    yield (keys(make, 2**17 + 5),)
    yield ([make(2, 1_100, domain=descending)],)
    yield ([make(1_100, domain=descending), make(1_100, values=special, domain=descending)],)
    for shape in [(301, 11), (9, 130), (9_001,)]:  # ties that last beyond 64 bits of key
        wide = [make(*shape, dtype=d, values=special) for d in (torch.float64, torch.int64)]
        yield ([make(*shape, values=arbitrary_bits), *wide, *keys(make, *shape)[1:]],)


def typical_lexsort(make, rows, columns):
    return (keys(make, rows, columns),)


def random_lexsort(make, rng):
    shape = random_shape(rng, min_rank=1)
    dtypes = [*rng.choices(DTYPES + WIDE_UNSIGNED, k=rng.randint(0, 4)), make.dtype]
    return [make(*shape, dtype=dtype) for dtype in dtypes], rng.randrange(-len(shape), len(shape))


def private_sample(make, rng):
    shape = small_shape(rng, min_rank=1)
    return [make(*shape) for _ in range(rng.randint(1, 3))], rng.randrange(len(shape))


def small_rank(make):
    yield (make(19),)
    yield make(6, 3), 0
    yield make(2, 7, 3), -2
    for shape in [(), (3, 1), (0, 3), (3, 0)]:
        yield (make(*shape),)


def large_rank(make):
    # Counted with full and partial tiles, too few or too long for that, and sorted in blocks.
    for shape in [(1_031, 2), (70, 13), (33, 96), (15, 96), (33, 97), (19, 257), (2, 1_031)]:
        yield (make(*shape, values=arbitrary_bits),)
        yield make(*shape[::-1], values=special), 0
    yield make(3, 130, 18), 1
    yield (make(14_009, 5),)
    yield (make(2**17 + 5, values=(ordinary, special)),)


def typical_rank(make, rows, columns):
    return (make(rows, columns),)


def random_rank(make, rng):
    shape = random_shape(rng, min_rank=1)
    return make(*shape), rng.randrange(-len(shape), len(shape))


def private_rank_sample(make, rng):
    shape = small_shape(rng, min_rank=1)
    return make(*shape), rng.randrange(len(shape))


LEXSORT = Samples(small_lexsort, large_lexsort, typical_lexsort, random_lexsort)

OPERATORS = [
    Operator(
        "lexsort",
        "sort",
        reference.lexsort,
        LEXSORT,
        "keys, dim=-1",
        dtypes=DTYPES + WIDE_UNSIGNED,
        differentiable=False,
        is_representative=True,
    ),
    Operator(
        "rank",
        "sort",
        reference.rank,
        Samples(small_rank, large_rank, typical_rank, random_rank),
        "input, dim=-1",
        dtypes=DTYPES + WIDE_UNSIGNED,
        differentiable=False,
        onnx_refuses=DTYPES + WIDE_UNSIGNED,
    ),
]

PRIVATE_OPERATORS = [
    PrivateOperator("_lexsort", private_sample, reference.lexsort, "lexsort"),
    PrivateOperator("_rank", private_rank_sample, reference.rank, "rank"),
]
