"""An operator with random options and a random shape, and torch's own way to its result."""

import math
import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

import evox_ops

from ..families import elementwise, pareto, reduce, search, sort
from ..families import random as random_family
from ..rows import Inputs
from ..samples import Sampler
from ..workloads import FLOATS, FLOATS_AND_INTEGERS, Workload

# Torch's ways read every window whole, and should not take seconds.
_MAX_WINDOW_READS = 3e7


def _log_uniform(rng: random.Random, low: float, high: float) -> int:
    return round(low * math.exp(rng.random() * math.log(high / low)))


def _shape(rng: random.Random, most: float = 1e7) -> tuple[int, ...]:
    """One to five dims, which share 10^3 elements or more at random."""
    elements = _log_uniform(rng, 1e3, most)
    shares = [rng.expovariate(1) for _ in range(rng.randint(1, 5))]
    return tuple(max(round(elements ** (share / sum(shares))), 1) for share in shares)


def _elementwise(rng: random.Random) -> Workload:
    shape = _shape(rng)
    other = tuple(rng.choice([size, 1]) for size in shape[rng.randint(0, len(shape)) :])
    other = rng.choice([shape, other, other])

    def draw(count: int, sampler: Sampler) -> Inputs:
        return [sampler.values(), *(Sampler(other, sampler.dtype).values() for _ in range(count))]

    workload, count = rng.choice([(elementwise.CLAMP, 2), (elementwise.MAXIMUM, 1)])
    return replace(
        workload, name=f"{workload.name} by {list(other)}", shape=shape, draw=partial(draw, count)
    )


def _switch(rng: random.Random) -> Workload:
    return replace(elementwise.SWITCH, shape=_shape(rng))


def _reduce(rng: random.Random) -> Workload:
    shape, function = _shape(rng), rng.choice(reduce.FUNCTIONS)
    dim = rng.randrange(len(shape))
    workload = reduce.reduce_workload(function, dim)
    takes_integers = function not in ("multiply", "var", "std", "sum_square")
    dtypes = workload.dtypes if takes_integers else FLOATS
    return replace(
        workload,
        shape=shape,
        dtypes=dtypes,
        differentiable=not function.startswith("arg"),
        # Torch adds a norm's terms in a chain, and a long one keeps fewer than three digits.
        same_result=function not in ("l1", "l2") or shape[dim] < 2**18,
    )


def _skipping(rng: random.Random) -> Workload:
    shape, function = _shape(rng), rng.choice(["min", "sum", "mean"])
    dim = rng.randrange(len(shape))
    if function == "min":
        return replace(reduce.nanmin_workload(dim), shape=shape)
    return Workload(
        f"reduce {function} skip_nan dim {dim}",
        shape,
        lambda sampler: [sampler.values(nan_share=0.1)],
        lambda x: evox_ops.reduce(x, function, dim, skip_nan=True),
        f"torch.nan{function}",
        lambda x: getattr(x, f"nan{function}")(dim),
        exact=False,
        dtypes=FLOATS,
    )


def _lexsort(rng: random.Random) -> Workload:
    return replace(sort.LEXSORT, shape=_shape(rng, 2e6), differentiable=False)


def _randint(rng: random.Random) -> Workload:
    return replace(random_family.tensor_bound(_shape(rng)), dtypes=(), differentiable=False)


def _width(rng: random.Random, size: int, most: float) -> int:
    return min(_log_uniform(rng, 2, max(min(size, most), 2)), size)


def _pooling(rng: random.Random) -> Workload:
    """Over the last one to three dims."""
    shape, computation = _shape(rng), rng.choice(["max", "add"])
    rank = rng.randint(1, min(len(shape), 3))
    most = (_MAX_WINDOW_READS / math.prod(shape)) ** (1 / rank)
    windows = [_width(rng, size, most) for size in shape[-rank:]]
    strides = [rng.choice([1, 1, 2, width]) for width in windows]
    ones, start = [1] * (len(shape) - rank), 0.0 if computation == "add" else -math.inf
    name = f"{'avg' if computation == 'add' else 'max'}_pool{rank}d"

    def pool(x: Tensor) -> Tensor:
        # Torch pools only whole batches in another layout.
        planes = x if x.dim() == rank + 2 else x.contiguous().view(-1, *shape[-rank:])
        pooled: Tensor = getattr(functional, name)(planes, windows, strides)
        pooled = pooled * math.prod(windows) if computation == "add" else pooled
        return pooled.view(*shape[:-rank], *pooled.shape[-rank:])

    return Workload(
        f"reduce_window {computation} {windows} stride {strides}",
        shape,
        lambda sampler: [sampler.values()],
        lambda x: evox_ops.reduce_window(x, start, computation, ones + windows, ones + strides),
        name,
        pool,
        exact=computation == "max",
        dtypes=(torch.float64,) if name == "avg_pool3d" else FLOATS,
    )


def _rolling(rng: random.Random) -> Workload:
    shape, function = _shape(rng), rng.choice(["sum", "mean", "std", "max", "argmax"])
    dim = rng.randrange(len(shape))
    width = _width(rng, shape[dim], _MAX_WINDOW_READS / math.prod(shape))
    stride = rng.choice([1, 1, 1, 2, width])
    torch_name = "amax" if function == "max" else function
    return Workload(
        f"rolling {function} {width} dim {dim} stride {stride}",
        shape,
        lambda sampler: [sampler.values()],
        lambda x: evox_ops.rolling(x, function, width, dim, stride, "VALID"),
        f"unfold + {torch_name}",
        lambda x: getattr(x.unfold(dim, width, stride), torch_name)(-1),
        exact=function == "max",
        # Torch's indices count from each window's start.
        same_result=function != "argmax",
        dtypes=FLOATS if function in ("mean", "std") else FLOATS_AND_INTEGERS,
        differentiable=function != "argmax",
    )


def _point_sets(rng: random.Random) -> Workload:
    """Torch's ways compare all pairs, so the sets are small."""
    workload = rng.choice([pareto.RANK, pareto.CROWDING, search.NEAREST, search.DOMINANCE])
    columns = _log_uniform(rng, 2, 32 if workload is search.NEAREST else 10)
    most = {"non_dominate_rank": 1000, "crowding_distance": 3e5}.get(workload.name, 3000)
    return replace(
        workload,
        shape=(_log_uniform(rng, 1e3 / columns, most), columns),
        # Ties make torch's gaps and distances differ from ours.
        same_result=workload is pareto.RANK or workload is search.DOMINANCE,
        differentiable=workload is search.NEAREST,
        compiles=workload not in (pareto.RANK, pareto.CROWDING),
    )


_WEIGHTS: dict[Callable[[random.Random], Workload], int] = {
    _elementwise: 3,
    _switch: 1,
    _reduce: 5,
    _skipping: 2,
    _lexsort: 1,
    _randint: 1,
    _pooling: 3,
    _rolling: 3,
    _point_sets: 2,
}


def draw_workload(rng: random.Random) -> Workload:
    (draw,) = rng.choices([*_WEIGHTS], [*_WEIGHTS.values()])
    return draw(rng)
