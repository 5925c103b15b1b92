"""One of EvoX's algorithms with and without `patch_evox`, on DTLZ2 or for one objective on Ackley.

Needs evox and matplotlib.
"""

import argparse
import math
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

import evox.algorithms
import torch
from evox.problems.numerical import DTLZ2, Ackley
from evox.workflows import StdWorkflow
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from torch import Tensor

import evox_ops

MULTI_OBJECTIVE = ("NSGA2", "NSGA3", "RVEA", "RVEAa", "HypE")
SINGLE_OBJECTIVE = ("PSO", "DE", "JaDE", "SHADE")
ACKLEY_BOUND = 32
HYPE_SAMPLES = 10_000
MOST_LINES = 2000  # More would only fill the plot with ink.


class Run(NamedTuple):
    costs: Tensor  # The last front, or with one objective each generation's best so far.
    generations: int
    seconds: float
    quality: str

    def __str__(self) -> str:
        return f"generation {self.generations} after {self.seconds:.3g} s, {self.quality}"


def build(options: argparse.Namespace) -> StdWorkflow:
    kind, ones = getattr(evox.algorithms, options.algorithm), torch.ones(options.variables)
    if options.objectives == 1:
        return StdWorkflow(
            kind(options.population, -ACKLEY_BOUND * ones, ACKLEY_BOUND * ones), Ackley()
        )
    schedule = {"max_gen": options.generations} if "RVEA" in options.algorithm else {}
    algorithm = kind(options.population, options.objectives, 0 * ones, ones, **schedule)
    return StdWorkflow(algorithm, DTLZ2(options.variables, options.objectives))


def optimise(options: argparse.Namespace, patience: float = math.inf) -> Run:
    """Stops early once it has taken `patience` seconds."""
    torch.manual_seed(0)
    workflow = build(options)
    workflow.init_step()
    least = [workflow.algorithm.fit.min()]
    start, done, seconds = time.perf_counter(), 0, 0.0
    while done < options.generations and seconds < patience:
        workflow.step()
        least.append(workflow.algorithm.fit.min())
        done, seconds = done + 1, time.perf_counter() - start
        show_progress(done, options.generations, seconds)
    if sys.stderr.isatty():
        print("\r\033[K", end="", file=sys.stderr, flush=True)
    if options.objectives == 1:
        best = torch.stack(least).cummin(0).values
        return Run(best, done, seconds, f"best cost {best[-1]:.4g}")
    costs = workflow.algorithm.fit
    costs = costs[~costs.isnan().any(1)]  # RVEA marks its vacant places with NaN.
    # The mean distance from a point of the true front to the nearest one found.
    igd = evox_ops.nearest(workflow.problem.pf(), costs).distances.mean()
    return Run(costs, done, seconds, f"IGD {igd:.4f}")


def show_progress(done: int, total: int, seconds: float) -> None:
    """One line that changes on a terminal, and at most ten in a log."""
    line = f"    generation {done} of {total}, {seconds:.1f} s"
    if sys.stderr.isatty():
        print(f"\r{line}", end="", file=sys.stderr, flush=True)
    elif done % math.ceil(total / 10) == 0:
        print(line, file=sys.stderr, flush=True)


def unpatched_bytes(options: argparse.Namespace) -> int:
    """An upper estimate. EvoX keeps many copies of a population, and of all pairs' comparisons."""
    copies = 128 * int(options.population * options.variables)
    if options.objectives == 1:
        return copies
    points = int(options.population) * (3 if options.algorithm == "RVEAa" else 2)
    others = max(points, HYPE_SAMPLES) if options.algorithm == "HypE" else points
    return copies + points * others * (5 * int(options.objectives) + 24)


def usable_bytes() -> int:
    """Half of the machine's memory, or of its container's."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        path = Path("/sys/fs/cgroup", name)
        if path.exists() and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits) // 2


def plot_progress(runs: dict[str, Run]) -> Figure:
    figure = Figure(figsize=(7, 5.5))
    axes = figure.add_subplot(xlabel="generation", ylabel="best cost")
    for name, run in runs.items():
        axes.plot(run.costs.numpy(), label=f"{name}: {run}")
    axes.legend()
    return figure


def plot_fronts(runs: dict[str, Run]) -> Figure:
    figure = Figure(figsize=(6 * len(runs), 5.5))
    for position, (name, run) in enumerate(runs.items(), start=1):
        count, objectives = run.costs.shape
        labels = [f"$f_{{{i + 1}}}$" for i in range(objectives)]
        if objectives > 3:
            axes = figure.add_subplot(1, len(runs), position)
            lines = run.costs[:: count // MOST_LINES + 1]
            axes.plot(labels, lines.T.numpy(), color="C0", alpha=0.2, linewidth=0.5)
        else:
            view = {"projection": "3d", "elev": 25, "azim": 45} if objectives == 3 else {}
            axes = figure.add_subplot(1, len(runs), position, **view)
            size = math.sqrt(min(4, 10_000 / (count + 1)))
            axes.plot(*run.costs.T.numpy(), "o", markersize=size, markeredgewidth=0)
            axes.set(**dict(zip(("xlabel", "ylabel", "zlabel"), labels, strict=False)))
        axes.set_title(f"{name}: {run}")
    return figure


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add(
        "--algorithm",
        choices=MULTI_OBJECTIVE + SINGLE_OBJECTIVE,
        default="NSGA2",
        help="EvoX's class",
    )
    add("--population", type=int, default=1000, help="points in a generation")
    add("--objectives", type=int, help="if not 3, or 1 for an algorithm that takes only one")
    add("--variables", type=int, help="of a point, if not 9 more than the objectives")
    add("--generations", type=int, default=100, help="steps after the first evaluation")
    add("--patience", type=float, default=120, help="seconds for the unpatched run; 0 skips it")
    add("--plot", type=Path, help="the picture's file, if not ALGORITHM.png")
    options = parser.parse_args()
    is_single = options.algorithm in SINGLE_OBJECTIVE
    if options.objectives is None:
        options.objectives = 1 if is_single else 3
    if is_single and options.objectives != 1:
        parser.error(f"--objectives is {options.objectives}, expected 1 for {options.algorithm}")
    if options.variables is None:
        options.variables = options.objectives + 9
    least = {
        "objectives": 1 if is_single else 2,
        "population": 9 if is_single else options.objectives,  # SHADE draws nine others.
        "variables": options.objectives,
        "generations": 1,
        "patience": 0,
    }
    for name, bound in least.items():
        if not getattr(options, name) >= bound:
            parser.error(f"--{name} is {getattr(options, name)}, expected at least {bound}")
    options.plot = options.plot or Path(f"{options.algorithm.lower()}.png")
    if not options.plot.parent.is_dir():
        parser.error(f"--plot: the folder {options.plot.parent} does not exist")
    if options.plot.suffix[1:] not in FigureCanvasBase.get_supported_filetypes():
        parser.error(f"--plot is {options.plot}, expected a picture's name, such as front.png")
    return options


def main() -> None:
    options = parse_options()
    problem = "Ackley" if options.objectives == 1 else f"DTLZ2 with {options.objectives} objectives"
    size = f"{options.population} points of {options.variables} variables"
    print(f"{options.algorithm} on {problem}: {size}", flush=True)
    with evox_ops.patch_evox():
        patched = optimise(options)
    print(f"  patched    {patched}", flush=True)
    runs = {"Patched": patched}
    if (needed := unpatched_bytes(options)) > usable_bytes():
        print(f"  unpatched  skipped, since it could need {needed / 1e9:,.0f} GB of memory")
    elif options.patience > 0:
        unpatched = optimise(options, options.patience)
        ratio = unpatched.seconds / unpatched.generations / (patched.seconds / patched.generations)
        print(f"  unpatched  {unpatched}\n  speed-up   {ratio:.1f}x")
        runs = {"Unpatched": unpatched, **runs}
    (plot_progress if options.objectives == 1 else plot_fronts)(runs).savefig(options.plot)
    print(f"The result is plotted in {options.plot}")


if __name__ == "__main__":
    main()
