"""Catches calls that have a DTensor, without importing DTensor.

`PythonTLSSnapshot` is the first dispatch key of every tensor subclass, and plain tensors never
reach it. It comes before autograd, so derivatives are computed on the local shards too. A rule
given to DTensor's `register_sharding` would come after autograd, and would need the import.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from .._runtime.private import OpOverload
from .call import Call, Operator, library_of, overloads

if TYPE_CHECKING:
    from .shards import Plan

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


def every_dim(call: Call) -> FreeDims:
    """Of operands that broadcast."""
    shapes = [operand.shape for operand in call.operands()]
    return broadcast_dims(shapes, max(map(len, shapes)))


class Across(NamedTuple):
    """How an operator runs when the dims that it works on are sharded, without gathering them."""

    # It gets a call whose arguments are good, and whose operands are not empty.
    run: Callable[[Call, "Plan"], Any]
    # The free dims, and those that `run` can work across.
    rule: Rule = every_dim


def _decomposed(call: Call, plan: "Plan") -> Any:
    # Torch's operators would gather what a fused window slices.
    changed = call.with_operands(plan.settled()) | ({"fuse": False} if call.has("fuse") else {})
    return call.op.decompose(**(call.given | changed))


# For a public operator whose composite calls a private one that works across shards.
BY_COMPOSITE = Across(_decomposed)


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
            stack = plan.result(plan.shards()[0])
        return op.decompose(**(call.given | {name: stack}))

    register_handler(handler, op)


def _run_on_shards(call: Call, plan: "Plan") -> Any:
    if plan.moves_operands():
        call.run_on_shapes()
    shards = call.with_operands(plan.shards())
    try:
        result = call.run(**shards)
    except (ValueError, IndexError):
        call.run_on_shapes()  # Its message has the whole shapes, and so is the same on every rank.
        raise
    if isinstance(result, Tensor):
        return plan.result(result)
    # Autograd keeps nanmin's indices, and would not notice a change made through a DTensor.
    return tuple(plan.result(local.clone()) for local in result)


def register(rule: Rule, *operators: Operator, across: Across | None = None) -> None:
    """The operators run on local shards, cut along the free dims that `rule` gives."""

    def handler(call: Call) -> Any:
        from .shards import Plan

        name, operands = call.op.overloadpacket.__name__, call.operands()
        plan = Plan(name, operands, rule(call))
        if across and None in plan.cuts and all(x.numel() > 0 for x in operands):
            wider = Plan(name, operands, across.rule(call))
            if wider.cuts.count(None) < plan.cuts.count(None):
                call.run_on_shapes()
                wider.check_parts()
                return across.run(call, wider)
        return _run_on_shards(call, plan)

    register_handler(handler, *operators)
