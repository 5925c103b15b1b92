"""The results of random draws, worst first, and the figures that sum them up."""

import statistics
from collections.abc import Sequence

from ..measure import Result

# Shorter calls measure only their overhead.
_MIN_MILLISECONDS = 0.02


def _ratio(result: Result) -> float:
    return result.comparisons[0].ratio if result.comparisons else 0


def _is_short(result: Result) -> bool:
    return not result.failed and result.ours_ms is not None and result.ours_ms < _MIN_MILLISECONDS


def worst_first(results: Sequence[Result]) -> list[Result]:
    return sorted((result for result in results if not _is_short(result)), key=_ratio)


def summary(results: Sequence[Result]) -> str:
    ratios = [_ratio(result) for result in worst_first(results) if result.comparisons]
    if not ratios:
        return "No draw took 20 microseconds."
    level = sum(ratio >= 0.9 for ratio in ratios) / len(ratios)
    return (
        f"Of {len(results)} draws, {len(ratios)} took us 20 microseconds or more. Their geometric "
        f"mean is {statistics.geometric_mean(ratios):.2f}x (target: 3x), {level:.1%} reach 0.9x "
        f"(95%), and the worst is {ratios[0]:.2f}x (0.5x)."
    )
