"""Rules for vmap and DTensor. Core dims would miss the seeds, and that all broadcasts to one."""

from functools import partial
from typing import Any

from ..._runtime.library import ops
from ..._transforms import dtensor, vmap
from ..._transforms.call import Call, operand_names
from ..._transforms.vmap import Batched, BatchedCall

# How many of an operand's last dims a shard must hold whole. Two of them mix rows.
_WHOLE_DIMS = {
    "tournament": 1,
    "simulated_binary": 2,
    "polynomial_mutation": 1,
    "differential_trial": 2,
    "swarm_step": 0,
}


def _batched(call: BatchedCall) -> Batched:
    """With randomness="same" the seed is not batched, and each sample gets a copy."""
    seeds, first, *others = call.all_samples()
    if "keys" in call.given:
        rest = [samples.stacked() for samples in others]
    else:
        rest = [samples.broadcastable(first.rank) for samples in others]
        # A 0-d bound is rounded as a number is, which a stack of them would not be.
        for i, name in enumerate(operand_names(call.op)[2:]):
            if name in ("lb", "ub") and others[i].rank == 0:
                rest[i] = rest[i].to(first.tensor.dtype)
    return call.run(**call.with_operands([seeds.stacked(), first.stacked(), *rest])), 0


def _on_shards(name: str, call: Call) -> Any:
    from .sharded import vary

    return vary(name, _WHOLE_DIMS[name], call)


def register() -> None:
    for name in _WHOLE_DIMS:
        vmap.register(_batched, getattr(ops, f"_{name}"))
        dtensor.register_composite(
            getattr(ops, name) if name != "tournament" else ops.tournament.default
        )
        dtensor.register_handler(partial(_on_shards, name), getattr(ops, f"_{name}"))
    dtensor.register_stacked(ops.tournament.stacked, "keys")
    dtensor.register_composite(ops._fair_tournament, ops._crowded_selection)
    dtensor.register(dtensor.unsharded, ops._take_rows, ops._keep_better)
