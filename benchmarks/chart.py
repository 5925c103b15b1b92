"""Draws results as an SVG bar chart. Writing the markup directly keeps it small and repeatable."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from .measure import Comparison, Result

_MARGIN, _TOP, _PLOT_WIDTH, _RATIO_WIDTH = 16, 84, 340, 60
_ROW_HEIGHT, _BAR_HEIGHT = 18, 12
_CHARACTER_WIDTH = 6.8  # Enough for the widest of the usual fonts.
_TIMES = "\N{MULTIPLICATION SIGN}"

# The background changes with the text, so the chart reads well even on a page of the other theme.
_STYLE = """<style>
text{fill:#1f2328}line{stroke:#d1d9e0}circle{fill:#fff;stroke:#1f2328}
.page{fill:#fff}.note{fill:#59636e}.even{stroke:#59636e}.faster{fill:#218bff}.slower{fill:#e16f24}
@media(prefers-color-scheme:dark){
text{fill:#f0f6fc}line{stroke:#3d444d}circle{fill:#0d1117;stroke:#f0f6fc}
.page{fill:#0d1117}.note{fill:#9198a1}.even{stroke:#9198a1}
}
</style>"""


@dataclass(frozen=True)
class _Row:
    name: str
    bar: Comparison
    rings: list[Comparison]


@dataclass(frozen=True)
class _Axis:
    """Logarithmic, so that half as fast is as far from 1 as twice as fast."""

    left: int
    lowest: float
    highest: float

    def x(self, ratio: float) -> int:
        share = math.log(ratio / self.lowest) / math.log(self.highest / self.lowest)
        return self.left + round(share * _PLOT_WIDTH)

    def ticks(self) -> list[float]:
        first, last = math.ceil(math.log10(self.lowest)), math.floor(math.log10(self.highest))
        return [10.0**power for power in range(first, last + 1)]


def draw(machine: dict[str, Any], results: Sequence[Result]) -> str:
    """One bar for each row that ran and agreed with its peers. Raises `ValueError` if none did."""
    rows = [_as_row(result) for result in results if result.comparisons and not result.failed]
    if not rows:
        raise ValueError("no row has a ratio to draw")
    ratios = [comparison.ratio for row in rows for comparison in (row.bar, *row.rings)]
    axis = _Axis(
        _MARGIN + _width_of([row.name for row in rows]), min(*ratios, 1) / 1.2, max(*ratios, 10)
    )
    caption = _caption(machine)
    plot_end = axis.left + _PLOT_WIDTH + _RATIO_WIDTH + _width_of([row.bar.peer for row in rows])
    width = max(plot_end, _MARGIN + _width_of([caption])) + _MARGIN
    bottom = _TOP + len(rows) * _ROW_HEIGHT
    height = bottom + _MARGIN + _ROW_HEIGHT
    title = "How many times as fast evox_ops is as the fastest peer"
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" font-size="12" '
        'font-family="system-ui,Helvetica,Arial,sans-serif">',
        f"<title>{title}</title>",
        _STYLE,
        f'<rect class="page" width="{width}" height="{height}" rx="6"/>',
        _text(_MARGIN, 28, title, 'font-size="15" font-weight="600"'),
        _text(_MARGIN, 48, caption, 'class="note"'),
        *_grid(axis, bottom),
        *(part for i, row in enumerate(rows) for part in _row(row, axis, _TOP + i * _ROW_HEIGHT)),
        *_legend(rows, axis, bottom + _ROW_HEIGHT),
        "</svg>",
    ]
    return "\n".join(elements) + "\n"


def _as_row(result: Result) -> _Row:
    """The bar is for the fastest peer. A yardstick is drawn only if there is nothing else."""
    rivals = [each for each in result.comparisons if not each.is_yardstick]
    bar, *rings = sorted(rivals or result.comparisons, key=lambda each: each.ratio)
    return _Row(result.name, bar, rings)


def _caption(machine: dict[str, Any]) -> str:
    threads = "1 thread" if machine["threads"] == 1 else f"{machine['threads']} threads"
    device = machine["gpu"] or f"{machine['cpu']} ({machine['instruction_set']}), {threads}"
    return f"{device}, torch {machine['versions']['torch']}. The scale is logarithmic."


def _grid(axis: _Axis, bottom: int) -> Iterator[str]:
    for tick in axis.ticks():
        x, kind = axis.x(tick), ' class="even"' if tick == 1 else ""
        yield f'<line{kind} x1="{x}" x2="{x}" y1="{_TOP - 4}" y2="{bottom}"/>'
        yield _text(x, _TOP - 10, f"{tick:g}{_TIMES}", 'class="note" text-anchor="middle"')


def _row(row: _Row, axis: _Axis, top: int) -> Iterator[str]:
    ratio, middle = row.bar.ratio, top + _ROW_HEIGHT // 2
    start, end = sorted([axis.x(1), axis.x(ratio)])
    yield _text(axis.left - 8, middle + 4, row.name, 'text-anchor="end"')
    yield (
        f'<rect class="{"faster" if ratio >= 1 else "slower"}" x="{start}" '
        f'y="{middle - _BAR_HEIGHT // 2}" width="{end - start}" height="{_BAR_HEIGHT}"/>'
    )
    for ring in row.rings:
        yield _ring(axis.x(ring.ratio), middle)
    x = axis.left + _PLOT_WIDTH + _RATIO_WIDTH
    digits = f"{ratio:.0f}" if ratio >= 99.95 else f"{ratio:#.3g}"
    yield _text(x, middle + 4, digits + _TIMES, 'text-anchor="end"')
    yield _text(x + 8, middle + 4, row.bar.peer, 'class="note"')


def _legend(rows: Sequence[_Row], axis: _Axis, middle: int) -> Iterator[str]:
    if any(row.rings for row in rows):
        yield _ring(axis.x(1), middle)
        yield _text(axis.x(1) + 10, middle + 4, "the ratio to a slower peer", 'class="note"')


def _ring(x: int, y: int) -> str:
    return f'<circle cx="{x}" cy="{y}" r="3.5"/>'


def _text(x: int, y: int, content: str, attributes: str) -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(content)}</text>'


def _width_of(labels: Sequence[str]) -> int:
    return round(max(map(len, labels)) * _CHARACTER_WIDTH) + 8
