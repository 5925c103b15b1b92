"""Calls of a user's computation on lists of tensors, and ways to move those of any dtype."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..._transforms.symbolic import has_shape, is_jit_tracing
from ..arguments import check_tensor
from ..elementwise import switch

Step = Callable[[list[Tensor], list[Tensor]], list[Tensor]]

_WIDE_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)
KERNEL_DTYPES = (
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *_WIDE_UNSIGNED,
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
)


def along(vector: Tensor, dim: int, like: Tensor) -> Tensor:
    """The vector, made to broadcast along that dim."""
    return vector.view([vector.shape[0]] + [1] * (like.dim() - dim - 1))


def _movable(tensor: Tensor) -> Tensor:
    """The same bits in a dtype that torch's `index_select` and `where` take in every release."""
    return tensor.long() if tensor.dtype in _WIDE_UNSIGNED else tensor


def select(tensor: Tensor, dim: int, index: Tensor) -> Tensor:
    return _movable(tensor).index_select(dim, index).to(tensor.dtype)


def _where(condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """On the CPU, `switch` is several times as fast as `torch.where`."""
    if other.dtype in _WIDE_UNSIGNED:
        return _where(condition, _movable(chosen), _movable(other)).to(other.dtype)
    if other.dtype in KERNEL_DTYPES:
        return switch(condition, [other, chosen])
    return torch.where(condition, chosen, other)


def may_need_gradient(tensor: Tensor) -> bool:
    """A graph may be trained later, and under vmap a tensor does not say."""
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return False
    if torch.compiler.is_compiling() or is_jit_tracing():
        return True
    is_wrapped = torch.func.debug_unwrap(tensor, recurse=False) is not tensor
    return torch.is_grad_enabled() and (tensor.requires_grad or is_wrapped)


def shield(tensors: list[Tensor], is_real: Tensor) -> list[Tensor]:
    """A dropped result has gradient 0, which an infinite slope would still turn into NaN."""
    return [_where(is_real, t, t.detach()) if may_need_gradient(t) else t for t in tensors]


def as_accumulator(result: Tensor, previous: Tensor) -> Tensor:
    check_tensor("reduce_window", "the result of computation", result)
    if not has_shape(result, previous.shape):
        raise ValueError(
            f"evox_ops.reduce_window: the result of computation has shape {list(result.shape)}, "
            f"expected {list(previous.shape)} like its arguments"
        )
    return result if result.dtype == previous.dtype else result.to(previous.dtype)


def checked_step(step: Step, accumulators: list[Tensor], elements: list[Tensor]) -> list[Tensor]:
    pairs = zip(step(accumulators, elements), accumulators, strict=True)
    return [as_accumulator(new, old) for new, old in pairs]


def step_where(
    masks: Sequence[Tensor | None], step: Step, accumulators: list[Tensor], elements: list[Tensor]
) -> list[Tensor]:
    """Takes in the elements where all the masks hold. One that is None holds everywhere."""
    is_real = None
    for mask in masks:
        if mask is not None:
            is_real = mask if is_real is None else is_real & mask
    if is_real is None:
        return checked_step(step, accumulators, elements)
    results = checked_step(step, shield(accumulators, is_real), shield(elements, is_real))
    return [_where(is_real, new, old) for new, old in zip(results, accumulators, strict=True)]
