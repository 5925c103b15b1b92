"""Runs an operator on DTensors. It is imported by the first call that has one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._runtime.private import OpOverload
from .call import Call
from .dtensor import FreeDims, is_dtensor
from .shards import Plan


@torch.compiler.disable  # type: ignore[untyped-decorator]
def handle(
    handler: Callable[[Call], Any], op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    return handler(Call(op, args, kwargs))


def run_on_shards(call: Call, free_dims: FreeDims) -> Any:
    plan = Plan(call.op.overloadpacket.__name__, call.operands(), free_dims)
    result = call.run(**call.with_operands(plan.shards()))
    if isinstance(result, Tensor):
        return plan.result(result)
    # Autograd keeps nanmin's indices, and would not notice a change made through a DTensor.
    return tuple(plan.result(local.clone()) for local in result)


def run_on_slices(call: Call, name: str) -> Any:
    stack = call[name]
    # Torch unbinds no sharded dim.
    if is_dtensor(stack) and any(placement.is_shard(0) for placement in stack.placements):
        free_dims = [{dim: dim for dim in range(1, stack.dim())}]
        plan = Plan(call.op.overloadpacket.__name__, [stack], free_dims)
        stack = plan.result(*plan.shards())
    return call.op.decompose(**(call.given | {name: stack}))
