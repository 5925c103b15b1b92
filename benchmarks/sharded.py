"""Calls along a sharded dim, on two processes over gloo: `python -m benchmarks.sharded [TEXT ...]`.

The ranks must make the same calls, so rounds are counted where the other rows are timed.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.multiprocessing.spawn import spawn

import evox_ops

from .report import three_digits

_RANKS, _ROUNDS = 2, 15
_SHAPES = ((100_000, 64), (1_000_000, 16), (5000, 800))

Function = Callable[[Tensor], Any]


class _Row(NamedTuple):
    name: str
    ours: Function
    target: float | None = None
    # Without one of torch's, the peer is our operator on the gathered input.
    of_torch: Function | None = None


def _replicated(x: Tensor) -> DTensor:
    assert isinstance(x, DTensor)
    return x.redistribute(placements=[Replicate()])


def _trained(function: Function, x: Tensor) -> None:
    leaf = x.detach().requires_grad_()
    result = function(leaf)
    torch.autograd.grad(result, leaf, result.detach())


def _rows() -> Iterator[_Row]:
    reduce, rolling = partial(evox_ops.reduce, dim=0), partial(evox_ops.rolling, window=20, dim=0)
    yield _Row("sum", partial(reduce, function="sum"), 0.8, lambda x: x.sum(0))
    yield _Row("max", partial(reduce, function="max"), 0.8, lambda x: x.amax(0))
    yield _Row("mean", partial(reduce, function="mean"), None, lambda x: x.mean(0))
    yield _Row("std", partial(reduce, function="std"), 5)
    yield _Row("nanmin", lambda x: evox_ops.nanmin(x, 0).values, 5)
    yield _Row("rolling mean", partial(rolling, function="mean"), 5)
    yield _Row("rolling std", partial(rolling, function="std"), 5)
    yield _Row("ewm mean", lambda x: evox_ops.ewm(x, "mean", 0.1, 0))
    yield _Row("std, trained", partial(_trained, partial(reduce, function="std")))
    yield _Row("rolling mean, trained", partial(_trained, partial(rolling, function="mean")))


def _milliseconds(functions: list[Function], x: Tensor) -> list[float]:
    """The median of each, until both ranks are done. They take turns."""
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(_ROUNDS):
        for function, own in zip(functions, times, strict=True):
            dist.barrier()
            start = time.perf_counter()
            function(x)
            own.append(1e3 * (time.perf_counter() - start))
    slowest = torch.tensor(times)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return [statistics.median(own) for own in slowest.tolist()]


def _line(row: _Row, x: Tensor) -> str:
    def peer(x: Tensor) -> Any:
        if row.of_torch is None:
            return row.ours(_replicated(x))
        # Torch leaves its result partial, and then does not wait for the collective.
        return _replicated(row.of_torch(x)).to_local() + 0

    ours, theirs = _milliseconds([row.ours, peer], x)
    met = "" if row.target is None else "yes" if theirs / ours >= row.target else "NO"
    return (
        f"{row.name:24}{three_digits(ours):>8}  {'torch' if row.of_torch else 'gathering':10}"
        f"{three_digits(theirs):>8}{three_digits(theirs / ours):>8}x{row.target or '':>8}  {met}"
    )


def _run(rank: int, store: str, filters: list[str]) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", world_size=_RANKS, rank=rank)
    mesh = init_device_mesh("cpu", (_RANKS,))
    show = partial(print, flush=True) if rank == 0 else str
    for height, width in _SHAPES:
        x = DTensor.from_local(torch.randn(height // _RANKS, width), mesh, [Shard(0)])
        show(f"\n{f'{height}x{width}':24}  our ms  peer    peer's ms    ratio  target  met")
        for row in _rows():
            if not filters or any(text in row.name for text in filters):
                show(_line(row, x))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        arguments = f"{folder}/store", sys.argv[1:]
        spawn(_run, arguments, _RANKS)
