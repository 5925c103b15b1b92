"""rolling, and reduce with skip_nan."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import torch
from torch import Tensor

import evox_ops

from ..peers import numpy_peer, polars_peer, torch_peer, yardstick
from ..rows import Inputs, Peer, Row, calling
from ..samples import Sampler
from ..training import forward_and_backward_of
from ..workloads import FLOATS, Workload

_SERIES, _PANEL, _MATRIX = (2**22,), (5000, 800), (2048, 2048)
_NAN_SHARE = 0.05
_TARGETS = {"sum": 1.5, "mean": 1.5, "std": 1.5, "min": 10, "max": 10, "argmin": 5, "argmax": 5}


def draw_gappy(shape: tuple[int, ...], nan_share: float = _NAN_SHARE) -> Inputs:
    return [Sampler(shape).values(nan_share)]


def along_dim_0(function: str, window: int, x: Tensor) -> Tensor:
    return evox_ops.rolling(x, function, window, 0, min_count=2)


def _peers(function: str, window: int, has_columns: bool) -> Iterator[Peer]:
    options = {"min_count": 2, "axis": 0} | ({"ddof": 1} if function == "std" else {})
    bottleneck = numpy_peer(
        f"bottleneck.move_{function}",
        lambda move, x: move(x, window, **options),
        _TARGETS[function],
    )
    # Its indices count back from the window's end.
    yield replace(bottleneck, same_result=not function.startswith("arg"))
    if function in ("sum", "mean", "std"):
        numbagg = numpy_peer(
            f"numbagg.move_{function}",
            lambda move, x: move(x, window=window, min_count=2, axis=0),
            3 if has_columns else None,
        )
        # Its std of two nearly equal elements can be NaN.
        yield replace(numbagg, same_result=function != "std")
    if not function.startswith("arg"):
        target = 4 if function in ("min", "max") else None
        yield polars_peer(f"rolling_{function}", target, window_size=window, min_samples=2)


def _row(function: str, case: str, shape: tuple[int, ...], window: int, peers: list[Peer]) -> Row:
    ours = calling(partial(along_dim_0, function, window))
    name = f"rolling {function} {case} window {window}"
    return Row(name, partial(draw_gappy, shape), ours, peers, exact=function in ("min", "max"))


def _training_row(case: str, shape: tuple[int, ...], window: int) -> Row:
    std = partial(along_dim_0, "std", window)
    forward = Peer("our forward", calling(std), 1 / 5, same_result=False)
    name = f"training rolling std {case} window {window}"
    return Row(name, partial(draw_gappy, shape), forward_and_backward_of(std), [forward])


def _skipping_row(function: str, dim: int) -> Row:
    options = {"ddof": 1} if function == "std" else {}
    target = 6 if dim == 1 else 20
    peers = [numpy_peer(f"bottleneck.nan{function}", lambda f, x: f(x, dim, **options), target)]
    peers.append(numpy_peer(f"numbagg.nan{function}", lambda f, x: f(x, axis=dim), None))
    if function == "mean":
        peers.append(torch_peer("torch.nanmean", lambda x: x.nanmean(dim), 1))
    ours = calling(lambda x: evox_ops.reduce(x, function, dim, skip_nan=True))
    name = f"reduce {function} skip_nan 2048x2048 dim {dim}"
    return Row(name, partial(draw_gappy, _MATRIX), ours, peers, exact=False)


def headline_rows() -> Iterator[Row]:
    for function in _TARGETS:
        for window in (20, 250):
            yield _row(function, "n=2^22", _SERIES, window, [*_peers(function, window, False)])
        yield _row(function, "5000x800 columns", _PANEL, 60, [*_peers(function, 60, True)])
    for function, window in product(("sum", "mean"), (20, 250)):
        peer = replace(next(_peers(function, window, False)), target=1)
        row = _row(function, "n=2^22 no NaN", _SERIES, window, [peer])
        yield replace(row, make_inputs=partial(draw_gappy, _SERIES, 0))
    for function in ("mean", "std", "max", "argmax"):
        short = yardstick("window 100", partial(along_dim_0, function, 100), 1 / 3)
        yield _row(function, "n=2^22", _SERIES, 100_000, [short])
    for window in (5, 20, 250):
        yield _training_row("n=2^22", _SERIES, window)
        yield _training_row("5000x800 columns", _PANEL, window)
    for function, dim in product(("mean", "std"), (0, 1)):
        yield _skipping_row(function, dim)


def _unfolded_mean(x: Tensor) -> Tensor:
    return torch.nn.functional.pad(x, (24, 0), value=torch.nan).unfold(-1, 25, 1).nanmean(-1)


def workloads() -> Iterator[Workload]:
    yield Workload(
        "rolling mean window 25",
        (64, 8192),
        lambda sampler: [sampler.values(_NAN_SHARE)],
        lambda x: evox_ops.rolling(x, "mean", 25, min_count=1),
        "unfold + nanmean",
        _unfolded_mean,
        exact=False,
        dtypes=FLOATS,
    )
