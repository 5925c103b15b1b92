"""Rules for vmap and DTensor. Core dims would miss that a 0-d operand has less say in promotion."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor

from ..._runtime.library import ops
from ..._runtime.private import OpOverload
from ..._transforms import dtensor, vmap
from ..._transforms.call import Call, operand_names
from ..._transforms.dtensor import FreeDims
from ..._transforms.vmap import Batched, BatchedCall, Samples
from .numbers import as_tensors

# The overloads that take None. They run their composite under vmap.
OPEN_CLAMPS = ("optional_Tensor", "optional_Scalar")


def _promoted(operands: Sequence[Samples], ranks: Sequence[int]) -> list[Samples]:
    """Promote as one sample would: a batch of 0-d tensors must not count as 1-d."""
    tensors = ops._promote.default([samples.tensor for samples in operands], ranks)
    return [samples._replace(tensor=x) for samples, x in zip(operands, tensors, strict=True)]


def _broadcast(operands: Sequence[Samples]) -> list[Tensor]:
    rank = max(samples.rank for samples in operands)
    return [samples.broadcastable(rank) for samples in operands]


def _batched_selection(on_tensors: OpOverload, call: BatchedCall) -> Batched:
    names = operand_names(on_tensors)
    operands = [
        Samples(tensor, call.batch_dims[name], call.batch_size)
        for name, tensor in zip(names, as_tensors([call[name] for name in names]), strict=True)
    ]
    ranks = [call.samples(name).rank if isinstance(call[name], Tensor) else -1 for name in names]
    tensors = _broadcast(_promoted(operands, ranks))
    return on_tensors(**(call.given | dict(zip(names, tensors, strict=True)))), 0


def _batched_clip(call: BatchedCall) -> Batched:
    return call.run(), call.batch_dims["a"]


def _batched_switch(call: BatchedCall) -> Batched:
    values = call.samples_in("values")
    values = _promoted(values, [samples.rank for samples in values])
    return call.run(**call.with_operands(_broadcast([call.samples("label"), *values]))), 0


def _batched_look_up(call: BatchedCall) -> Batched:
    """The batch becomes a dim that broadcasts, so a shared stack has one gradient for all of it."""
    label, values = call.samples("label"), call.samples("values")
    if values.rank == 0:
        call.refuse()
    rank = max(label.rank, values.rank - 1)
    stack = values.tensor
    if values.batch_dim is not None:
        ones = [None] * (rank + 1 - values.rank)
        stack = values.stacked().transpose(0, 1)[(slice(None), slice(None), *ones)]
    return call.run(label=label.broadcastable(rank), values=stack), 0


def _look_up_shards(call: Call) -> Any:
    return ops.switch.default(call["label"], call["values"].unbind())


def _every_dim(call: Call) -> FreeDims:
    shapes = [operand.shape for operand in call.operands()]
    return dtensor.broadcast_dims(shapes, max(map(len, shapes)))


def _promote_shards(call: Call) -> Any:
    """Each result is sharded like its own operand, and a plain tensor stays plain."""
    from ..._transforms.shards import Plan

    operands = call["operands"]
    plans = {
        i: Plan("_promote", [operand], [{dim: dim for dim in range(operand.dim())}])
        for i, operand in enumerate(operands)
        if dtensor.is_dtensor(operand)
    }
    shards = [plans[i].shards()[0] if i in plans else x for i, x in enumerate(operands)]
    promoted = call.run(operands=shards)
    return [plans[i].result(x) if i in plans else x for i, x in enumerate(promoted)]


def register() -> None:
    for name in ("clamp", "maximum", "minimum"):
        for suffix in ("", "_float", "_int"):
            operator = getattr(ops, name + suffix)
            on_tensors = operator.Tensor if suffix else operator.default
            closed = [getattr(operator, n) for n in operator.overloads() if n not in OPEN_CLAMPS]
            vmap.register(partial(_batched_selection, on_tensors), *closed)
            dtensor.register(_every_dim, operator)
    vmap.register(_batched_clip, ops.clip)
    vmap.register(_batched_switch, ops.switch.default)
    vmap.register(_batched_look_up, ops._look_up)
    dtensor.register(_every_dim, ops.clip, ops.switch.default)
    dtensor.register_composite(ops._spelled_switch)
    dtensor.register_stacked(ops.switch.stacked, "values")
    dtensor.register_handler(_look_up_shards, ops._look_up)
    dtensor.register_handler(_promote_shards, ops._promote)
