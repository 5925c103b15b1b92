"""ewm along a dim that is sharded.

Each rank sums its part of a line up for the later ranks, and then scans it from what the earlier
ones sent. The gradient is the usual formula, run on DTensors, where its scans come back here.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, cast

import torch
from torch import Tensor

from ..._runtime.library import ops
from ..._transforms.call import Call

if TYPE_CHECKING:
    from ..._transforms.shards import Plan

# While the formula runs, the summaries of its input, so that its many terms do not send them again.
_EARLIER: ContextVar[Tensor | None] = ContextVar("earlier", default=None)


class _Resumed(torch.autograd.Function):
    apply: ClassVar[Callable[[Tensor, Tensor, tuple[Any, ...], "Plan"], Tensor]]

    @staticmethod
    def forward(
        ctx: Any, shard: Tensor, earlier: Tensor, options: tuple[Any, ...], plan: "Plan"
    ) -> Tensor:
        ctx.options, ctx.plan = options, plan
        ctx.save_for_backward(shard, earlier)
        return cast(Tensor, ops._ewm_after.default(shard, earlier, *options))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        (shard, earlier), plan = ctx.saved_tensors, ctx.plan
        token = _EARLIER.set(earlier)
        try:
            whole = ops._ewm_gradient(plan.result(shard), plan.result(grad), *ctx.options[:-1])
        finally:
            _EARLIER.reset(token)
        return plan.result_shard(whole), None, None, None


def ewm(call: Call, plan: "Plan") -> Tensor:
    (shard,) = plan.shards()
    dim, earlier = call["dim"] % shard.dim(), _EARLIER.get()
    if earlier is None:
        summary = ops._ewm_summary.default(shard, call["alpha"], dim)
        earlier = plan.cut(dim).passed(summary, plan.sizes[dim])
    options = call["function"], call["alpha"], dim, call["min_count"], call["dtype"]
    return plan.result(_Resumed.apply(shard, earlier, options, plan))


def carry(call: Call, plan: "Plan") -> Tensor:
    """A rank's positions together are one affine map, so the ranks' maps make another carry."""
    values, factors = plan.shards()
    dim, reverse = call["dim"] % values.dim(), call["reverse"]
    length = values.shape[dim]
    count = min(length, 1)

    def entry(x: Tensor) -> Tensor:
        return x.narrow(dim, length - count if reverse else 0, count)

    def end(x: Tensor) -> Tensor:
        return x.narrow(dim, 0 if reverse else length - count, count)

    leaving = end(values).addcmul(end(factors), end(call.run(values=values, factors=factors)))
    whole_factor = ops._reduce.default(factors, "multiply", [dim]).narrow(dim, 0, count)
    maps = torch.stack([leaving, whole_factor], -1).movedim(dim, 0)
    maps = plan.cut(dim).passed(maps, plan.sizes[dim], reverse, is_backward=True).movedim(0, dim)
    # What arrives at one more map, which stands for this rank.
    pads = [0, 0] * (maps.dim() - dim - 1) + ([1, 0] if reverse else [0, 1])
    sums, products = torch.constant_pad_nd(maps, pads).unbind(-1)
    arriving = call.run(values=sums, factors=products).narrow(dim, 0 if reverse else -1, 1)

    values = values.clone()
    entry(values).add_(entry(factors) * arriving)
    result: Tensor = call.run(values=values, factors=factors)
    entry(result).add_(arriving)
    return plan.result(result)
