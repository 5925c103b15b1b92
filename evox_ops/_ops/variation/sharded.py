"""Variation of DTensors. It is imported by the first call that has one."""

from typing import Any

from torch import Tensor

from ..._transforms.call import Call
from ..._transforms.dtensor import broadcast_dims
from ..._transforms.shards import Plan
from ..random.sharded import own_seeds


def vary(name: str, whole_dims: int, call: Call) -> Any:
    """Each shard draws from a stream of its own. The dims that vmap gave the seeds stay whole."""
    call.run_on_shapes()
    seeds, *operands = call.operands()
    shapes = [x.shape[: max(x.dim() - whole_dims, 0)] for x in operands]
    free_dims = [
        {dim: to for dim, to in own.items() if to >= seeds.dim()}
        for own in broadcast_dims(shapes, len(shapes[0]))
    ]
    plan = Plan(name, operands, free_dims)
    result = call.run(**call.with_operands([own_seeds(seeds, plan), *plan.shards()]))
    return plan.result(result) if isinstance(result, Tensor) else tuple(map(plan.result, result))
