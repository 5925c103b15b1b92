"""The quantiles and the count of reduce."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import evox_ops

from ..peers import numpy_peer, polars_peer, torch_peer
from ..rows import Row, calling
from ..samples import Sampler
from ..workloads import FLOATS, Workload
from .rolling import draw_gappy

_CASES = [((5000, 800), 0), ((5000, 800), 1), ((100_000, 30), 1), ((2**22,), 0)]


def _median_row(shape: tuple[int, ...], dim: int) -> Row:
    peers = [
        numpy_peer("bottleneck.nanmedian", lambda median, x: median(x[None], dim + 1)[0, ...], 3),
        torch_peer("torch.nanmedian", lambda x: x.nanmedian(dim).values, 1, same_result=False),
    ]
    if dim == 0:
        peers.append(replace(polars_peer("median", 3), same_result=False))  # Its shape differs.
    ours = calling(lambda x: evox_ops.reduce(x, "median", dim, skip_nan=True))
    name = f"reduce median {Sampler(shape).shape_name} dim {dim}"
    return Row(name, partial(draw_gappy, shape), ours, peers, exact=False)


def _count_row(shape: tuple[int, ...], dim: int) -> Row:
    peers = [numpy_peer("numbagg.nancount", lambda count, x: count(x, axis=dim), 1)]
    ours = calling(lambda x: evox_ops.reduce(x, "count", dim))
    name = f"reduce count {Sampler(shape).shape_name} dim {dim}"
    return Row(name, partial(draw_gappy, shape), ours, peers)


def headline_rows() -> Iterator[Row]:
    yield from (_median_row(*case) for case in _CASES)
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
