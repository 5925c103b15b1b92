"""ewm."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

import evox_ops

from ..peers import numpy_peer, polars_peer
from ..rows import Peer, Row, calling
from ..training import forward_and_backward_of
from ..workloads import FLOATS, Workload
from .rolling import draw_gappy

_ALPHA = 0.1
_PANEL = (5000, 800)
_CASES = {
    "5000x800 columns": (_PANEL, 0),
    "800x5000 rows": (_PANEL[::-1], 1),
    "n=2^22": ((2**22,), 0),
}


def _peers(function: str, shape: tuple[int, ...], dim: int) -> Iterator[Peer]:
    yield numpy_peer(
        f"numbagg.move_exp_nan{function}",
        lambda move, x: move(x, alpha=x.dtype.type(_ALPHA), axis=dim),
        3 if function == "mean" and len(shape) > 1 else None,
    )
    if dim == 0:
        # It leaves gaps empty.
        yield replace(polars_peer(f"ewm_{function}", None, alpha=_ALPHA), same_result=False)


def headline_rows() -> Iterator[Row]:
    for function in ("mean", "std"):
        call = partial(evox_ops.ewm, function=function, alpha=_ALPHA)
        for case, (shape, dim) in _CASES.items():
            ours, peers = calling(partial(call, dim=dim)), [*_peers(function, shape, dim)]
            yield Row(
                f"ewm {function} {case}", partial(draw_gappy, shape), ours, peers, exact=False
            )
        down = partial(call, dim=0)
        forward = Peer("our forward", calling(down), same_result=False)
        name = f"training ewm {function} 5000x800 columns"
        yield Row(name, partial(draw_gappy, _PANEL), forward_and_backward_of(down), [forward])


def _mean_by_doubling(x: Tensor) -> Tensor:
    sums = torch.stack([x, torch.ones_like(x)]).double()
    for power in range((x.shape[-1] - 1).bit_length()):
        earlier = torch.nn.functional.pad(sums, (2**power, -(2**power)))
        sums = sums + (1 - _ALPHA) ** 2**power * earlier
    return (sums[0] / sums[1]).to(x.dtype)


def workloads() -> Iterator[Workload]:
    yield Workload(
        "ewm mean",
        (64, 8192),
        lambda sampler: [sampler.values()],
        lambda x: evox_ops.ewm(x, "mean", _ALPHA),
        "shifts that double",
        _mean_by_doubling,
        exact=False,
        dtypes=FLOATS,
    )
