"""vmap rules, each of which folds the batch into one call.

They are in Python because torch does not ship all the headers that C++ rules need. Public operators
that have none here run their composite under vmap, which checks the arguments as one sample sees
them and then calls a private operator.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor

from ._arguments import number_as_tensor
from ._library import ops

BatchDim = int | None
Batched = tuple[Tensor, int]


class Batch(Protocol):
    batch_size: int


def _sample_rank(tensor: Tensor, batch_dim: BatchDim) -> int:
    return tensor.dim() - (batch_dim is not None)


def _batch_first(tensor: Tensor, batch_dim: BatchDim, batch: Batch) -> Tensor:
    if batch_dim is None:
        return tensor.expand(batch.batch_size, *tensor.shape)
    return tensor.movedim(batch_dim, 0)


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


def _lexsort(batch: Batch, batch_dims: Any, keys: list[Tensor], dim: int) -> Batched:
    keys = [_batch_first(*pair, batch) for pair in zip(keys, batch_dims[0], strict=True)]
    return ops._lexsort.default(keys, dim + 1), 0


def _reduce(
    batch: Batch, batch_dims: Any, input: Tensor, function: str, dims: list[int]
) -> Batched:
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


# Rules last as long as the library object that holds them.
_LIBRARY = torch.library.Library("evox_ops", "FRAGMENT")


def register_rules() -> None:
    rules: dict[str, Callable[..., Batched]] = {
        "clip": _clip,
        "switch": _switch,
        "_lexsort": _lexsort,
        "_reduce": _reduce,
        "_randint": _randint,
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
