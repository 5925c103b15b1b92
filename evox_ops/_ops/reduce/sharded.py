"""Reductions along dims that are sharded.

Each rank reduces its shard to a state for each output. All ranks get all states, and merge them
alike. Autograd follows those steps, so the backward pass moves nothing.
"""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..._transforms.call import Call
from ..._transforms.cuts import Run
from ..indices import into_whole
from . import merges
from .merges import Slices, fold

if TYPE_CHECKING:
    from ..._transforms.shards import Plan

_NO_INDEX = 2**63 - 1


def _select(slices: Slices, plan: "Plan", extreme: str) -> tuple[Tensor, Tensor]:
    """The extremes, and their indices into the whole, or -1 where nothing is left to pick."""
    x, dims, cut = slices.shard, slices.dims, slices.cut
    is_empty = any(x.shape[dim] == 0 for dim in dims)
    indices = fold(x.detach(), f"arg{extreme}", dims, slices.skip_nan or is_empty)
    if len(dims) == 1 and x.is_floating_point() and not is_empty:
        worst = math.inf if extreme == "min" else -math.inf
        values = x.gather(dims[0], indices.clamp_min(0)).masked_fill(indices < 0, worst)
    else:
        values = fold(x, extreme, dims, slices.skip_nan)
    block = [Run(plan.start(dim), x.shape[dim]) for dim in dims]
    indices = into_whole(indices, block, [plan.sizes[dim] for dim in dims])

    # Over several dims, an earlier rank need not hold the earlier element.
    values, indices = cut.stacked(values, indices)
    best = fold(values.detach(), extreme, [0])
    loses = (indices < 0) | ((values != best) & (values == values))
    first = fold(indices.masked_fill(loses, _NO_INDEX), "min", [0])
    if values.requires_grad:
        best = merges.with_value(values.masked_fill(indices != first, 0).sum(0, True), best)
    return best[0], first.masked_fill(first == _NO_INDEX, -1)[0]


def _slices(plan: "Plan", dims: list[int], correction: float, skip_nan: bool) -> Slices:
    return Slices(plan.shards()[0], dims, plan.cut(*dims), correction, skip_nan)


def reduce(call: Call, plan: "Plan") -> Tensor:
    function, dims = call["function"].lower(), call["dims"]
    slices = _slices(plan, dims, call["correction"], call["skip_nan"] or function.startswith("nan"))
    if function in ("max", "min"):
        is_trained = slices.shard.requires_grad
        result = _select(slices, plan, function)[0] if is_trained else slices.extreme(function)
    elif "arg" in function:
        _, result = _select(slices, plan, function[-3:])
        result = result if call["skip_nan"] else result.clamp_min(0)
    else:
        result = merges.ARITHMETIC[function](slices, function)
        if result.is_floating_point():
            x = slices.shard
            result = result.to(x.dtype if x.is_floating_point() else torch.get_default_dtype())
    return plan.result(result, merged=dims)


def nan_extreme(call: Call, plan: "Plan") -> tuple[Tensor, ...]:
    dim = call["dim"] % call["input_tensor"].dim()
    extreme = call.op.overloadpacket.__name__.removeprefix("nan")
    values, indices = _select(_slices(plan, [dim], 1, skip_nan=True), plan, extreme)
    results = (plan.result(local, merged=[dim]) for local in (values, indices.clamp_min(0)))
    return tuple(result if call["keepdim"] else torch.squeeze(result, dim) for result in results)
