"""Rules for vmap and DTensor. Core dims would miss that `size` gives the shape, and the seeds."""

from typing import Any

from ..._runtime.library import ops
from ..._transforms import dtensor, vmap
from ..._transforms.call import Call
from ..._transforms.vmap import Batched, BatchedCall


def _batched(call: BatchedCall) -> Batched:
    seeds, low, high = call.samples_in("seeds", "low", "high")
    rank = seeds.rank + len(call["size"])
    bounds = {"low": low.broadcastable(rank), "high": high.broadcastable(rank)}
    # With randomness="same" the seed is not batched, and each sample gets a copy.
    return call.run(seeds=seeds.stacked(), **bounds), 0


def _on_shards(call: Call) -> Any:
    from .sharded import draw

    return draw(call)


def register() -> None:
    vmap.register(_batched, ops._randint)
    dtensor.register_composite(ops.randint)
    dtensor.register_handler(_on_shards, ops._randint)
