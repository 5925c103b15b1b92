"""Good arguments and a reference for each private operator, which a saved model can call."""

import functools

import torch

from tests.families.elementwise import reference as elementwise
from tests.families.pareto import reference as pareto
from tests.families.reduce import reference as reduce
from tests.families.reduce.table import FUNCTIONS
from tests.families.sort import reference as sort
from tests.families.window import vast_reference as vast_window
from tests.support.bad_input.spoilers import extreme_window, is_strided
from tests.support.tensors import DTYPES, FLOATS, INTEGERS, limits


def small_shape(rng, min_rank=0):
    return rng.choices([1, 2, 3, 4, 5, 17], [3, 3, 3, 3, 3, 1], k=rng.randint(min_rank, 3))


def geometry_for(rng, shape):
    return [number for size in shape for number in extreme_window(rng, size)]


def promote_sample(make, rng):
    operands = [make(*small_shape(rng), dtype=rng.choice(DTYPES)) for _ in range(rng.randint(1, 3))]
    return operands, [rng.choice([x.ndim, 0, -1]) for x in operands]


def promote(operands, ranks):
    def is_taken(x, rank):
        """A Python float counts as the default dtype, whatever holds it."""
        is_number = rank < 0 and x.is_floating_point()
        return is_strided(x) and (x.dtype in DTYPES or x.is_complex() or is_number)

    if not all(map(is_taken, operands, ranks)):
        return operands  # for the operator that follows to refuse

    def stand_in(x, rank):
        example = torch.zeros([1] * (rank > 0), dtype=x.dtype)
        return example.item() if rank < 0 else example

    pairs = list(zip(operands, ranks, strict=True))
    dtype = elementwise.result_type([stand_in(*pair) for pair in pairs])
    if dtype == torch.int64 and all(x.dtype == torch.bool or rank < 0 for x, rank in pairs):
        dtype = functools.reduce(torch.promote_types, [x.dtype for x in operands])
    if dtype in INTEGERS:
        return [x.long().clamp(*limits(dtype)).to(dtype) for x in operands]
    return [x.to(dtype) for x in operands]


def lexsort_sample(make, rng):
    shape = small_shape(rng, min_rank=1)
    return [make(*shape) for _ in range(rng.randint(1, 3))], rng.randrange(len(shape))


def rank_sample(make, rng):
    costs = make(*small_shape(rng, min_rank=2))
    return costs, rng.choice([None, make(*costs.shape[:-1])]), rng.choice([False, True])


def crowding_sample(make, rng):
    costs = make(*small_shape(rng, min_rank=2))
    return costs, rng.choice([None, make(*costs.shape[:-1], dtype=torch.bool)])


def reduce_sample(make, rng):
    shape = small_shape(rng)
    dims = [dim for dim in range(len(shape)) if rng.randint(0, 1)]
    return make(*shape), rng.choice([*FUNCTIONS, "nanargmax", "nanargmin"]), dims


def private_reduce(input, function, dims):
    """The samples hold no NaN."""
    return checked_reduce(input, function.removeprefix("nan"), dims, keepdim=True)


def checked_reduce(input, function, dim=None, keepdim=False):
    """The reference takes dims modulo the rank, and knows no aliases."""
    rank = max(input.ndim, 1)
    assert all(-rank <= d < rank for d in ([dim] if isinstance(dim, int) else dim or []))
    function = {"prod": "multiply"}.get(function, function.lower())
    return reduce.reduce(input, function, dim, keepdim)


def randint_sample(make, rng):
    seeds, size = make(*small_shape(rng)[:1], dtype=torch.int64), small_shape(rng)
    low = make(*size[rng.randint(0, 3) :], dtype=torch.int32).abs()
    return seeds, low, low + rng.choice([0, 1, 100]), size, rng.choice(INTEGERS)


def private_randint(seeds, low, high, size, dtype):
    return Draws(low, high, [*seeds.shape, *size], dtype)


class Draws:
    """Stands for any result that `randint` may give."""

    def __init__(self, low, high, size, dtype=None, device=None, generator=None):
        tensors = [bound for bound in (low, high) if torch.is_tensor(bound)]
        promoted = torch.promote_types(tensors[0].dtype, tensors[-1].dtype) if tensors else None
        self.dtype = dtype or promoted or torch.int64
        self.low, self.high = (torch.as_tensor(x).long().expand(size) for x in (low, high))
        assert (self.low <= self.high).all() if tensors else low < high

    def nearest_to(self, result):
        if result.is_meta:
            return self.low.to(self.dtype)
        draws = result.long().where((self.low <= result) & (result < self.high), self.low)
        assert torch.equal(draws.to(self.dtype).long(), draws)
        return draws.to(self.dtype)


def fold_sample(make, rng, computations=("add", "mul", "max", "fmin", "logaddexp"), dtypes=DTYPES):
    computation = rng.choice(computations)
    dtype = rng.choice(FLOATS if computation == "logaddexp" else dtypes)
    shape = small_shape(rng)
    geometry = geometry_for(rng, shape)
    if rng.randint(0, 2):
        return make(*shape, dtype=dtype), make(dtype=dtype), computation, geometry
    batch = [1, 1, 0, 0, 1, 1]
    return make(2, *shape, dtype=dtype), make(2, dtype=dtype), computation, batch + geometry


def picks_sample(make, rng):
    return fold_sample(make, rng, ("max", "min", "fmax", "fmin"), FLOATS)


def exp_sums_sample(make, rng):
    shape, dtype = small_shape(rng), rng.choice(FLOATS)
    exponents, geometry = make(*shape, dtype=dtype), geometry_for(rng, shape)
    shifts = torch.full_like(vast_window.fold(exponents, 0, "add", geometry), 2)
    return exponents, make(*shape, dtype=dtype), shifts, geometry


def exp_sums(exponents, weights, shifts, geometry):
    """The result is unspecified where an exponent exceeds its shift."""
    is_specified = vast_window.fold(exponents, -torch.inf, "max", geometry) <= shifts
    sums = vast_window.exp_sums(exponents, weights, shifts, geometry)
    return sums if is_specified.all() else torch.empty_like(sums, device="meta")


def product_sample(make, rng):
    shape = [rng.choice([1, 1, 2, 4]), *rng.choices([1, 2, 3, 5], k=3)]
    dtype = rng.choice([torch.float32, torch.float64])
    return make(*shape, dtype=dtype), extreme_window(rng, shape[2])


def product_gradient_sample(make, rng):
    x, geometry = product_sample(make, rng)
    return x, make(*vast_window.product(x, geometry).shape, dtype=x.dtype), geometry


# Each operator's source of samples, its reference, and the public operator in whose name it speaks.
PRIVATE_OPERATORS = {
    "_promote": (promote_sample, promote, None),
    "_lexsort": (lexsort_sample, sort.lexsort, "lexsort"),
    "_non_dominate_rank": (rank_sample, pareto.non_dominate_rank, "non_dominate_rank"),
    "_crowding_distance": (crowding_sample, pareto.crowding_distance, "crowding_distance"),
    "_reduce": (reduce_sample, private_reduce, "reduce"),
    "_randint": (randint_sample, private_randint, "randint"),
    "_reduce_window": (fold_sample, vast_window.fold, "reduce_window"),
    "_window_picks": (picks_sample, vast_window.picks, "reduce_window"),
    "_window_exp_sums": (exp_sums_sample, exp_sums, "reduce_window"),
    "_window_product": (product_sample, vast_window.product, "reduce_window"),
    "_window_product_gradient": (
        product_gradient_sample,
        vast_window.product_gradient,
        "reduce_window",
    ),
}
