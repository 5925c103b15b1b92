"""The twenty features of examples/panel_features.py, end to end."""

import timeit
from collections.abc import Iterator
from dataclasses import astuple
from functools import cache, partial
from importlib import import_module
from typing import Any

import evox_ops
from examples import panel_features as example
from examples.panel_features import Feature

from ..peers import kunquant_peer
from ..rows import Call, Inputs, Peer, Row, calling
from ..workloads import Workload
from .rolling import draw_gappy

_PANEL = (5000, 800)
_LIBRARIES = ("bottleneck", "numbagg", "polars")
# A library's call for a feature, if it has one.
_Way = Call | None


def _in_bottleneck(feature: Feature, x: Any, across: Any) -> _Way:
    bottleneck = import_module("bottleneck")
    if feature.function == "rank across":
        return partial(bottleneck.nanrankdata, across, 1)
    if feature.function == "last":
        return partial(bottleneck.push, x, feature.window - 1)
    move = getattr(bottleneck, f"move_{feature.function}", None)
    return move and partial(move, x, feature.window, example.MIN_COUNT)


def _in_numbagg(feature: Feature, x: Any, other: Any) -> _Way:
    numbagg = import_module("numbagg")
    options = {"window": feature.window, "min_count": example.MIN_COUNT}
    match feature.function.split():
        case ["ewm", function]:
            alpha = x.dtype.type(2 / (feature.window + 1))
            return partial(getattr(numbagg, f"move_exp_nan{function}"), x, alpha=alpha)
        case ["mean" | "std" as function]:
            return partial(getattr(numbagg, f"move_{function}"), x, **options)
        case ["cov" | "corr" as function]:
            return partial(getattr(numbagg, f"move_{function}"), x, other, **options)
        case ["slope"]:
            return lambda: (
                numbagg.move_cov(x, other, **options) / numbagg.move_var(other, **options)
            )
        case ["last"]:
            return partial(numbagg.ffill, x, limit=feature.window - 1)
    return None


def _in_polars(feature: Feature, frame: Any) -> _Way:
    columns = import_module("polars").all()
    options = {"window_size": feature.window, "min_samples": example.MIN_COUNT}
    match feature.function.split():
        case ["ewm", function]:
            expression = getattr(columns, f"ewm_{function}")(span=feature.window)
        case ["quantile"]:
            expression = columns.rolling_quantile(example.UPPER_SHARE, "linear", **options)
        case ["last"]:
            expression = columns.forward_fill(feature.window - 1)
        case ["mean" | "std" | "min" | "max" | "median" | "rank" as function]:
            expression = getattr(columns, f"rolling_{function}")(**options)
        case _:
            return None
    return partial(frame.select, expression)


def _ways_fastest_first(inputs: Inputs) -> list[dict[str, Call]]:
    """For each feature, by library. Each gets the layout that suits it."""
    x, other = (tensor.T.contiguous().numpy() for tensor in inputs)
    frame = import_module("polars").DataFrame(inputs[0].numpy()).fill_nan(None)

    def ways_to(feature: Feature) -> dict[str, Call]:
        ways = (
            _in_bottleneck(feature, x, inputs[0].numpy()),
            _in_numbagg(feature, x, other),
            _in_polars(feature, frame),
        )
        found = [(library, way) for library, way in zip(_LIBRARIES, ways, strict=True) if way]
        return dict(sorted(found, key=lambda pair: min(timeit.repeat(pair[1], number=1, repeat=2))))

    return [ways_to(feature) for feature in example.FEATURES]


def _in_kunquant(ops: Any, x: Any, other: Any) -> Iterator[Any]:
    of_one = {"mean": ops.WindowedAvg, "std": ops.WindowedStddev, "min": ops.WindowedMin}
    of_one |= {"max": ops.WindowedMax, "argmax": ops.TsArgMax, "rank": ops.TsRank}
    of_one["ewm mean"] = ops.ExpMovingAvg
    for function, window in map(astuple, example.FEATURES):
        match function:
            case "median" | "quantile":
                q = 0.5 if function == "median" else example.UPPER_SHARE
                yield ops.WindowedQuantile(x, window, q)
            case "corr":
                yield ops.WindowedCorrelation(x, window, other)
            case "cov":
                yield ops.WindowedCovariance(x, window, other)
            case "slope":
                yield ops.WindowedCovariance(x, window, other) / ops.WindowedVar(other, window)
            case "ewm std":
                distance = x - ops.ExpMovingAvg(x, window)
                yield ops.Sqrt(ops.ExpMovingAvg(distance * distance, window))
            case "last":
                yield ops.Select(ops.Equals(x, x), x, ops.BackRef(x, 1))
            case "rank across":
                yield import_module("KunQuant.Op").Rank(x)
            case _:
                yield of_one[function](x, window)


def _pipeline_row() -> Row:
    ways_for = cache(lambda *inputs: _ways_fastest_first(inputs))

    def preferring(library: str, inputs: Inputs) -> Call:
        calls = [ways.get(library) or next(iter(ways.values())) for ways in ways_for(*inputs)]
        return lambda: [call() for call in calls]

    def peer(name: str, library: str, target: float | None) -> Peer:
        return Peer(
            name, partial(preferring, library), target, same_result=False, requires=_LIBRARIES
        )

    peers = [peer("the best for each", "", 5)]
    peers += [peer(f"{library} where it can", library, None) for library in _LIBRARIES]
    return Row(
        "twenty features 5000x800",
        lambda: [*draw_gappy(_PANEL), *draw_gappy(_PANEL)],
        lambda inputs: lambda: [feature(*inputs) for feature in example.FEATURES],
        [*peers, kunquant_peer(_in_kunquant, None)],
    )


def headline_rows() -> Iterator[Row]:
    yield _pipeline_row()
    for name, ours, theirs, target in [
        ("rolling rank", lambda x: evox_ops.rolling(x, "rank", 20, 0, min_count=2), "TsRank", 2),
        ("ewm mean", lambda x: evox_ops.ewm(x, "mean", 2 / 21, 0), "ExpMovingAvg", 1),
    ]:
        peer = kunquant_peer(partial(_over_20_steps, theirs), target)
        yield Row(
            f"{name} 5000x800 beside KunQuant", partial(draw_gappy, _PANEL), calling(ours), [peer]
        )


def _over_20_steps(name: str, ops: Any, x: Any) -> list[Any]:
    return [getattr(ops, name)(x, 20)]


def workloads() -> Iterator[Workload]:
    yield from ()
