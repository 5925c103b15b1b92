"""Catches calls that have a DTensor, without importing DTensor.

`PythonTLSSnapshot` is the first dispatch key of every tensor subclass, and plain tensors never
reach it. It comes before autograd, so derivatives are computed on the local shards too. A rule
given to DTensor's `register_sharding` would come after autograd, and would need the import.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._runtime.private import OpOverload
from .call import Call, Operator, library_of, overloads

_KEY = "PythonTLSSnapshot"

# For each operand, the result's dim for each of its own *free* dims: those along which a slice of
# the result needs only the same slice of the operands that have the dim. Only they stay sharded, so
# leaving one out costs communication but is never wrong.
FreeDims = list[dict[int, int]]
Rule = Callable[[Call], FreeDims]


def shared_dims(operands: Sequence[Tensor], result_dims: Mapping[int, int]) -> FreeDims:
    """The same free dims in every operand that has them, counted from the left."""
    return [{dim: to for dim, to in result_dims.items() if dim < x.dim()} for x in operands]


def broadcast_dims(shapes: Sequence[Sequence[int]], rank: int) -> FreeDims:
    """These shapes broadcast to the result's first `rank` dims, and all of those are free."""
    free: FreeDims = [{} for _ in shapes]
    for dim in range(-rank, 0):
        present = [i for i, shape in enumerate(shapes) if len(shape) >= -dim]
        for i in [i for i in present if shapes[i][dim] != 1] or present:
            free[i][len(shapes[i]) + dim] = rank + dim
    return free


def unsharded(call: Call) -> FreeDims:
    return [{} for _ in call.operands()]


def is_dtensor(value: object) -> bool:
    if type(value) is Tensor or not isinstance(value, Tensor):
        return False
    # None can exist before its package has been imported.
    return isinstance(value, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def _holds_dtensor(argument: object) -> bool:
    return any(map(is_dtensor, argument)) if isinstance(argument, list) else is_dtensor(argument)


def _intercept(op: OpOverload, handler: Callable[[Call], Any]) -> None:
    usual_kernel = torch.library.get_kernel(op, _KEY)

    def kernel(keys: torch.DispatchKeySet, /, *args: Any, **kwargs: Any) -> Any:
        if not any(map(_holds_dtensor, (*args, *kwargs.values()))):
            return usual_kernel.call_boxed(keys, *args, **kwargs)
        from .shards import run_untraced

        return run_untraced(lambda: handler(Call(op, args, kwargs)))

    library_of(op.namespace).impl(op, kernel, _KEY, with_keyset=True)


def register_handler(handler: Callable[[Call], Any], *operators: Operator) -> None:
    """`handler` takes over every call that has a DTensor. It is for what no rule can say."""
    for op in overloads(operators):
        _intercept(op, handler)


def register_composite(*operators: Operator) -> None:
    """For operators that only check and respell a call, and pass it on to others."""
    register_handler(lambda call: call.op.decompose(**call.given), *operators)


def register_stacked(op: OpOverload, name: str) -> None:
    """For an overload whose composite passes the slices of one argument on to other operators."""

    def handler(call: Call) -> Any:
        from .shards import Plan

        stack = call[name]
        # Torch unbinds no sharded dim.
        if is_dtensor(stack) and any(placement.is_shard(0) for placement in stack.placements):
            free_dims = [{dim: dim for dim in range(1, stack.dim())}]
            plan = Plan(op.overloadpacket.__name__, [stack], free_dims)
            stack = plan.result(*plan.shards())
        return op.decompose(**(call.given | {name: stack}))

    register_handler(handler, op)


def register(rule: Rule, *operators: Operator) -> None:
    """The operators run on local shards, cut along the free dims that `rule` gives."""

    def handler(call: Call) -> Any:
        from .shards import Plan

        plan = Plan(call.op.overloadpacket.__name__, call.operands(), rule(call))
        result = call.run(**call.with_operands(plan.shards()))
        if isinstance(result, Tensor):
            return plan.result(result)
        # Autograd keeps nanmin's indices, and would not notice a change made through a DTensor.
        return tuple(plan.result(local.clone()) for local in result)

    register_handler(handler, *operators)
