"""Formats the races' outcomes as a plain or Markdown table, with a line for each entrant."""

import statistics
from collections.abc import Sequence

from ..report import three_digits
from .race import Race
from .turns import Outcome, Record

_LEGEND = """\
Times are ms a generation, as medians of whole runs: "net" has the evaluation taken off, and "total"
does not. A ratio is of net times, or of totals where either side shows "-" because its evaluation
cannot be timed apart. Quality is the final IGD to DTLZ2's front, or the best cost on Sphere: less
is better. A target stands beside the fastest of the peers that it is set against."""
_HEADINGS = ("case", "gens", "side", "runs", "net", "total", "quality", "ratio", "target", "met")
_LEFT_ALIGNED = ("case", "side", "met")
_VERDICT_LABELS = {"met": "yes", "missed": "NO"}


class Standings:
    """Takes its column widths from the races, so that each prints as soon as it is over."""

    def __init__(self, races: Sequence[Race], markdown: bool) -> None:
        name_width = max(len(race.name) for race in races)
        side_width = max(len(side.name) for race in races for side in (race.ours, *race.peers))
        self._widths = (name_width, 4, side_width, 4, 7, 7, 8, 7, 6, 0)
        self._markdown = markdown

    def heading(self) -> str:
        lines = [_LEGEND, "", self._line(*_HEADINGS)]
        if self._markdown:
            lines.append(self._line(*("---" if h in _LEFT_ALIGNED else "--:" for h in _HEADINGS)))
        return "\n".join(lines)

    def entry(self, outcome: Outcome) -> str:
        if not outcome.records:
            return self._line(outcome.result.name, *[""] * 8, "ERROR")
        ours, *peers = outcome.records
        lines = [self._line(outcome.result.name, str(ours.task.generations), *_cells(ours))]
        return "\n".join(lines + [self._line("", "", *_cells(peer)) for peer in peers])

    def _line(self, *cells: str) -> str:
        if self._markdown:
            return "| " + " | ".join(cells) + " |"
        return "  ".join(
            cell.ljust(width) if heading in _LEFT_ALIGNED else cell.rjust(width)
            for cell, width, heading in zip(cells, self._widths, _HEADINGS, strict=True)
        ).rstrip()


def _cells(record: Record) -> Sequence[str]:
    if record.reason_to_skip:
        return (record.entrant.name, *[""] * 6, f"skipped: {record.reason_to_skip}")
    measured = (
        record.entrant.name,
        str(len(record.clocks)),
        three_digits(record.net_ms) if record.net_ms else "-",
        three_digits(record.total_ms),
        f"{statistics.median(record.qualities):.3g}",
    )
    if not (comparison := record.comparison):
        return (*measured, "", "", "")
    return (
        *measured,
        f"{three_digits(comparison.ratio)}x",
        "" if comparison.target is None else f"{comparison.target:.3g}x",
        _VERDICT_LABELS.get(comparison.verdict, ""),
    )
