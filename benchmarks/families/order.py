"""The order statistics of rolling: median, quantile, rank and last."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import torch
from torch import Tensor

import evox_ops

from ..data_orders import data_order_rows
from ..peers import numpy_peer, torch_peer
from ..rows import Peer, Row, calling
from ..training import forward_and_backward_of
from ..workloads import FLOATS, Workload
from .rolling import draw_gappy

# The shape, and the dim of the windows.
_CASES = {
    "n=2^22": ((2**22,), 0),
    "5000x800 columns": ((5000, 800), 0),
    "800x5000 rows": ((800, 5000), 1),
}
# By window.
_TARGETS: dict[str, dict[int, float]] = {
    "median": {5: 5, 20: 8, 60: 6, 250: 2.5},
    "quantile": {20: 8},
    "rank": {5: 5, 20: 15, 60: 15, 250: 15},
    "last": {20: 1, 100_000: 1},
}


def _bottleneck(function: str, window: int, dim: int, target: float) -> Peer:
    if function == "last":
        return numpy_peer("bottleneck.push", lambda push, x: push(x, window - 1, dim), target)
    name = "bottleneck.move_rank" if function == "rank" else "bottleneck.move_median"
    peer = numpy_peer(name, lambda move, x: move(x, window, 1, dim), target)
    # It has no quantile, and scales its ranks to [-1, 1].
    return replace(peer, same_result=function == "median")


def _row(function: str, case: str, window: int, target: float) -> Row:
    shape, dim = _CASES[case]
    q = 0.9 if function == "quantile" else None
    ours = calling(lambda x: evox_ops.rolling(x, function, window, dim, min_count=1, q=q))
    peers = [_bottleneck(function, window, dim, target)]
    name = f"rolling {function} {case} window {window}"
    return Row(name, partial(draw_gappy, shape), ours, peers, exact=function == "last")


def _training_row(window: int) -> Row:
    median = partial(evox_ops.rolling, function="median", window=window, dim=0, min_count=1)
    forward = Peer("our forward", calling(median), 1 / 5, same_result=False)
    name = f"training rolling median 5000x800 columns window {window}"
    return Row(name, partial(draw_gappy, (5000, 800)), forward_and_backward_of(median), [forward])


def _median_filter(width: int, x: Tensor) -> Tensor:
    return evox_ops.rolling(x, "median", (width, width), (0, 1), padding="VALID")


def _unfolded_filter(width: int, x: Tensor) -> Tensor:
    return x.unfold(0, width, 1).unfold(1, width, 1).flatten(2).median(2).values


def headline_rows() -> Iterator[Row]:
    for case in _CASES:
        for function, targets in _TARGETS.items():
            for window, target in targets.items():
                yield _row(function, case, window, target)
    for window in (1000, 100_000):
        yield _row("median", "n=2^22", window, 1)
    for function, window in product(("median", "rank"), (20, 2000)):
        call = partial(evox_ops.rolling, function=function, window=window, min_count=1)
        yield from data_order_rows(f"rolling {function} n=2^20 window {window}", (2**20,), call)
    for window in _TARGETS["median"]:
        yield _training_row(window)
    for width in (3, 5):
        peer = torch_peer("unfold + median", partial(_unfolded_filter, width), 10)
        ours = calling(partial(_median_filter, width))
        name = f"rolling median {width}x{width} of 1024x1024"
        yield Row(name, partial(draw_gappy, (1024, 1024), 0), ours, [peer])


def workloads() -> Iterator[Workload]:
    yield Workload(
        "rolling median window 25",
        (64, 8192),
        lambda sampler: [sampler.values(0)],
        lambda x: evox_ops.rolling(x, "median", 25, padding="VALID"),
        "unfold + median",
        lambda x: torch.median(x.unfold(-1, 25, 1), -1).values,
        dtypes=FLOATS,
    )
