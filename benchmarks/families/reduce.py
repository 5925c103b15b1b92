"""nanmin and reduce."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

import evox_ops

from ..peers import jax_peer, numpy_peer, yardstick
from ..rows import Inputs, Peer, Row, calling
from ..samples import Sampler
from ..training import backward_of
from ..workloads import FLOATS, FLOATS_AND_INTEGERS, Workload

_MATRIX = (2048, 2048)


@dataclass(frozen=True)
class _Reduction:
    torch_name: str
    torch_way: Callable[[Tensor, int], Tensor]
    jax_way: Callable[[Any, Any, int], Any]  # Takes the jax module, the array and the axis.
    exact: bool = False
    dtypes: tuple[torch.dtype, ...] = FLOATS_AND_INTEGERS
    draw: Callable[[Sampler], Tensor] = Sampler.values


_REDUCTIONS = {
    "sum": _Reduction("torch.sum", torch.sum, lambda _, x, axis: x.sum(axis)),
    "sum_square": _Reduction(
        "square + sum", lambda x, dim: x.square().sum(dim), lambda _, x, axis: (x * x).sum(axis)
    ),
    "l1": _Reduction(
        "linalg.vector_norm",
        lambda x, dim: torch.linalg.vector_norm(x, 1, dim),
        lambda _, x, axis: abs(x).sum(axis),
        dtypes=FLOATS,
    ),
    "l2": _Reduction(
        "linalg.vector_norm",
        lambda x, dim: torch.linalg.vector_norm(x, 2, dim),
        lambda jax, x, axis: jax.numpy.linalg.norm(x, axis=axis),
        dtypes=FLOATS,
    ),
    "multiply": _Reduction(
        "torch.prod",
        torch.prod,
        lambda _, x, axis: x.prod(axis),
        # Factors near 1: a product of normal values would time arithmetic on subnormals.
        draw=lambda sampler: sampler.values().mul_(0.01).exp_(),
    ),
    "average": _Reduction("torch.mean", torch.mean, lambda _, x, axis: x.mean(axis), dtypes=FLOATS),
    "log_sum": _Reduction(
        "sum + log",
        lambda x, dim: x.sum(dim).log(),
        lambda jax, x, axis: jax.numpy.log(x.sum(axis)),
        draw=lambda sampler: sampler.values().abs_(),
    ),
    "log_sum_exp": _Reduction(
        "torch.logsumexp", torch.logsumexp, lambda jax, x, axis: jax.nn.logsumexp(x, axis)
    ),
    "var": _Reduction("torch.var", torch.var, lambda _, x, axis: x.var(axis, ddof=1)),
    "std": _Reduction("torch.std", torch.std, lambda _, x, axis: x.std(axis, ddof=1)),
    "max": _Reduction("torch.amax", torch.amax, lambda _, x, axis: x.max(axis), exact=True),
    "min": _Reduction("torch.amin", torch.amin, lambda _, x, axis: x.min(axis), exact=True),
    "argmax": _Reduction(
        "torch.argmax", torch.argmax, lambda _, x, axis: x.argmax(axis), exact=True
    ),
    "argmin": _Reduction(
        "torch.argmin", torch.argmin, lambda _, x, axis: x.argmin(axis), exact=True
    ),
}
FUNCTIONS = tuple(_REDUCTIONS)


def reduce_workload(function: str, dim: int) -> Workload:
    reduction = _REDUCTIONS[function]
    return Workload(
        f"reduce {function} dim {dim}",
        _MATRIX,
        lambda sampler: [reduction.draw(sampler)],
        lambda x: evox_ops.reduce(x, function, dim),
        reduction.torch_name,
        lambda x: reduction.torch_way(x, dim),
        exact=reduction.exact,
        dtypes=reduction.dtypes,
    )


def nanmin_workload(dim: int) -> Workload:
    def masked_min(x: Tensor) -> tuple[Tensor, ...]:
        if x.is_floating_point():
            x = x.nan_to_num(torch.inf, torch.inf, -torch.inf)
        return x.min(dim)

    return Workload(
        f"nanmin dim {dim}",
        _MATRIX,
        lambda sampler: [sampler.values(nan_share=0.1)],
        lambda x: evox_ops.nanmin(x, dim),
        "nan_to_num + min",
        masked_min,
    )


def _nanmin_row(shape: tuple[int, ...], dim: int, target: float) -> Row:
    sampler = Sampler(shape)
    # Bottleneck finds only the indices, so those are what is compared; we return the values too.
    workload = replace(nanmin_workload(dim), ours=lambda x: evox_ops.nanmin(x, dim).indices)
    peer = numpy_peer("bottleneck.nanargmin", lambda nanargmin, x: nanargmin(x, dim), target)
    return workload.row(f"nanmin {sampler.shape_name} dim {dim}", sampler, [peer])


def _reduce_row(function: str, dim: int) -> Row:
    sampler = Sampler(_MATRIX)
    workload = reduce_workload(function, dim)
    if function == "log_sum_exp":
        peers = [workload.torch_peer(4)]
    elif function in ("var", "std"):
        peers = [workload.torch_peer(1)]
    else:
        reading_the_input = yardstick("x.sum()", torch.sum, 0.4)
        peers = [reading_the_input, workload.torch_peer(0.9)]
    peers.append(jax_peer(lambda jax: lambda x: _REDUCTIONS[function].jax_way(jax, x, dim)))
    return workload.row(f"reduce {function} {sampler.shape_name} dim {dim}", sampler, peers)


def _spoilt_row(function: str, value: float) -> Row:
    def draw() -> Inputs:
        clean = Sampler(_MATRIX).values()
        return clean.index_fill(1, torch.tensor([77]), value), clean

    return Row(
        f"reduce {function} 2048x2048 with {value} in every row",
        draw,
        calling(lambda x, _: evox_ops.reduce(x, function, 1)),
        [yardstick("clean data", lambda _, x: evox_ops.reduce(x, function, 1), 0.7)],
    )


def _product_gradient_row(dim: int, products: str) -> Row:
    workload = reduce_workload("multiply", dim)
    # 2048 factors of this size make about 10^-41.
    scale = 1 if products == "near 1" else 0.955
    return Row(
        f"backward reduce multiply 2048x2048 dim {dim}, products {products}",
        lambda: [workload.draw(Sampler(_MATRIX))[0] * scale],
        backward_of(workload.ours),
        # Torch divides the product, which has few digits left if it is subnormal.
        [Peer("torch.prod", backward_of(workload.torch_way), 1, same_result=scale == 1)],
        exact=False,
    )


def headline_rows() -> Iterator[Row]:
    yield _nanmin_row(_MATRIX, dim=1, target=8)
    yield _nanmin_row(_MATRIX, dim=0, target=30)
    yield _nanmin_row((100_000, 3), dim=0, target=3)
    for function in _REDUCTIONS:
        for dim in (0, 1):
            yield _reduce_row(function, dim)
    yield _spoilt_row("average", torch.nan)
    yield _spoilt_row("l2", torch.inf)
    for dim in (0, 1):
        for products in ("near 1", "subnormal"):
            yield _product_gradient_row(dim, products)


def workloads() -> Iterator[Workload]:
    for dim in (0, 1):
        yield nanmin_workload(dim)
    # One function of each kind of loop; the transposed inputs cover the other direction.
    for function, dim in (
        ("sum", 0),
        ("sum", 1),
        ("max", 1),
        ("argmax", 1),
        ("l2", 1),
        ("log_sum_exp", 1),
    ):
        yield reduce_workload(function, dim)
