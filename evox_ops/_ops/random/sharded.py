"""Draws between bounds that are DTensors. It is imported by the first call that has one."""

from torch import Tensor
from torch.distributed.tensor import DTensor, Partial

from ..._transforms.call import Call
from ..._transforms.dtensor import broadcast_dims
from ..._transforms.shards import Plan


def draw(call: Call) -> Tensor:
    """The result is sharded like the bounds. Its shape is that of `seeds`, followed by `size`."""
    call.run_on_shapes()
    seeds, bounds, size = call["seeds"], [call["low"], call["high"]], call["size"]

    def spanning(dim: int) -> list[int]:
        return [i for i, x in enumerate(bounds) if x.dim() >= -dim and x.shape[dim] == size[dim]]

    rank, dims = seeds.dim() + len(size), range(-len(size), 0)
    free_dims = [
        {dim: to for dim, to in own.items() if to - rank in dims and spanning(to - rank)}
        for own in broadcast_dims([x.shape for x in bounds], rank)
    ]
    # A seed stands in as a 0-d operand, for its mesh alone.
    plan = Plan("randint", [*bounds, seeds.new_empty(())], [*free_dims, {}])
    *shards, _ = plan.shards()
    local_size = [
        shards[spanning(dim)[0]].shape[dim] if rank + dim in plan.cuts else size[dim]
        for dim in dims
    ]
    seeds = own_seeds(seeds, plan)
    return plan.result(call.run(seeds=seeds, low=shards[0], high=shards[1], size=local_size))


def own_seeds(seeds: Tensor, plan: Plan) -> Tensor:
    """Seeds that replicas share and shards do not, however each rank's generator was seeded.

    All take the largest seed, plus the number of their shard.
    """
    seeds = seeds.full_tensor() if isinstance(seeds, DTensor) else seeds
    offers = DTensor.from_local(seeds, plan.mesh, [Partial("max")] * plan.mesh.ndim)
    cut = plan.cut(*(dim for dim in plan.cuts if dim is not None))
    return offers.full_tensor() + cut.number()
