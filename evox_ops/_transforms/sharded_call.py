"""Runs an operator on DTensors. It is imported by the first call that has one."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.utils import _pytree as pytree

from .._runtime.library import ops
from .sharding_rules import RULES
from .shards import Plan


@torch.compiler.disable  # type: ignore[untyped-decorator]
def call(op: OpOverload, arguments: Sequence[Any]) -> Any:
    name = op.overloadpacket.__name__
    if name == "randint":
        # It checks the whole bounds, draws a seed, and calls _randint.
        return op.decompose(*arguments)
    if name == "_randint":
        return _randint(*arguments)
    if name == "_promote":
        return _promote(*arguments)
    defaults = [parameter.default_value for parameter in op._schema.arguments[len(arguments) :]]
    leaves, structure = pytree.tree_flatten(arguments)
    operands = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    plan = Plan(name, operands, RULES[name](*arguments, *defaults))
    shards = iter(plan.shards())
    local_leaves = [next(shards) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    result = op(*pytree.tree_unflatten(local_leaves, structure))
    if isinstance(result, Tensor):
        return plan.result(result)
    # Autograd keeps nanmin's indices, and would not notice a change made through a DTensor.
    return tuple(plan.result(local.clone()) for local in result)


def _promote(operands: list[Tensor], ranks: list[int]) -> list[Tensor]:
    """Each result is sharded like its own operand, and a plain tensor stays plain."""
    plans = {
        i: Plan("_promote", [operand], {dim: dim for dim in range(operand.dim())})
        for i, operand in enumerate(operands)
        if isinstance(operand, DTensor)
    }
    shards = [plans[i].shards()[0] if i in plans else x for i, x in enumerate(operands)]
    promoted = ops._promote.default(shards, ranks)
    return [plans[i].result(x) if i in plans else x for i, x in enumerate(promoted)]


def _randint(
    seeds: Tensor, low: Tensor, high: Tensor, size: list[int], dtype: torch.dtype
) -> Tensor:
    """The result is sharded like the bounds. Its shape is that of `seeds`, followed by `size`."""
    bounds = [low, high]

    def spanning(dim: int) -> list[int]:
        return [i for i, x in enumerate(bounds) if x.dim() >= -dim and x.shape[dim] == size[dim]]

    rank = seeds.dim() + len(size)
    free_dims = {dim: rank + dim for dim in range(-len(size), 0) if spanning(dim)}
    # A seed stands in as a 0-d operand, for its mesh alone.
    plan = Plan("randint", [*bounds, seeds.new_empty(())], free_dims)
    *shards, _ = plan.shards()
    local_size = [
        shards[spanning(dim)[0]].shape[dim] if rank + dim in plan.cuts else size[dim]
        for dim in range(-len(size), 0)
    ]
    own_seeds = _own_seeds(seeds.full_tensor() if isinstance(seeds, DTensor) else seeds, plan)
    return plan.result(ops._randint.default(own_seeds, *shards, local_size, dtype))


def _own_seeds(seeds: Tensor, plan: Plan) -> Tensor:
    """Seeds that replicas share and shards do not, however each rank's generator was seeded.

    All take the largest seed, plus the number of their shard. A collective hands those out, since
    a compiled graph that held this rank's number could reach another rank through the cache.
    """
    counts = [1 if cut is None else plan.mesh.size(i) for i, cut in enumerate(plan.cuts)]
    numbers = torch.arange(math.prod(counts), device=seeds.device)
    table = numbers.view(counts + [1] * seeds.dim()) + seeds
    offers = DTensor.from_local(table, plan.mesh, [Partial("max")] * plan.mesh.ndim)
    placements = [Replicate() if cut is None else Shard(i) for i, cut in enumerate(plan.cuts)]
    return offers.redistribute(placements=placements).to_local().view(seeds.shape)
