"""Results worst first, and the figures that sum up random draws."""

import statistics
from collections.abc import Sequence

from ..measure import Result

# Shorter calls mostly measure their overhead, so they are summed up apart.
_MIN_MILLISECONDS = 0.02


def _ratio(result: Result) -> float:
    return result.comparisons[0].ratio if result.comparisons else 0


def _margin(result: Result) -> float:
    """The least of its ratios, each over its target."""
    return min((each.ratio / (each.target or 1) for each in result.comparisons), default=0)


def _is_short(result: Result) -> bool:
    return not result.failed and result.ours_ms is not None and result.ours_ms < _MIN_MILLISECONDS


def worst_first(results: Sequence[Result]) -> list[Result]:
    return sorted(results, key=_margin)


def summary(results: Sequence[Result]) -> str:
    long = [result for result in results if not _is_short(result)]
    short = [result for result in results if _is_short(result)]
    return (
        f"20 microseconds or more: {_figures(long)} The targets are 5x and 95%.\n"
        f"Under 20 microseconds: {_figures(short)}"
    )


def _figures(results: Sequence[Result]) -> str:
    ratios = [_ratio(result) for result in results if result.comparisons]
    if not ratios:
        return "no draws."
    level = sum(ratio >= 0.9 for ratio in ratios) / len(ratios)
    return (
        f"{len(ratios)} draws, whose geometric mean is {statistics.geometric_mean(ratios):.2f}x. "
        f"{level:.1%} reach 0.9x, and the worst is {min(ratios):.2f}x."
    )
