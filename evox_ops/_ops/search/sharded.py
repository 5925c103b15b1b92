"""Searches among candidates that are sharded. Each rank searches its own, for every query."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..._runtime.library import ops
from ..._transforms.call import Call
from ..._transforms.core_dims import MERGED

if TYPE_CHECKING:
    from ..._transforms.shards import Plan


def nearest(call: Call, plan: "Plan") -> tuple[Tensor, Tensor]:
    x, y = plan.shards()
    dtype, cut = torch.promote_types(x.dtype, y.dtype), plan.cut(MERGED)
    # Distances in 16 bits would tie where the kernel's do not.
    distances, indices = call.run(x=x.to(torch.promote_types(dtype, torch.float32)), y=y)
    indices = indices.where(indices < 0, indices + plan.start(MERGED))
    distances, indices = (t.movedim(0, -2).flatten(-2) for t in cut.stacked(distances, indices))
    # The sort is stable, and each rank's candidates come before the next one's.
    best = ops.lexsort.default([indices < 0, distances.detach()], -1)[..., : call["k"]]
    results = distances.gather(-1, best).to(dtype), indices.gather(-1, best)
    return plan.result(results[0], merged=[MERGED]), plan.result(results[1], merged=[MERGED])


def dominance_sum(call: Call, plan: "Plan") -> Tensor:
    x, y, *weights = (shard.detach() for shard in plan.shards())
    dtype = weights[0].dtype if weights and weights[0].is_floating_point() else torch.int64
    weights = [weight.double() if weight.is_floating_point() else weight for weight in weights]
    (sums,) = plan.cut(MERGED).stacked(call.run(**call.with_operands([x, y, *weights])))
    return plan.result(sums.sum(0).to(dtype), merged=[MERGED])
