"""A particle swarm whose rows are spread over processes, and are never gathered.

    torchrun --nproc-per-node 2 examples/sharded_population.py

A generation moves the best cost, its index and its point, whatever the size of the swarm.
"""

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Shard

from evox_ops import nanmin, reduce, swarm_step, switch

ROWS_PER_RANK, DIMENSIONS, GENERATIONS = 10_000, 20, 150
LOWER, UPPER, OPTIMUM = -10.0, 10.0, 3.0
INERTIA, PULL = 0.6, 1.5


def cost_of(points: Tensor) -> Tensor:
    """0 at OPTIMUM, and NaN near one wall, as a simulation is where it fails to converge."""
    return switch(points[:, 0] < LOWER + 1, [reduce(points - OPTIMUM, "sum_square", 1), torch.nan])


def best_of(points: Tensor, costs: Tensor, numbers: Tensor) -> tuple[Tensor, Tensor]:
    """Indexing would gather the rows, where a sum of zeros and one row does not."""
    cost, number = nanmin(costs)
    return cost, reduce(switch((numbers == number)[:, None], [0.0, points]), "sum", 0)


def optimise(mesh: DeviceMesh) -> None:
    rank = dist.get_rank()
    torch.manual_seed(rank)

    def by_rows(own: Tensor) -> Tensor:
        return DTensor.from_local(own, mesh, [Shard(0)])

    numbers = by_rows(torch.arange(ROWS_PER_RANK) + rank * ROWS_PER_RANK)
    points = by_rows(torch.empty(ROWS_PER_RANK, DIMENSIONS).uniform_(LOWER, UPPER))
    velocity, own_best, own_costs = torch.zeros_like(points), points, cost_of(points)
    for generation in range(GENERATIONS + 1):
        cost, best = best_of(own_best, own_costs, numbers)
        if generation % 50 == 0:
            spread = reduce(reduce(points, "std", 0), "mean").item()
            if rank == 0:
                print(f"generation {generation:3}: cost {cost.item():.3g}, spread {spread:.3g}")
        points, velocity = swarm_step(
            points, velocity, own_best, best, INERTIA, PULL, PULL, LOWER, UPPER
        )
        own_costs, winner = nanmin(torch.stack([own_costs, cost_of(points)], 1), 1)
        own_best = switch(winner[:, None], [own_best, points])


def main() -> None:
    dist.init_process_group("gloo")
    optimise(init_device_mesh("cpu", (dist.get_world_size(),)))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
