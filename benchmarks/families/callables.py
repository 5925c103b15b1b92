"""reduce_window with a callable, over a wide window."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from torch import Tensor

import evox_ops

from ..peers import jax_peer, yardstick
from ..rows import Inputs, Row, calling
from ..samples import Sampler
from ..training import compiling

_SHAPE, _WINDOW, _PADDING = (64, 4096), (1, 256), [(0, 0), (255, 0)]
_Computation = Callable[[Any, Any], Any]


def _compose(f: Any, g: Any) -> Any:
    return f[0] * g[0], f[1] * g[0] + g[1]


def _sum_and_count(a: Any, b: Any) -> Any:
    return a[0] + b[0], a[1] + b[1]


_COMPUTATIONS = {
    "affine maps": (_compose, (1.0, 0.0)),
    "sum and count": (_sum_and_count, (0.0, 0.0)),
}


def _draw() -> Inputs:
    sampler = Sampler(_SHAPE)
    return [sampler.values().mul_(0.01).exp_(), sampler.values()]


def _fold(name: str, padding: Any, associative: bool) -> Callable[[Tensor, Tensor], Any]:
    computation, init = _COMPUTATIONS[name]
    return lambda a, b: evox_ops.reduce_window(
        (a, b), init, computation, _WINDOW, padding=padding, associative=associative
    )


def _in_jax(name: str, jax: Any) -> _Computation:
    computation, init = _COMPUTATIONS[name]
    return lambda a, b: jax.lax.reduce_window((a, b), init, computation, _WINDOW, (1, 1), _PADDING)


def rows() -> Iterator[Row]:
    for name in _COMPUTATIONS:
        for prefix, bind in (("", calling), ("compiled ", compiling)):
            peer = jax_peer(partial(_in_jax, name), 2)
            ours = bind(_fold(name, _PADDING, True))
            yield Row(f"{prefix}callable {name}, associative", _draw, ours, [peer], exact=False)
        for suffix, associative in (("", False), (", associative", True)):
            unpadded = yardstick("no padding", _fold(name, "VALID", associative), 0.5)
            ours = calling(_fold(name, _PADDING, associative))
            yield Row(f"padded callable {name}{suffix}", _draw, ours, [unpadded], exact=False)
