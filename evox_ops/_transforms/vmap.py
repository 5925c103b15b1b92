"""vmap rules, each of which folds the batch into one call.

They are in Python because torch does not ship all the headers that C++ rules need. Public operators
that have none here run their composite under vmap, which checks the arguments as one sample sees
them and then calls a private operator.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn, Protocol

import torch
from torch import Tensor

from .._ops.arguments import number_as_tensor
from .._runtime.library import ops

BatchDim = int | None
Batched = tuple[Tensor, int]

# The row of a window's geometry that leaves the batch dim as it is.
_NO_WINDOW = [1, 1, 0, 0, 1, 1]


class Batch(Protocol):
    batch_size: int


def _sample_rank(tensor: Tensor, batch_dim: BatchDim) -> int:
    return tensor.dim() - (batch_dim is not None)


def _batch_first(tensor: Tensor, batch_dim: BatchDim, batch: Batch) -> Tensor:
    if batch_dim is None:
        return tensor.expand(batch.batch_size, *tensor.shape)
    return tensor.movedim(batch_dim, 0)


def _all_batch_first(batch: Batch, batch_dims: Any, tensors: Sequence[Tensor]) -> list[Tensor]:
    return [_batch_first(*pair, batch) for pair in zip(tensors, batch_dims, strict=False)]


def _broadcastable(tensor: Tensor, batch_dim: BatchDim, rank: int) -> Tensor:
    """The tensor, ready to broadcast to a batch of samples of this rank."""
    if batch_dim is None:
        return tensor
    missing = rank - _sample_rank(tensor, batch_dim)
    return tensor.movedim(batch_dim, 0)[(slice(None), *[None] * missing)]


def _broadcast(tensors: Sequence[Tensor], batch_dims: Sequence[BatchDim]) -> list[Tensor]:
    pairs = list(zip(tensors, batch_dims, strict=True))
    rank = max(_sample_rank(*pair) for pair in pairs)
    return [_broadcastable(*pair, rank) for pair in pairs]


def _promote(operands: Sequence[Any], batch_dims: Sequence[BatchDim]) -> list[Tensor]:
    """Promote as one sample would: a batch of 0-d tensors must not count as 1-d."""
    ranks = [
        _sample_rank(operand, batch_dim) if isinstance(operand, Tensor) else -1
        for operand, batch_dim in zip(operands, batch_dims, strict=True)
    ]
    tensors = [item if isinstance(item, Tensor) else number_as_tensor(item) for item in operands]
    return list(ops._promote.default(tensors, ranks))


def _selection(op: Any, _: Batch, batch_dims: Sequence[BatchDim], *operands: Any) -> Batched:
    return op(*_broadcast(_promote(operands, batch_dims), batch_dims)), 0


def _clip(_: Batch, batch_dims: Sequence[int], a: Tensor) -> Batched:
    return ops.clip.default(a), batch_dims[0]


def _switch(_: Batch, batch_dims: Any, label: Tensor, values: list[Tensor]) -> Batched:
    label_dim, value_dims = batch_dims
    label, *values = _broadcast([label, *_promote(values, value_dims)], [label_dim, *value_dims])
    return ops.switch.default(label, values), 0


def _refuse(op: Any, batch_dims: Sequence[Any], *arguments: Any) -> NoReturn:
    """Raise the error that one sample gets, where the batch dim would hide what is wrong."""

    def one_sample(argument: Any, batch_dim: Any) -> Any:
        if isinstance(argument, list) and isinstance(batch_dim, list):
            return list(map(one_sample, argument, batch_dim))
        if batch_dim is None:
            return argument
        return argument.new_empty(argument.movedim(batch_dim, 0).shape[1:])

    op(*map(one_sample, arguments, [*batch_dims, *[None] * len(arguments)]))
    raise AssertionError(f"{op} accepted what its vmap rule does not")


def _lexsort(batch: Batch, batch_dims: Any, keys: list[Tensor], dim: int) -> Batched:
    rank = _sample_rank(keys[0], batch_dims[0][0])
    if not -max(rank, 1) <= dim < max(rank, 1):
        _refuse(ops._lexsort.default, batch_dims, keys, dim)
    keys = _all_batch_first(batch, batch_dims[0], keys)
    if rank == 0:
        return ops._lexsort.default([key.unsqueeze(1) for key in keys], 1).squeeze(1), 0
    return ops._lexsort.default(keys, dim % rank + 1), 0


def _pareto(
    op: Any,
    batch: Batch,
    batch_dims: Any,
    costs: Tensor,
    per_point: Tensor | None = None,
    *options: bool,
) -> Batched:
    if _sample_rank(costs, batch_dims[0]) < 2:
        _refuse(op, batch_dims, costs, per_point, *options)
    if per_point is not None:
        per_point = _batch_first(per_point, batch_dims[1], batch)
    return op(_batch_first(costs, batch_dims[0], batch), per_point, *options), 0


def _reduce(
    batch: Batch, batch_dims: Any, input: Tensor, function: str, dims: list[int]
) -> Batched:
    if any(dim < 0 for dim in dims):
        _refuse(ops._reduce.default, batch_dims, input, function, dims)
    input = _batch_first(input, batch_dims[0], batch)
    return ops._reduce.default(input, function, [dim + 1 for dim in dims]), 0


def _randint(
    batch: Batch,
    batch_dims: Any,
    seeds: Tensor,
    low: Tensor,
    high: Tensor,
    size: list[int],
    dtype: torch.dtype,
) -> Batched:
    rank = _sample_rank(seeds, batch_dims[0]) + len(size)
    # With randomness="same" the seed is not batched, and each sample gets a copy.
    seeds = _batch_first(seeds, batch_dims[0], batch)
    low, high = _broadcastable(low, batch_dims[1], rank), _broadcastable(high, batch_dims[2], rank)
    return ops._randint.default(seeds, low, high, size, dtype), 0


def _window_fold(
    op: Any,
    batch: Batch,
    batch_dims: Any,
    operand: Tensor,
    init: Tensor,
    computation: str,
    geometry: list[int],
) -> Batched:
    operand = _batch_first(operand, batch_dims[0], batch)
    if batch_dims[1] is not None or init.dim() > 0:
        init = _batch_first(init, batch_dims[1], batch)
    return op(operand, init, computation, _NO_WINDOW + geometry), 0


def _window_picks(batch: Batch, batch_dims: Any, operand: Tensor, *arguments: Any) -> Batched:
    """The batched call counts its indices through all samples. The init value's -1 stays."""
    picks, _ = _window_fold(ops._window_picks.default, batch, batch_dims, operand, *arguments)
    sample_size = math.prod(_batch_first(operand, batch_dims[0], batch).shape[1:])
    starts = torch.arange(batch.batch_size, device=picks.device) * sample_size
    return (picks - _broadcastable(starts, 0, picks.dim() - 1)).clamp_min(-1), 0


def _window_exp_sums(batch: Batch, batch_dims: Any, *arguments: Any) -> Batched:
    *tensors, geometry = arguments
    tensors = _all_batch_first(batch, batch_dims, tensors)
    return ops._window_exp_sums.default(*tensors, _NO_WINDOW + geometry), 0


def _window_product(op: Any, batch: Batch, batch_dims: Any, *arguments: Any) -> Batched:
    """The batch joins the jets' outer dim."""
    *tensors, geometry = arguments
    jets = [tensor.transpose(0, 1) for tensor in _all_batch_first(batch, batch_dims, tensors)]
    result = op(*[tensor.flatten(1, 2) for tensor in jets], geometry)
    return result.unflatten(1, jets[0].shape[1:3]), 1


# Rules last as long as the library object that holds them.
_LIBRARY = torch.library.Library("evox_ops", "FRAGMENT")


def register_rules() -> None:
    rules: dict[str, Callable[..., Batched]] = {
        "clip": _clip,
        "switch": _switch,
        "_lexsort": _lexsort,
        "_non_dominate_rank": partial(_pareto, ops._non_dominate_rank.default),
        "_crowding_distance": partial(_pareto, ops._crowding_distance.default),
        "_reduce": _reduce,
        "_randint": _randint,
        "_reduce_window": partial(_window_fold, ops._reduce_window.default),
        "_window_picks": _window_picks,
        "_window_exp_sums": _window_exp_sums,
        "_window_product": partial(_window_product, ops._window_product.default),
        "_window_product_gradient": partial(_window_product, ops._window_product_gradient.default),
    }
    for family in ("clamp", "maximum", "minimum"):
        for name in (family, f"{family}_float", f"{family}_int"):
            packet = getattr(ops, name)
            on_tensors = packet.default if name == family else packet.Tensor
            for overload in packet.overloads():
                rules[f"{name}.{overload}".removesuffix(".default")] = partial(
                    _selection, on_tensors
                )
    for name, rule in rules.items():
        torch.library.register_vmap(f"evox_ops::{name}", rule, lib=_LIBRARY)
