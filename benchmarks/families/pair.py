"""rolling_pair."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

from torch import Tensor

import evox_ops

from ..peers import numpy_peer
from ..rows import Inputs, Row, calling
from ..samples import Sampler
from ..workloads import FLOATS, Workload

_LAYOUTS = {
    "5000x800 columns": ((5000, 800), 0),
    "800x5000 rows": ((800, 5000), 1),
    "n=2^22": ((2**22,), 0),
}


def _draw_pair(sampler: Sampler) -> Inputs:
    return [sampler.values(0.05), sampler.values(0.05)]


def _row(function: str, layout: str, window: int) -> Row:
    shape, dim = _LAYOUTS[layout]
    numbagg = numpy_peer(
        f"numbagg.move_{'cov' if function == 'cov' else 'corr'}",
        lambda move, x, y: move(x, y, window=window, min_count=5, axis=dim),
        2,
    )
    ours = partial(evox_ops.rolling_pair, function=function, window=window, dim=dim, min_count=5)
    return Row(
        f"rolling_pair {function} {layout} window {window}",
        partial(_draw_pair, Sampler(shape)),
        calling(ours),
        # It has no slope.
        [replace(numbagg, same_result=function != "slope")],
        exact=False,
    )


def headline_rows() -> Iterator[Row]:
    for function, layout, window in product(("cov", "corr"), _LAYOUTS, (20, 250)):
        yield _row(function, layout, window)
    yield _row("slope", "5000x800 columns", 60)


def _unfolded_covariance(x: Tensor, y: Tensor) -> Tensor:
    x, y = (z.unfold(-1, 25, 1) for z in (x, y))
    return ((x - x.mean(-1, keepdim=True)) * (y - y.mean(-1, keepdim=True))).sum(-1) / 24


def workloads() -> Iterator[Workload]:
    yield Workload(
        "rolling_pair cov window 25",
        (64, 8192),
        lambda sampler: [sampler.values(), sampler.values()],
        lambda x, y: evox_ops.rolling_pair(x, y, "cov", 25, padding="VALID"),
        "unfold + mean",
        _unfolded_covariance,
        exact=False,
        dtypes=FLOATS,
    )
