"""The command line. It exits with 1 if a row fails or disagrees, but not for a missed target."""

import argparse
import sys
from pathlib import Path

import torch

from . import machine, report
from .cuda import cuda_rows
from .families import headline_rows
from .measure import measure
from .sweep import sweep_rows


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
    add("--cuda", action="store_true", help="run the rows for a GPU instead")
    add("--list", action="store_true", help="print the rows' names and run nothing")
    add("--threads", type=int, default=1, metavar="N", help="threads for all sides (default: 1)")
    add("--seconds", type=float, default=0.3, metavar="S", help="time per row (default: 0.3)")
    add("--markdown", action="store_true", help="print a Markdown table")
    add("--json", type=Path, metavar="FILE", help="also write the results and machine to FILE")
    return parser


def main() -> int:
    parser = _make_parser()
    options = parser.parse_intermixed_args()
    if options.threads < 1 or options.seconds <= 0:
        parser.error("--threads and --seconds must be positive")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no directory {options.json.parent}")
    if options.cuda and options.sweep:
        parser.error("--cuda has no --sweep")
    group = cuda_rows if options.cuda else sweep_rows if options.sweep else headline_rows
    rows = [
        row
        for row in group()
        if not options.filters or any(text in row.name for text in options.filters)
    ]
    if not rows:
        parser.error(f"no row's name contains any of {options.filters}; see --list and --sweep")
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return 0

    if options.cuda and not torch.cuda.is_available():
        parser.error("--cuda: torch finds no GPU")
    machine.prepare(options.threads, options.cuda)
    description = machine.describe(options.threads, options.cuda)
    table = report.Table(rows, options.markdown)
    print(report.caption(description), table.heading(), sep="\n\n", flush=True)
    results = []
    for row in rows:
        results.append(measure(row, options.threads, options.seconds))
        print(table.entry(results[-1]), flush=True)
    print("\n" + report.summary(results))
    if options.json:
        report.write_json(options.json, description, results)
    return int(any(result.failed for result in results))


if __name__ == "__main__":
    sys.exit(main())
