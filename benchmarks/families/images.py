"""reduce_window on images: pooling in training, and morphology."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

import evox_ops

from ..peers import opencv_peer, torch_peer
from ..rows import Inputs, Peer, Row, calling
from ..samples import Layout, Sampler
from ..training import compiling, forward_and_backward_of
from ..workloads import Workload
from .window import MAX_POOL, SUM_POOL

_BATCH = (16, 64, 56, 56)
_FRAME = (1080, 1920)


def _pool(computation: str, width: int, stride: int, x: Tensor) -> Tensor:
    start = 0.0 if computation == "add" else -math.inf
    result: Tensor = evox_ops.reduce_window(
        x, start, computation, (1, 1, width, width), (1, 1, stride, stride)
    )
    return result


def _draw(sampler: Sampler) -> Inputs:
    return [sampler.values()]


def _training_row(computation: str, width: int, stride: int, layout: Layout) -> Row:
    sum_pool = partial(functional.avg_pool2d, divisor_override=1)
    pool = sum_pool if computation == "add" else functional.max_pool2d
    theirs = forward_and_backward_of(lambda x: pool(x, width, stride))
    return Row(
        f"training {computation} pooling {width}x{width} stride {stride} {layout}",
        partial(_draw, Sampler(_BATCH, layout=layout)),
        forward_and_backward_of(partial(_pool, computation, width, stride)),
        [Peer("avg_pool2d" if computation == "add" else "max_pool2d", theirs, 1.2)],
    )


def _dilation_row(dtype: torch.dtype, width: int, target: float) -> Row:
    sampler = Sampler(_FRAME, dtype)
    return Row(
        f"dilation {sampler.shape_name} {str(dtype).removeprefix('torch.')} {width}x{width}",
        partial(_draw, sampler),
        calling(
            lambda x: evox_ops.reduce_window(x, -math.inf, "max", (width, width), None, "SAME")
        ),
        [opencv_peer(width, target)],
    )


def _scatter_and_pool(x: Tensor) -> Tensor:
    spread = x.new_zeros(*x.shape[:2], *(2 * size - 1 for size in x.shape[2:]))
    spread[..., ::2, ::2] = x
    return functional.avg_pool2d(spread, 3, stride=1, divisor_override=1)


def headline_rows() -> Iterator[Row]:
    for width, stride in [(2, 2), (3, 2), (4, 4), (5, 3), (8, 8)]:
        yield _training_row("add", width, stride, "contiguous")
    for computation, (width, stride) in product(("add", "max"), [(2, 2), (3, 2), (3, 1)]):
        yield _training_row(computation, width, stride, "channels-last")
    max_pool = partial(_pool, "max", 3, 2)
    yield Row(
        "compiled max pooling 3x3 stride 2",
        partial(_draw, Sampler((64, *_BATCH[1:]))),
        compiling(max_pool),
        [torch_peer("ours, eager", max_pool, 0.85)],
    )
    for dtype, (width, target) in product((torch.uint8, torch.float32), [(3, 1), (5, 1), (31, 2)]):
        yield _dilation_row(dtype, width, target)
    yield Row(
        "upsampling add 3x3 base dilation 2",
        partial(_draw, Sampler((16, 64, 28, 28))),
        calling(
            lambda x: evox_ops.reduce_window(x, 0, "add", (1, 1, 3, 3), base_dilation=(1, 1, 2, 2))
        ),
        [torch_peer("scatter + avg_pool2d", _scatter_and_pool, 3)],
        exact=False,
    )


def workloads() -> Iterator[Workload]:
    yield from (MAX_POOL, SUM_POOL)
