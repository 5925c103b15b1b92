"""Formats results as a plain or Markdown table, and as JSON."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .measure import Result, Verdict
from .rows import Row

_HEADINGS = ("case", "our ms", "peer", "peer's ms", "ratio", "target", "met")
_RIGHT_ALIGNED = (False, True, False, True, True, True, False)
_NUMBER_WIDTH = 9
_VERDICT_LABELS: dict[Verdict, str] = {
    "met": "yes",
    "missed": "NO",
    "not needed": "not needed",
    "no target": "",
    "results differ": "RESULTS DIFFER",
}


class Table:
    """Takes its column widths from the rows, so that each result prints as soon as it is known."""

    def __init__(self, rows: Sequence[Row], markdown: bool) -> None:
        name_width = max(len(row.name) for row in rows)
        peer_width = max(len(peer.name) for row in rows for peer in row.peers)
        self._widths = (name_width, _NUMBER_WIDTH, peer_width, *[_NUMBER_WIDTH] * 3, 0)
        self._markdown = markdown

    def heading(self) -> str:
        heading = self._line(_HEADINGS)
        if not self._markdown:
            return heading
        return heading + "\n" + self._line(["--:" if right else "---" for right in _RIGHT_ALIGNED])

    def entry(self, result: Result) -> str:
        return "\n".join(self._line(cells) for cells in _cells(result))

    def _line(self, cells: Sequence[str]) -> str:
        if self._markdown:
            return "| " + " | ".join(cells) + " |"
        return "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(cells, self._widths, _RIGHT_ALIGNED, strict=True)
        ).rstrip()


def caption(machine: dict[str, Any]) -> str:
    versions = ", ".join(
        f"{name} {number}" for name, number in machine["versions"].items() if number
    )
    gpu = f"{machine['gpu']} beside " if machine["gpu"] else ""
    return (
        f"{gpu}{machine['cpu']} ({machine['instruction_set']}), threads: {machine['threads']}, "
        f"huge pages: {machine['huge_pages'] or 'unknown'}.\n{versions}.\n"
        "A ratio is the peer's time over ours."
    )


def summary(results: Sequence[Result]) -> str:
    verdicts = [comparison.verdict for result in results for comparison in result.comparisons]
    met = verdicts.count("met")
    lines = [f"{met} of {met + verdicts.count('missed')} targets met."]
    missing = sorted({package for result in results for package in result.missing_packages})
    if missing:
        lines.append(f"Peers skipped because they are not installed: {', '.join(missing)}.")
    lines += [
        f"FAILED {result.name}: {result.error or 'our result differs from a peer'}"
        for result in results
        if result.failed
    ]
    return "\n".join(lines)


def write_json(path: Path, machine: dict[str, Any], results: Sequence[Result]) -> None:
    document = {"machine": machine, "results": [asdict(result) for result in results]}
    path.write_text(json.dumps(document, indent=2) + "\n")


def _cells(result: Result) -> Iterator[Sequence[str]]:
    if result.ours_ms is None:
        note = "ERROR" if result.error else f"skipped: needs {', '.join(result.missing_packages)}"
        yield (result.name, "", "", "", "", "", note)
        return
    name, ours = result.name, three_digits(result.ours_ms)
    for comparison in result.comparisons:
        yield (
            name,
            ours,
            comparison.peer,
            three_digits(comparison.peer_ms),
            f"{three_digits(comparison.ratio)}x",
            "" if comparison.target is None else f"{comparison.target:.3g}x",
            _VERDICT_LABELS[comparison.verdict],
        )
        name = ours = ""


def three_digits(value: float) -> str:
    decimals = max(0, 2 - math.floor(math.log10(value)))
    return f"{value:.{decimals}f}"
