"""reduce_window."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import ModuleType

from torch import Tensor
from torch.nn import functional

import evox_ops

from ..peers import jax_peer, numpy_peer, opencv_peer, polars_peer, torch_peer
from ..rows import Function, Inputs, Peer, Row, calling
from ..samples import Sampler
from ..workloads import FLOATS, Workload
from . import callables

_SERIES = (2**22,)
_IDENTITIES = {"max": -math.inf, "add": 0.0}
_LARGEST_JAX_WINDOW = 256  # JAX's time grows with the window, to many seconds a call.


@dataclass(frozen=True)
class _Window:
    computation: str
    dimensions: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    padding: str = "VALID"

    def ours(self, x: Tensor) -> Tensor:
        identity = _IDENTITIES[self.computation]
        result: Tensor = evox_ops.reduce_window(
            x, identity, self.computation, self.dimensions, self.strides, self.padding
        )
        return result

    def in_jax(self, jax: ModuleType) -> Function:
        identity = _IDENTITIES[self.computation]
        combine = getattr(jax.lax, self.computation)
        strides = self.strides or (1,) * len(self.dimensions)
        return lambda x: jax.lax.reduce_window(
            x, identity, combine, self.dimensions, strides, self.padding
        )


def _draw(sampler: Sampler) -> Inputs:
    return [sampler.values()]


def rolling_max(width: int) -> Workload:
    return Workload(
        f"reduce_window max window {width}",
        (64, 8192),
        _draw,
        _Window("max", (1, width)).ours,
        "max_pool1d",
        lambda x: functional.max_pool1d(x, width, stride=1),
        dtypes=FLOATS,
        image_shape=None,
    )


def rolling_sum(width: int) -> Workload:
    return Workload(
        f"reduce_window add window {width}",
        (64, 8192),
        _draw,
        _Window("add", (1, width)).ours,
        "unfold + sum",
        lambda x: x.unfold(-1, width, 1).sum(-1, dtype=x.dtype),
        exact=False,
        image_shape=None,
    )


_POOL_3X3 = _Window("max", (1, 1, 3, 3), strides=(1, 1, 2, 2))
MAX_POOL = Workload(
    "reduce_window max 3x3 stride 2",
    (4, 64, 56, 56),
    _draw,
    _POOL_3X3.ours,
    "max_pool2d",
    lambda x: functional.max_pool2d(x, 3, stride=2),
)
SUM_POOL = Workload(
    "reduce_window add 3x3 SAME",
    (4, 64, 56, 56),
    _draw,
    _Window("add", (1, 1, 3, 3), padding="SAME").ours,
    "avg_pool2d",
    lambda x: functional.avg_pool2d(x, 3, stride=1, padding=1, divisor_override=1),
    exact=False,
    dtypes=FLOATS,
)


def _row(case: str, shape: tuple[int, ...], window: _Window, *others: Peer) -> Row:
    peers = [*others]
    if math.prod(window.dimensions) <= _LARGEST_JAX_WINDOW:
        peers.append(jax_peer(window.in_jax))
    return Row(
        f"reduce_window {window.computation} {case}",
        lambda: _draw(Sampler(shape)),
        calling(window.ours),
        peers,
        exact=window.computation == "max",
    )


def _series_row(computation: str, width: int, *peers: Peer) -> Row:
    return _row(f"n=2^22 window {width}", _SERIES, _Window(computation, (width,)), *peers)


def _bottleneck(function: str, width: int, target: float) -> Peer:
    # Bottleneck starts its result with a NaN for each partial window.
    return numpy_peer(f"bottleneck.{function}", lambda move, x: move(x, width)[width - 1 :], target)


def _polars(width: int) -> Peer:
    # Its result starts with a null for each partial window.
    return replace(polars_peer("rolling_max", None, window_size=width), same_result=False)


def _dilated_row(dilation: int) -> Row:
    return Row(
        f"reduce_window add n=2^22 window 2 dilation {dilation}",
        lambda: _draw(Sampler(_SERIES)),
        calling(lambda x: evox_ops.reduce_window(x, 0, "add", (2,), window_dilation=(dilation,))),
        [torch_peer("two slices", lambda x: x[:-dilation] + x[dilation:], 0.7)],
    )


def headline_rows() -> Iterator[Row]:
    yield from callables.rows()
    max_pool1d = torch_peer("max_pool1d", lambda x: functional.max_pool1d(x[None], 8, 1)[0], 3)
    yield _series_row("max", 8, max_pool1d)
    yield _series_row("max", 250, _bottleneck("move_max", 250, target=12), _polars(250))
    yield _series_row("max", 4000, _bottleneck("move_max", 4000, target=10), _polars(4000))
    yield _series_row("add", 250, _bottleneck("move_sum", 250, target=1))
    # SciPy reflects at the edges, which for a maximum is the same as skipping the padding.
    scipy = numpy_peer("scipy.ndimage.maximum_filter", lambda filter_, x: filter_(x, 15), 30)
    yield _row(
        "2048x2048 15x15 SAME",
        (2048, 2048),
        _Window("max", (15, 15), padding="SAME"),
        scipy,
        opencv_peer(15, None),
    )
    yield _row("16x64x56x56 3x3 stride 2", (16, 64, 56, 56), _POOL_3X3, MAX_POOL.torch_peer(20))
    yield from map(_dilated_row, (100_000, 2**20))
    small = replace(rolling_max(3), shape=(1, 40))
    yield small.row(
        "reduce_window max n=40 window 3", Sampler(small.shape), [small.torch_peer(0.25)]
    )


def rolling_max_row(size: int, width: int, target: float, jax_target: float) -> Row:
    window = _Window("max", (1, width))
    workload = replace(rolling_max(width), shape=(1, size))
    peers = [workload.torch_peer(target), replace(jax_peer(window.in_jax), target=jax_target)]
    return workload.row(workload.name, Sampler(workload.shape), peers)


def workloads() -> Iterator[Workload]:
    yield from (rolling_max(25), rolling_sum(25))
