"""The one collective that moves parts of shards, and what keeps compiled ranks in step.

Each rank cuts its own graph into a forward and a backward pass. A rank that only sends has no use
for the result, and so would place the collective otherwise than the one that receives.

Dynamo is slow to import, so this waits for the first collective.
"""

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.utils.checkpoint import CheckpointPolicy

from .._runtime import private


@torch.library.custom_op("evox_ops_sharded::in_turn", mutates_args=())
def _in_turn(load: Tensor) -> Tensor:
    """Its effect keeps in the backward pass even a load that no gradient feeds."""
    return load.clone()


_in_turn.register_fake(torch.empty_like)
_in_turn.register_effect(private.effect_types.ORDERED)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def all_to_all(
    load: Tensor, received: list[int], sent: list[int], group: str, is_backward: bool
) -> Tensor:
    """Awaited. A compiled `checkpoint` saves its result, and does not run it again."""
    start, wait = private.all_to_all_and_wait()
    result: Tensor = wait(start(_in_turn(load) if is_backward else load, received, sent, group))
    if mode := get_proxy_mode():
        for op in (start, wait):
            for node in mode.tracer.graph.find_nodes(op="call_function", target=op)[-1:]:
                node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return result
