"""The quantiles and the count of reduce."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import evox_ops

from ..data_orders import data_order_rows
from ..peers import numpy_peer, polars_peer, torch_peer
from ..rows import Peer, Row, calling
from ..samples import Sampler
from ..training import forward_and_backward_of
from ..workloads import FLOATS, Workload
from .rolling import draw_gappy

_CASES = [((5000, 800), 0), ((5000, 800), 1), ((100_000, 30), 1), ((2**22,), 0)]


def _median_rows(shape: tuple[int, ...], dim: int) -> Iterator[Row]:
    peers = [
        numpy_peer("bottleneck.nanmedian", lambda median, x: median(x[None], dim + 1)[0, ...], 3),
        torch_peer("torch.nanmedian", lambda x: x.nanmedian(dim).values, 1, same_result=False),
    ]
    if dim == 0:
        peers.append(replace(polars_peer("median", 3), same_result=False))  # Its shape differs.
    ours = partial(evox_ops.reduce, function="median", dim=dim, skip_nan=True)
    name, draw = f"reduce median {Sampler(shape).shape_name} dim {dim}", partial(draw_gappy, shape)
    yield Row(name, draw, calling(ours), peers, exact=False)
    yield from data_order_rows(name, shape, ours)
    theirs = Peer("torch.nanmedian", forward_and_backward_of(lambda x: x.nanmedian(dim)), 1, False)
    yield Row(f"training {name}", draw, forward_and_backward_of(ours), [theirs])


def _count_row(shape: tuple[int, ...], dim: int) -> Row:
    peers = [numpy_peer("numbagg.nancount", lambda count, x: count(x, axis=dim), 1)]
    ours = calling(lambda x: evox_ops.reduce(x, "count", dim))
    name = f"reduce count {Sampler(shape).shape_name} dim {dim}"
    return Row(name, partial(draw_gappy, shape), ours, peers)


def headline_rows() -> Iterator[Row]:
    for case in _CASES:
        yield from _median_rows(*case)
    yield from (_count_row(*case) for case in _CASES[:2])


def workloads() -> Iterator[Workload]:
    yield Workload(
        "reduce median",
        (512, 1001),
        lambda sampler: [sampler.values()],
        lambda x: evox_ops.reduce(x, "median", -1),
        "torch.median",
        lambda x: x.median(-1).values,
        same_result=False,  # Torch's is the lower of the middle two.
        dtypes=FLOATS,
    )
