"""reduce_window with any callable: one call on whole tensors per window position."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._transforms.dtensor import is_dtensor
from ..._transforms.symbolic import holds, is_known
from .named import Geometry, fold_by_name, is_exporting
from .sharded import fold_shards
from .steps import KERNEL_DTYPES, Step, along, select, step_where

# Padding lets a window be vast at no cost in memory. This many take about a minute.
_MAX_POSITIONS = 2**20


# From the init values in the result's shape, and the operands, of which neither is empty.
Method = Callable[[list[Tensor], list[Tensor], Step, Geometry], list[Tensor]]


class _Taps(NamedTuple):
    """Along one dim, the element that each output takes at one window position."""

    # Indices, or a slice's start, stop and step: Dynamo would specialise a `slice` in here.
    elements: Tensor | tuple[int, int, int]
    is_real: Tensor | None  # None if all are


def _convert_init(operand: Tensor, init: Any) -> Tensor:
    """A 0-d tensor of the operand's dtype."""
    if operand.layout != torch.strided:
        raise TypeError(
            f"evox_ops.reduce_window: operand has layout {operand.layout}, expected torch.strided"
        )
    if operand.dtype in KERNEL_DTYPES:
        # A window that holds only padding gives the init value, as the operator converts it.
        padding_only = Geometry([1], [1], [1, 0], [1], [1])
        # ONNX Runtime would drop a constant that is near an identity, so there it has an input.
        nothing = operand.detach().flatten()[:0] if is_exporting() else operand.new_empty(0)
        return fold_by_name(nothing, init, "max", padding_only)[0]
    if not isinstance(init, Tensor):
        return operand.new_full((), init)
    if init.dim() != 0:
        raise ValueError(
            f"evox_ops.reduce_window: init_value has shape {list(init.shape)}, "
            "expected a number or a 0-d tensor"
        )
    return init.to(operand)


def _taps(
    like: Tensor, out_shape: list[int], geometry: Geometry, dim: int
) -> tuple[Tensor | None, list[_Taps]]:
    """The elements that stand in for padding and holes along `dim`, if those are stored.

    And the taps of each of the window's positions, which then count the padded places.
    """
    size, out_size = like.shape[dim], out_shape[dim]
    low, high = geometry.padding[2 * dim], geometry.padding[2 * dim + 1]
    # A step that is never taken may be too large to multiply.
    stride = 1 if is_known(out_size <= 1) else geometry.window_strides[dim]
    spacing, dilation = geometry.base_dilation[dim], geometry.window_dilation[dim]
    starts = [k * dilation for k in range(geometry.window_dimensions[dim])]
    all_real = is_known(low <= 0) and is_known(high <= 0) and is_known(spacing == 1)
    span = (out_size - 1) * stride + 1
    if all_real and holds(out_size > 0):
        return None, [_Taps((start - low, start - low + span, stride), None) for start in starts]
    may_be_empty = not holds(size > 0)
    last = torch.sym_max(size - 1, 0) if may_be_empty else size - 1

    def at(places: Tensor) -> tuple[Tensor, Tensor]:
        index = (places // spacing).clamp(0, last)
        is_real = index * spacing == places
        return index, along(is_real & (index < size) if may_be_empty else is_real, dim, like)

    def numbers(count: int) -> Tensor:
        # Torch 2.16 rounds the length of a meta `arange` to a float64.
        if like.is_meta:
            return like.new_empty(count, dtype=torch.int64)
        return torch.arange(count, device=like.device)

    # Slices cost far less than indexing, but vast padding must not be stored.
    if is_known(span + starts[-1] <= 4 * (size + out_size)) and holds(out_size > 0):
        padded, is_real = at(numbers(span + starts[-1]) - low)
        return padded, [
            _Taps((start, start + span, stride), is_real[start : start + span : stride])
            for start in starts
        ]
    offsets = numbers(out_size) * stride - low
    if all_real:
        return None, [_Taps(offsets + start, None) for start in starts]
    return None, [_Taps(*at(offsets + start)) for start in starts]


def _never_empty(operand: Tensor) -> Tensor:
    """A size that depends on data may be 0, and a skipped position still needs an element."""
    pads = [pad for size in reversed(operand.shape) for pad in (0, 0 if holds(size > 0) else 1)]
    return torch.constant_pad_nd(operand, pads, 1) if any(pads) else operand


def _take(tensor: Tensor, position: tuple[_Taps, ...]) -> Tensor:
    for dim, taps in enumerate(position):
        if isinstance(taps.elements, Tensor):
            tensor = select(tensor, dim, taps.elements)
        else:
            tensor = tensor[(*[slice(None)] * dim, slice(*taps.elements))]
    return tensor


def fold_by_position(
    accumulators: list[Tensor], operands: list[Tensor], step: Step, geometry: Geometry
) -> list[Tensor]:
    if math.prod(geometry.window_dimensions) > _MAX_POSITIONS:
        raise ValueError(
            f"evox_ops.reduce_window: window_dimensions is {geometry.window_dimensions}, expected "
            "at most 2^20 positions for a computation that is called once for each"
        )
    sources, taps_by_dim = [_never_empty(operand) for operand in operands], []
    for dim in range(operands[0].dim()):
        padded, taps = _taps(operands[0], list(accumulators[0].shape), geometry, dim)
        sources = sources if padded is None else [select(x, dim, padded) for x in sources]
        taps_by_dim.append(taps)
    for position in itertools.product(*taps_by_dim):
        elements = [_take(source, position) for source in sources]
        accumulators = step_where([taps.is_real for taps in position], step, accumulators, elements)
    return accumulators


def fold_by_callable(
    operands: list[Tensor],
    inits: list[Any],
    step: Step,
    geometry: Geometry,
    method: Method = fold_by_position,
) -> list[Tensor]:
    """Fold tensors of one shape together with `step(accumulators, elements)`."""
    # The registered operator checks the geometry, and knows the shape.
    shape_only = torch.empty(operands[0].shape, dtype=torch.bool, device="meta")
    out_shape = list(fold_by_name(shape_only, False, "or", geometry).shape)
    is_empty = any(holds(size == 0) for size in [*shape_only.shape, *out_shape])

    def fold(
        tensors: list[Tensor], starts: list[Any], by: Step, windows: Geometry, shape: list[int]
    ) -> list[Tensor]:
        pairs = zip(tensors, starts, strict=True)
        results = [_convert_init(x, start).expand(shape) for x, start in pairs]
        results = results if is_empty else method(results, tensors, by, windows)
        # `step` may have returned its own argument, a view of an operand.
        return [result.clone(memory_format=torch.contiguous_format) for result in results]

    if any(is_dtensor(value) for value in operands + inits):
        return fold_shards(operands, inits, step, geometry, fold, method is fold_by_position)
    return fold(operands, inits, step, geometry, out_shape)
