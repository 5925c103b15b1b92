"""lexsort and rank."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import torch
from torch import Tensor

import evox_ops

from ..data_orders import data_order_rows
from ..peers import numpy_peer, polars_peer
from ..rows import Inputs, Peer, Row, calling
from ..samples import Order, Sampler
from ..workloads import Workload


def _lexsort(*keys: Tensor) -> Tensor:
    return evox_ops.lexsort(list(keys))


def _chained_argsort(*keys: Tensor) -> Tensor:
    order = keys[0].argsort(dim=-1, stable=True)
    for key in keys[1:]:
        order = order.gather(-1, key.gather(-1, order).argsort(dim=-1, stable=True))
    return order


def _draw_scores_and_ranks(sampler: Sampler) -> Inputs:
    """The primary key has few values, as a Pareto rank has, so the other key decides many ties."""
    return sampler.values(), sampler.labels(50, torch.int32)


def _draw_ramp(sampler: Sampler) -> Inputs:
    """No two elements tie, which is where NumPy's merge sort is fastest on a reversed key."""
    key = torch.arange(math.prod(sampler.shape), dtype=torch.float32)
    return ((key if sampler.order == "sorted" else -key).view(sampler.shape),)


def _draw_tied_key(sampler: Sampler) -> Inputs:
    return (sampler.labels(1000, torch.float32),)


def _numpy_lexsort(target: float) -> Peer:
    return numpy_peer("numpy.lexsort", lambda lexsort, *keys: lexsort(keys), target)


LEXSORT = Workload(
    "lexsort",
    (100_000,),
    _draw_scores_and_ranks,
    _lexsort,
    "chained argsort",
    _chained_argsort,
    image_shape=None,
)


def _monotone_rows() -> Iterator[Row]:
    orders: list[Order] = ["sorted", "reversed"]
    kinds = [
        ("float32 n=10^6", (10**6,), _draw_ramp),
        ("float32 with ties n=10^6", (10**6,), _draw_tied_key),
        ("float32+int32 n=10^6", (10**6,), _draw_scores_and_ranks),
        ("float32 1000x1000", (1000, 1000), _draw_ramp),
    ]
    for (name, shape, draw), order in product(kinds, orders):
        inputs = partial(draw, Sampler(shape, order=order))
        yield Row(f"lexsort {order} {name}", inputs, calling(_lexsort), [_numpy_lexsort(1)])


def _rank_rows(shape: tuple[int, ...], dim: int) -> Iterator[Row]:
    peers = [numpy_peer("bottleneck.nanrankdata", lambda rank, x: rank(x, dim), 3)]
    if dim == 0:
        peers.append(polars_peer("rank", 3))
    sampler, ours = Sampler(shape), partial(evox_ops.rank, dim=dim)
    name = f"rank {sampler.shape_name} dim {dim}"
    yield Row(name, lambda: [sampler.values(0.05)], calling(ours), peers)
    yield from data_order_rows(name, shape, ours)


def headline_rows() -> Iterator[Row]:
    yield LEXSORT.row("lexsort float32+int32 n=20000", Sampler((20_000,)), [_numpy_lexsort(10)])
    yield LEXSORT.row("lexsort float32+int32 n=10^6", Sampler((10**6,)), [LEXSORT.torch_peer(10)])
    yield Row(
        "lexsort 3 float32 keys n=10^5",
        lambda: [torch.randn(10**5) for _ in range(3)],
        calling(_lexsort),
        [_numpy_lexsort(10)],
    )
    yield Row(
        "lexsort 2 strided keys 10000x2",
        lambda: torch.randn(10_000, 2, 2).unbind(-1),
        calling(_lexsort),
        [_numpy_lexsort(5)],
    )
    yield from _monotone_rows()
    for shape, dim in [((5000, 800), 0), ((5000, 800), 1), ((100_000, 30), 1), ((2**22,), 0)]:
        yield from _rank_rows(shape, dim)


def workloads() -> Iterator[Workload]:
    yield LEXSORT
    yield replace(LEXSORT, name="lexsort batched", shape=(512, 200), image_shape=(4, 16, 32, 32))
