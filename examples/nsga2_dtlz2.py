"""EvoX's NSGA-II on DTLZ2, with and without `patch_evox`. Needs evox and matplotlib."""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import torch
from evox.algorithms import NSGA2
from evox.metrics import igd
from evox.problems.numerical import DTLZ2
from evox.workflows import StdWorkflow
from matplotlib.figure import Figure
from torch import Tensor

import evox_ops

DIMENSIONS, OBJECTIVES = 12, 3


class Run(NamedTuple):
    costs: Tensor
    seconds: float
    igd: float  # The mean distance from a point of the true front to the nearest one found.

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, IGD {self.igd:.4f}"


def optimise(population: int, generations: int) -> Run:
    torch.manual_seed(0)
    problem = DTLZ2(DIMENSIONS, OBJECTIVES)
    algorithm = NSGA2(population, OBJECTIVES, torch.zeros(DIMENSIONS), torch.ones(DIMENSIONS))
    workflow = StdWorkflow(algorithm, problem)
    workflow.init_step()
    start = time.perf_counter()
    for _ in range(generations):
        workflow.step()
    seconds = time.perf_counter() - start
    costs = workflow.algorithm.fit
    return Run(costs, seconds, float(igd(costs, problem.pf())))


def plot(runs: dict[str, Run], path: Path) -> None:
    figure = Figure(figsize=(12, 5.5))
    for position, (name, run) in enumerate(runs.items(), start=1):
        axes = figure.add_subplot(1, len(runs), position, projection="3d", elev=25, azim=45)
        axes.scatter(*run.costs.T.numpy(), s=4)
        axes.set(title=f"{name}: {run}", xlabel="$f_1$", ylabel="$f_2$", zlabel="$f_3$")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--population", type=int, default=1000)
    parser.add_argument("--generations", type=int, default=100)
    parser.add_argument("--plot", type=Path, default=Path("nsga2_front.png"))
    options = parser.parse_args()

    print(f"NSGA-II on DTLZ2: {options.population} points, {options.generations} generations")
    with evox_ops.patch_evox():
        patched = optimise(options.population, options.generations)
    print(f"  patched    {patched}", flush=True)
    unpatched = optimise(options.population, options.generations)
    print(f"  unpatched  {unpatched}")
    print(f"  speed-up   {unpatched.seconds / patched.seconds:.1f}x")
    plot({"Unpatched": unpatched, "Patched": patched}, options.plot)
    print(f"The fronts are plotted in {options.plot}")


if __name__ == "__main__":
    main()
