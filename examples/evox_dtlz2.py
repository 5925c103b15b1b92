"""One of EvoX's algorithms on DTLZ2, with and without `patch_evox`. Needs evox and matplotlib."""

import argparse
import math
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

import evox.algorithms
import torch
from evox.problems.numerical import DTLZ2
from evox.workflows import StdWorkflow
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from torch import Tensor

import evox_ops

ALGORITHMS = ("NSGA2", "NSGA3", "RVEA", "RVEAa", "HypE")
HYPE_SAMPLES = 10_000
MOST_LINES = 2000  # More would only fill the plot with ink.


class Run(NamedTuple):
    costs: Tensor
    generations: int
    seconds: float
    igd: float  # The mean distance from a point of the true front to the nearest one found.

    def __str__(self) -> str:
        return f"generation {self.generations} after {self.seconds:.3g} s, IGD {self.igd:.4f}"


def optimise(options: argparse.Namespace, patience: float = math.inf) -> Run:
    """Stops early once it has taken `patience` seconds."""
    torch.manual_seed(0)
    dimensions = options.objectives + 9
    problem = DTLZ2(dimensions, options.objectives)
    bounds = torch.zeros(dimensions), torch.ones(dimensions)
    schedule = {"max_gen": options.generations} if "RVEA" in options.algorithm else {}
    build = getattr(evox.algorithms, options.algorithm)
    algorithm = build(options.population, options.objectives, *bounds, **schedule)
    workflow = StdWorkflow(algorithm, problem)
    workflow.init_step()
    start, done, seconds = time.perf_counter(), 0, 0.0
    while done < options.generations and seconds < patience:
        workflow.step()
        done, seconds = done + 1, time.perf_counter() - start
        show_progress(done, options.generations, seconds)
    if sys.stderr.isatty():
        print("\r\033[K", end="", file=sys.stderr, flush=True)
    costs = workflow.algorithm.fit
    costs = costs[~costs.isnan().any(1)]  # RVEA marks its vacant places with NaN.
    return Run(costs, done, seconds, float(evox_ops.nearest(problem.pf(), costs).distances.mean()))


def show_progress(done: int, total: int, seconds: float) -> None:
    """One line that changes on a terminal, and at most ten in a log."""
    line = f"    generation {done} of {total}, {seconds:.1f} s"
    if sys.stderr.isatty():
        print(f"\r{line}", end="", file=sys.stderr, flush=True)
    elif done % math.ceil(total / 10) == 0:
        print(line, file=sys.stderr, flush=True)


def unpatched_bytes(options: argparse.Namespace) -> int:
    """An upper estimate. EvoX compares all pairs, and keeps several matrices of the results."""
    points = int(options.population) * (3 if options.algorithm == "RVEAa" else 2)
    others = max(points, HYPE_SAMPLES) if options.algorithm == "HypE" else points
    return points * others * (5 * int(options.objectives) + 24)


def usable_bytes() -> int:
    """Half of the machine's memory, or of its container's."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        path = Path("/sys/fs/cgroup", name)
        if path.exists() and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits) // 2


def plot(runs: dict[str, Run], path: Path) -> None:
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
    figure.savefig(path)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--algorithm", choices=ALGORITHMS, default="NSGA2", help="EvoX's class")
    add("--population", type=int, default=1000, help="points in a generation")
    add("--objectives", type=int, default=3, help="the problem has 9 more variables than these")
    add("--generations", type=int, default=100, help="steps after the first evaluation")
    add("--patience", type=float, default=120, help="seconds for the unpatched run; 0 skips it")
    add("--plot", type=Path, help="the picture's file, if not ALGORITHM_front.png")
    options = parser.parse_args()
    least = {"objectives": 2, "population": options.objectives, "generations": 1, "patience": 0}
    for name, bound in least.items():
        if not getattr(options, name) >= bound:
            parser.error(f"--{name} is {getattr(options, name)}, expected at least {bound}")
    options.plot = options.plot or Path(f"{options.algorithm.lower()}_front.png")
    if not options.plot.parent.is_dir():
        parser.error(f"--plot: the folder {options.plot.parent} does not exist")
    if options.plot.suffix[1:] not in FigureCanvasBase.get_supported_filetypes():
        parser.error(f"--plot is {options.plot}, expected a picture's name, such as front.png")
    return options


def main() -> None:
    options = parse_options()
    print(
        f"{options.algorithm} on DTLZ2: {options.population} points, "
        f"{options.objectives} objectives",
        flush=True,
    )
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
    plot(runs, options.plot)
    print(f"The front is plotted in {options.plot}")


if __name__ == "__main__":
    main()
