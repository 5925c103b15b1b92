"""Operators between elementwise neighbours, compiled, against the same formula in plain torch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

import evox_ops
from evox_ops import clamp, maximum, minimum, nanmin, reduce, rolling, switch

from .rows import Binder, Function, Inputs, Peer, Row, calling
from .training import compiled, compiling, forward_and_backward_of

Shape = tuple[int, int]

_LARGE = (1024, 1024)
_SMALL = (100, 10)
_POINTS = (1024, 64)
_SERIES = (250, 4000)


def _matrix_and_columns(shape: Shape) -> Inputs:
    """A matrix, and a scale and a shift for each of its columns."""
    return torch.randn(shape), torch.rand(shape[1]) + 0.5, torch.randn(shape[1])


def _without_ties(shape: Shape) -> Inputs:
    """The same on a grid, where `x * a + b` is exact and meets no bound: torch splits a tie."""
    x, a, b = _matrix_and_columns(shape)
    return (x * 2**12).round() / 2**12, (a * 16).round() / 16, ((b * 2**16).round() + 0.5) / 2**16


def _matrices(shape: Shape) -> Inputs:
    return torch.randn(shape), torch.randn(shape)


@dataclass(frozen=True)
class _Chain:
    name: str
    ours: Function
    torch_way: Function | None  # None where torch has no way that compiles.
    shape: Shape = _LARGE
    draw: Callable[[Shape], Inputs] = _matrix_and_columns
    target: float | None = 0.9
    trains: bool = True
    learns_columns: bool = True
    same_result: bool = True


def _affine(function: Function) -> Function:
    return lambda x, a, b: function(x * a + b)


def _of_pairs(function: Function) -> Function:
    return lambda x, y: function(x[:, None] - y)


def _layer_norm(mean: Function, variance: Function) -> Function:
    return lambda x, a, b: (x - mean(x)) * torch.rsqrt(variance(x) + 1e-5) * a + b


def _softmax(top: Function, total: Function) -> Function:
    def softmax(x: Tensor, a: Tensor, b: Tensor) -> Tensor:
        powers = (x - top(x)).exp()
        weights: Tensor = powers / total(powers)
        return weights * a + b

    return softmax


def _z_score(window: int) -> _Chain:
    def ours(x: Tensor) -> Tensor:
        mean, std = (rolling(x, function, window, padding="VALID") for function in ("mean", "std"))
        return (x[:, window - 1 :] - mean) / std

    def torch_way(x: Tensor) -> Tensor:
        windows = x.unfold(1, window, 1)
        return (x[:, window - 1 :] - windows.mean(2)) / windows.std(2)

    name = f"z-score window {window}"
    return _Chain(name, ours, torch_way, _SERIES, lambda shape: [torch.randn(shape)], target=0.7)


def _by_rows(function: str, **options: Any) -> Function:
    return partial(reduce, function=function, dim=1, keepdim=True, **options)


def _torch_nanmin(x: Tensor) -> Tensor:
    return torch.where(x != x, torch.inf, x).min(-1).values


def _elementwise_chains() -> Iterator[_Chain]:
    yield _Chain(
        "clamp with numbers", _affine(lambda v: clamp(v, -1, 1)), _affine(lambda v: v.clamp(-1, 1))
    )
    yield _Chain(
        "clamp with tensors",
        lambda x, a, b: clamp(x * a + b, -a, a),
        lambda x, a, b: (x * a + b).clamp(-a, a),
    )
    for ours, theirs in ((maximum, torch.maximum), (minimum, torch.minimum)):
        yield _Chain(
            theirs.__name__,
            lambda x, a, b, pick=ours: pick(x * a + b, a),
            lambda x, a, b, pick=theirs: pick(x * a + b, a),
        )
    yield _Chain(
        "switch",
        lambda x, a, b: switch(x, [x * a, x + b, x * x]),
        lambda x, a, b: torch.where(x <= 0, x * a, torch.where(x <= 1, x + b, x * x)),
    )
    yield _Chain(
        "sum of clamped squares",
        _affine(lambda v: reduce(clamp(v, -1, 1) ** 2, "sum")),
        _affine(lambda v: (v.clamp(-1, 1) ** 2).sum()),
    )


def _chains_with_targets() -> Iterator[_Chain]:
    for chain in _elementwise_chains():
        yield replace(chain, draw=_without_ties)
    yield _Chain(
        "pairwise l1",
        _of_pairs(lambda gaps: reduce(gaps, "l1", 2)),
        _of_pairs(lambda gaps: gaps.abs().sum(2)),
        _POINTS,
        _matrices,
    )
    yield _Chain(
        "layer norm",
        _layer_norm(_by_rows("mean"), _by_rows("var", correction=0)),
        _layer_norm(lambda x: x.mean(1, True), lambda x: x.var(1, correction=0, keepdim=True)),
    )
    yield _Chain(
        "softmax",
        _softmax(_by_rows("max"), _by_rows("sum")),
        _softmax(lambda x: x.amax(1, True), lambda x: x.sum(1, True)),
    )
    yield _Chain("nanmin", _affine(lambda v: nanmin(v).values), _affine(_torch_nanmin))
    yield from map(_z_score, (5, 20))


def _other_chains(shape: Shape) -> Iterator[_Chain]:
    def chain(name: str, ours: Function, theirs: Function | None, **traits: Any) -> _Chain:
        torch_way = None if theirs is None else _affine(theirs)
        plain = _Chain(name, _affine(ours), torch_way, shape, target=None, learns_columns=False)
        return replace(plain, **traits)

    yield chain("clip", evox_ops.clip, lambda v: v.clamp(0, 1))
    yield chain("nanmax", lambda v: evox_ops.nanmax(v, 0).values, lambda v: -_torch_nanmin(-v.mT))
    for function, theirs in (
        ("mean", torch.mean),
        ("l2", partial(torch.linalg.vector_norm, ord=2)),
        ("std", torch.std),
        ("max", torch.amax),
        ("log_sum_exp", torch.logsumexp),
    ):
        for dim in (0, 1):
            ours = partial(reduce, function=function, dim=dim)
            yield chain(f"reduce {function} dim {dim}", ours, partial(theirs, dim=dim))
    yield chain(
        "reduce_window add 3",
        lambda v: evox_ops.reduce_window(v, 0, "add", (1, 3)),
        lambda v: v[:, :-2] + v[:, 1:-1] + v[:, 2:],
    )
    yield chain(
        "rolling max 8",
        lambda v: rolling(v, "max", 8, padding="VALID"),
        lambda v: v.unfold(1, 8, 1).amax(2),
    )
    yield chain(
        "reduce median", lambda v: reduce(v[:, 1:], "median", 1), lambda v: v[:, 1:].median(1)[0]
    )
    yield chain(
        "rolling median 5",
        lambda v: rolling(v, "median", 5, padding="VALID"),
        lambda v: v.unfold(1, 5, 1).median(2)[0],
    )
    yield chain("rolling rank 5", lambda v: rolling(v, "rank", 5), None, trains=False)
    yield chain("rolling last 5", lambda v: rolling(v, "last", 5, min_count=1), None)
    yield chain("rolling_pair", lambda v: evox_ops.rolling_pair(v[1:], v[:-1], "cov", 5), None)
    yield chain("ewm", lambda v: evox_ops.ewm(v, "mean", 0.1), None)
    yield chain("rank", evox_ops.rank, None, trains=False, same_result=False)
    yield chain(
        "nearest",
        lambda v: evox_ops.nearest(v[::2, :8], v[1::2, :8]).distances[:, 0],
        lambda v: (v[::2, None, :8] - v[1::2, :8]).square().sum(2).amin(1).sqrt(),
    )
    yield chain(
        "dominance_sum",
        lambda v: evox_ops.dominance_sum(v[:, :3], v[:, 3:6]),
        lambda v: (v[:, 3:6] <= v[:, None, :3]).all(2).sum(1),
        trains=False,
    )
    yield chain(
        "lexsort", lambda v: evox_ops.lexsort([v]), lambda v: v.argsort(stable=True), trains=False
    )
    yield chain(
        "randint",
        lambda v: v + evox_ops.randint(0, 10, v.shape),
        lambda v: v + torch.randint(0, 10, v.shape),
        trains=False,
        same_result=False,
    )
    for pareto in (evox_ops.non_dominate_rank, evox_ops.crowding_distance):
        yield chain(pareto.__name__, lambda v, f=pareto: f(v[:, :3]), None, trains=False)


def _rows_of(chain: _Chain) -> Iterator[Row]:
    def trained(function: Function) -> Binder:
        return forward_and_backward_of(function, chain.learns_columns)

    def trained_compiled(function: Function) -> Binder:
        return lambda inputs: trained(compiled(function))(inputs)

    modes = [("forward", compiling, calling)]
    if chain.trains:
        modes.append(("trained", trained_compiled, trained))
    for mode, as_compiled, as_eager in modes:
        peers = [Peer("ours, eager", as_eager(chain.ours), chain.target, chain.same_result)]
        if chain.torch_way is not None:
            bind = as_compiled(chain.torch_way)
            peers.insert(0, Peer("torch, compiled", bind, chain.target, chain.same_result))
        name = f"chain {chain.name} {'x'.join(map(str, chain.shape))} {mode}"
        yield Row(name, partial(chain.draw, chain.shape), as_compiled(chain.ours), peers, False)


def rows() -> Iterator[Row]:
    for chain in (*_chains_with_targets(), *_other_chains(_SMALL), *_other_chains(_LARGE)):
        yield from _rows_of(chain)
