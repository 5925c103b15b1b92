"""The command line. It exits with 1 if a row fails or disagrees, but not for a missed target."""

import argparse
import sys
from pathlib import Path
from typing import Any

import torch

from . import chains, chart, machine, report, runs, saved
from .cuda import cuda_rows
from .draws import random_rows, ranking
from .families import headline_rows
from .measure import Result, measure
from .rows import Row
from .runs.race import Race
from .runs.standings import Standings
from .runs.turns import hold
from .small_calls import small_rows
from .sweep import sweep_rows

_Run = tuple[dict[str, Any], list[Result]]  # The machine, and what was measured on it.


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Time evox_ops against its peers."
    )
    add = parser.add_argument
    add("filters", nargs="*", metavar="TEXT", help="run the rows whose name contains any of these")
    add(
        "--sweep",
        action="store_true",
        help="run the wider groups instead: kinds (dtypes, layouts, orders), threads, growth, "
        "backward and compiled",
    )
    add(
        "--small",
        action="store_true",
        help="run small calls through each interface instead, and print the worst first",
    )
    add("--chains", action="store_true", help="the same for chains under torch.compile")
    add("--runs", action="store_true", help="race whole optimisation runs instead")
    add("--compiled", action="store_true", help="for --runs: race evox.compile against eager")
    add(
        "--peer",
        action="append",
        metavar="TEXT",
        help="for --runs: race only the peers whose name contains this (may be repeated)",
    )
    add("--random", action="store_true", help="run random draws instead, and print the worst first")
    add("--seed", type=int, default=0, help="for --random (default: 0)")
    add("--draws", type=int, default=500, metavar="N", help="for --random (default: 500)")
    add("--cuda", action="store_true", help="run the rows for a GPU instead")
    add("--stand-in", action="store_true", help="rehearse --cuda on the CPU, with small inputs")
    add("--list", action="store_true", help="print the rows' names and run nothing")
    add("--threads", type=int, default=1, metavar="N", help="threads for all sides (default: 1)")
    add(
        "--seconds",
        type=float,
        metavar="S",
        help="time per row (default: 0.3; 0.05 a draw; 2 for --runs)",
    )
    add("--markdown", action="store_true", help="print a Markdown table")
    add("--json", type=Path, metavar="FILE", help="also write the results and machine to FILE")
    add("--chart", type=Path, metavar="FILE", help="also draw the ratios in FILE, as SVG")
    add("--load", type=Path, metavar="FILE", help="draw --chart from a --json FILE and run nothing")
    return parser


def _is_chosen(name: str, options: argparse.Namespace) -> bool:
    return not options.filters or any(text in name for text in options.filters)


def _is_ranked(options: argparse.Namespace) -> bool:
    return bool(options.random or options.small or options.chains)


def _load(parser: argparse.ArgumentParser, options: argparse.Namespace) -> _Run:
    if not options.chart or options.json or options.list or options.markdown:
        parser.error("--load needs --chart, and has no other output")
    try:
        description, results = saved.read_json(options.load)
    except (OSError, ValueError) as error:
        parser.error(f"--load: {error}")
    return description, [result for result in results if _is_chosen(result.name, options)]


def _check_mode(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    modes = ("cuda", "sweep", "small", "chains", "runs", "random")
    if sum(getattr(options, mode) for mode in modes) > 1:
        parser.error("--cuda, --sweep, --small, --chains, --runs and --random exclude one another")
    if options.stand_in and not options.cuda:
        parser.error("--stand-in needs --cuda")
    if (options.compiled or options.peer) and not options.runs:
        parser.error("--compiled and --peer need --runs")
    if options.runs and options.threads != 1:
        parser.error("--runs uses one thread, as most of its peers do")


def _choose_rows(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[Row]:
    if options.cuda:
        group = cuda_rows("cpu" if options.stand_in else "cuda")
    elif options.small:
        group = small_rows()
    elif options.chains:
        group = chains.rows()
    elif options.random:
        group = random_rows(options.seed, options.draws)
    else:
        group = sweep_rows() if options.sweep else headline_rows()
    rows = [row for row in group if _is_chosen(row.name, options)]
    if not rows:
        parser.error(f"no row's name contains any of {options.filters}; see --list and --sweep")
    return rows


def _choose_races(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[Race]:
    group = runs.compiled_races() if options.compiled else runs.races()
    races = [race for race in group if _is_chosen(race.name, options)]
    if not races:
        parser.error(f"no row's name contains any of {options.filters}; see --runs --list")
    if options.peer:
        races = [narrowed for race in races if (narrowed := race.against(options.peer)).fields]
        if not races:
            parser.error(f"no peer of these rows has a name that contains any of {options.peer}")
    return races


def _run_races(parser: argparse.ArgumentParser, options: argparse.Namespace) -> _Run:
    races = _choose_races(parser, options)
    machine.prepare(1, on_gpu=False)
    description = machine.describe(1, on_gpu=False)
    table = Standings(races, options.markdown)
    print(report.caption(description), table.heading(), sep="\n", flush=True)
    results = []
    for race in races:
        try:
            outcome = hold(race, options.seconds)
        except KeyboardInterrupt:
            results.append(Result(race.name, "cpu", error="interrupted"))
            break
        print(table.entry(outcome), flush=True)
        results.append(outcome.result)
    return description, results


def _run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> _Run:
    rows = _choose_rows(parser, options)
    on_gpu = options.cuda and not options.stand_in
    if on_gpu and not torch.cuda.is_available():
        parser.error("--cuda: torch finds no GPU")
    machine.prepare(options.threads, on_gpu)
    description = machine.describe(options.threads, on_gpu)
    table = report.Table(rows, options.markdown)
    print(report.caption(description), table.heading(), sep="\n\n", flush=True)
    results = []
    for row in rows:
        try:
            results.append(measure(row, options.threads, options.seconds))
        except KeyboardInterrupt:
            results.append(Result(row.name, row.device, error="interrupted"))
            break
        if not _is_ranked(options):
            print(table.entry(results[-1]), flush=True)
        elif sys.stderr.isatty():
            print(f"{len(results)} of {len(rows)}", end="\r", file=sys.stderr)
    if _is_ranked(options):
        results = ranking.worst_first(results)
        print(*map(table.entry, results), sep="\n")
    if options.random:
        print("\n" + ranking.summary(results))
    return description, results


def main() -> int:
    parser = _make_parser()
    options = parser.parse_intermixed_args()
    _check_mode(parser, options)
    if options.seconds is None:
        options.seconds = 2 if options.runs else 0.05 if options.random else 0.3
    if min(options.threads, options.seconds, options.draws) <= 0:
        parser.error("--threads, --seconds and --draws must be positive")
    for flag, path in (("--json", options.json), ("--chart", options.chart)):
        if path and (path.is_dir() or not path.parent.is_dir()):
            parser.error(f"{flag}: {path} is not a file in a directory that exists")
    if options.chart and options.chart.suffix != ".svg":
        parser.error(f"--chart: {options.chart} does not end in .svg")
    if options.list and not options.load:
        choose = _choose_races if options.runs else _choose_rows
        print(*(row.name for row in choose(parser, options)), sep="\n")
        return 0

    run = _load if options.load else _run_races if options.runs else _run
    description, results = run(parser, options)
    print("\n" + report.summary(results))
    if options.json:
        report.write_json(options.json, description, results)
    if options.chart:
        try:
            options.chart.write_text(chart.draw(description, results), "utf-8")
        except (OSError, ValueError) as error:
            parser.error(f"--chart: {error}")
    return int(any(result.failed for result in results))


if __name__ == "__main__":
    sys.exit(main())
