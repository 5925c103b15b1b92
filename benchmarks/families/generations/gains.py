"""A table of every algorithm's gain: `python -m benchmarks.families.generations.gains`."""

import argparse
import statistics
import sys
from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module
from typing import Any

from torch.overrides import TorchFunctionMode

from ... import machine, report
from ...measure import measure
from ...rows import Binder, Call, Inputs
from .case import MULTI_OBJECTIVE, SINGLE_OBJECTIVE, Case
from .remainders import REMAINDERS

_MEDIAN_TARGET = 10
_SECONDS = 0.3
_RANKINGS = ("evox_ops.non_dominate_rank", "evox_ops._crowded_selection")


class _RankingDetector(TorchFunctionMode):
    has_ranked = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.has_ranked |= str(func).startswith(_RANKINGS)
        return func(*args, **kwargs or {})

    def watching(self, bind: Binder) -> Binder:
        """Watches only the first call, which is not timed."""

        def bind_watched(inputs: Inputs) -> Call:
            step, settings = bind(inputs), [self]

            def watched_step() -> None:
                with settings.pop() if settings else nullcontext():
                    step()

            return watched_step

        return bind_watched


def _choose_cases() -> list[Case]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ALGORITHM", help="these only (default: all)")
    parser.add_argument("--population", type=int, default=1000, help="(default: 1000)")
    parser.add_argument("--variables", type=int, default=12, help="(default: 12)")
    options = parser.parse_args()
    if options.population < 20 or options.variables < 3:
        parser.error("--population must be at least 20, and --variables at least 3")
    names = {
        "EvoX": MULTI_OBJECTIVE + SINGLE_OBJECTIVE,
        "EvoMO": sorted(import_module("evomo.algorithms").__all__, key=str.lower),
    }
    if unknown := set(options.names).difference(*names.values()):
        parser.error(f"neither library has {', '.join(sorted(unknown))}")
    return [
        Case(name, options.population, library=library, variables=options.variables)
        for library in names
        for name in names[library]
        if name in options.names or not options.names
    ]


def main() -> int:
    cases = _choose_cases()
    machine.prepare(1, on_gpu=False)
    print(report.caption(machine.describe(1, on_gpu=False)), end="\n\n")
    print("| Library | Algorithm | Ranks | Unpatched ms | Patched ms | Gain | What remains |")
    print("|---|---|---|--:|--:|--:|---|")
    gains_with_ranking, has_failed = [], False
    for case in cases:
        row, detector = case.row([case.unpatched(None)]), _RankingDetector()
        result = measure(replace(row, bind=detector.watching(row.bind)), 1, _SECONDS)
        if result.ours_ms is None:
            print(f"| {case.library} | {case.algorithm} | | | | | {result.error} |", flush=True)
            has_failed = True
            continue
        (unpatched,), ranks = result.comparisons, detector.has_ranked
        if ranks and case.library == "EvoMO":
            gains_with_ranking.append(unpatched.ratio)
        cells = (
            case.library,
            case.algorithm,
            "yes" if ranks else "",
            report.three_digits(unpatched.peer_ms),
            report.three_digits(result.ours_ms),
            f"{unpatched.ratio:.{int(unpatched.ratio < 10)}f}\N{MULTIPLICATION SIGN}",
            REMAINDERS.get(case.algorithm, ""),
        )
        print(f"| {' | '.join(cells)} |", flush=True)
    if gains_with_ranking:
        print(
            f"\nThe median of the {len(gains_with_ranking)} EvoMO algorithms that rank: "
            f"{statistics.median(gains_with_ranking):.1f}x (target for all: {_MEDIAN_TARGET}x)."
        )
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
