"""Differential evolution on a shifted Ackley function in a box, eager and compiled.

The function is NaN on part of the box, as a simulation is where it fails to converge.
"""

import math
import time
from collections.abc import Callable

import torch
from torch import Tensor

from evox_ops import differential_trial, nanmin, randint, switch, tournament

POPULATION, DIMENSIONS, GENERATIONS = 1000, 20, 500
ENTRANTS, CROSSOVER_RATE = 8, 0.9

LOWER = torch.linspace(-30, -10, DIMENSIONS)
UPPER = torch.linspace(10, 30, DIMENSIONS)
OPTIMUM = torch.linspace(9.5, -9.5, DIMENSIONS)  # Near two walls, so many steps overshoot.

Step = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def ackley(points: Tensor) -> Tensor:
    """0 at OPTIMUM, with a local minimum near every whole-numbered offset from it."""
    offset = points - OPTIMUM
    funnel = 20 - 20 * torch.exp(-0.2 * offset.square().mean(-1).sqrt())
    ripples = math.e - torch.cos(2 * math.pi * offset).mean(-1).exp()
    return torch.where(points[:, 0] < -20, torch.nan, funnel + ripples)


def evolve(points: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
    """One generation: each point breeds a trial, and the better of the two survives."""
    # Each trial starts from a good point. A NaN loses a tournament.
    bases = tournament([costs], POPULATION, ENTRANTS)
    donors = torch.cat([bases[:, None], randint(0, POPULATION, (POPULATION, 2))], dim=1)
    step_sizes = 0.4 + 0.4 * torch.rand(POPULATION, 1)  # One for each row.
    trials = differential_trial(points, donors, step_sizes, CROSSOVER_RATE, LOWER, UPPER)

    costs, winner = nanmin(torch.stack([costs, ackley(trials)]), dim=0)
    return switch(winner.unsqueeze(1), [points, trials]), costs


def optimise(step: Step) -> None:
    torch.manual_seed(0)
    points = torch.lerp(LOWER, UPPER, torch.rand(POPULATION, DIMENSIONS))
    costs = ackley(points)
    first_cost = nanmin(costs).values
    step(points, costs)  # The first call compiles, so it is not timed.

    seconds, escaped = 0.0, 0
    for _ in range(GENERATIONS):
        start = time.perf_counter()
        points, costs = step(points, costs)
        seconds += time.perf_counter() - start
        escaped += int(((points < LOWER) | (points > UPPER)).any(-1).sum())

    best_cost, best = nanmin(costs)
    print(f"  best cost             {first_cost:.3g} -> {best_cost:.3g}")
    print(f"  distance to optimum   {torch.dist(points[best], OPTIMUM):.3g}")
    print(f"  points out of bounds  {escaped}")
    print(f"  time per generation   {seconds / GENERATIONS * 1e3:.3f} ms")


def main() -> None:
    print(f"Ackley in {DIMENSIONS} dimensions: {POPULATION} points, {GENERATIONS} generations")
    print("\nEager")
    optimise(evolve)
    print("\nCompiled (compiling takes a moment)", flush=True)
    optimise(torch.compile(evolve, fullgraph=True))


if __name__ == "__main__":
    main()
