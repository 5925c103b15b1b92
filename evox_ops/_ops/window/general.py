"""reduce_window with any callable: one call on whole tensors per window position."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._runtime.library import ops
from ..._transforms.dtensor import is_dtensor
from ..._transforms.symbolic import has_shape, holds, is_known
from ..arguments import check_tensor
from .rules import untouched_dims

Step = Callable[[list[Tensor], list[Tensor]], list[Tensor]]

# Padding lets a window be vast at no cost in memory. This many take about a minute.
_MAX_POSITIONS = 2**20


class Geometry(NamedTuple):
    """The registered operator's arguments, with every default filled in."""

    window_dimensions: list[int]
    window_strides: list[int]
    padding: list[int]
    base_dilation: list[int]
    window_dilation: list[int]


class _Taps(NamedTuple):
    """Along one dim, the element that each output takes at one window position."""

    # Indices, or a slice's start, stop and step: Dynamo would specialise a `slice` in here.
    elements: Tensor | tuple[int, int, int]
    is_real: Tensor | None  # None if all are


def _is_faster_fused(name: str, geometry: Geometry) -> bool:
    """On the CPU, where Inductor's code for pads, strides and chains of selections is slow."""
    is_dense = all(is_known(pad <= 0) for pad in geometry.padding) and all(
        is_known(stride == 1) for stride in geometry.window_strides
    )
    selects = name.lower() in ("max", "min", "fmax", "fmin")
    return is_dense and (not selects or is_known(math.prod(geometry.window_dimensions) <= 3))


def _is_exporting() -> bool:
    # The Dynamo of torch 2.11 answers the public question with True for any graph.
    return torch.compiler.is_exporting() and getattr(torch.compiler, "_is_exporting_flag", True)


def fold_by_name(operand: Tensor, init: Any, name: str, geometry: Geometry) -> Tensor:
    op = ops.reduce_window.Tensor if isinstance(init, Tensor) else ops.reduce_window.default
    # An exported program keeps to torch's own operators where it can: more runtimes have them.
    is_for_speed = torch.compiler.is_dynamo_compiling() and not _is_exporting()
    calls_kernel = (
        is_for_speed and operand.device.type == "cpu" and not _is_faster_fused(name, geometry)
    )
    result: Tensor = op(operand, init, name, *geometry, not calls_kernel)
    return result


def _convert_init(operand: Tensor, init: Any) -> Tensor:
    """A 0-d tensor of the operand's dtype."""
    if operand.layout != torch.strided:
        raise TypeError(
            f"evox_ops.reduce_window: operand has layout {operand.layout}, expected torch.strided"
        )
    if operand.dtype in _KERNEL_DTYPES:
        # A window that holds only padding gives the init value, as the operator converts it.
        padding_only = Geometry([1], [1], [1, 0], [1], [1])
        # ONNX Runtime would drop a constant that is near an identity, so there it has an input.
        nothing = operand.detach().flatten()[:0] if _is_exporting() else operand.new_empty(0)
        return fold_by_name(nothing, init, "max", padding_only)[0]
    if not isinstance(init, Tensor):
        return operand.new_full((), init)
    if init.dim() != 0:
        raise ValueError(
            f"evox_ops.reduce_window: init_value has shape {list(init.shape)}, "
            "expected a number or a 0-d tensor"
        )
    return init.to(operand)


_KERNEL_DTYPES = (
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint16, torch.uint32, torch.uint64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
)


def _taps(like: Tensor, out_shape: list[int], geometry: Geometry, dim: int) -> list[_Taps]:
    """One for each of the window's positions along `dim`."""
    size, out_size = like.shape[dim], out_shape[dim]
    low, high = geometry.padding[2 * dim], geometry.padding[2 * dim + 1]
    # A step that is never taken may be too large to multiply.
    stride = 1 if is_known(out_size <= 1) else geometry.window_strides[dim]
    spacing, dilation = geometry.base_dilation[dim], geometry.window_dilation[dim]
    starts = [k * dilation - low for k in range(geometry.window_dimensions[dim])]
    all_real = is_known(low <= 0) and is_known(high <= 0) and is_known(spacing == 1)
    if all_real and holds(out_size > 0):
        span = (out_size - 1) * stride + 1
        return [_Taps((start, start + span, stride), None) for start in starts]
    # Torch 2.16 rounds the length of a meta `arange` to a float64.
    outputs = (
        like.new_empty(out_size, dtype=torch.int64)
        if like.is_meta
        else torch.arange(out_size, device=like.device)
    )
    offsets = outputs * stride
    if all_real:
        return [_Taps(offsets + start, None) for start in starts]
    may_be_empty = not holds(size > 0)
    last = torch.sym_max(size - 1, 0) if may_be_empty else size - 1

    def at(places: Tensor) -> _Taps:
        index = (places // spacing).clamp(0, last)
        is_real = index * spacing == places
        if may_be_empty:
            is_real = is_real & (index < size)
        return _Taps(index, is_real.view([out_size] + [1] * (like.dim() - dim - 1)))

    return [at(offsets + start) for start in starts]


def _never_empty(operand: Tensor) -> Tensor:
    """A size that depends on data may be 0, and a skipped position still needs an element."""
    pads = [pad for size in reversed(operand.shape) for pad in (0, 0 if holds(size > 0) else 1)]
    return torch.constant_pad_nd(operand, pads, 1) if any(pads) else operand


def _movable(tensor: Tensor) -> Tensor:
    """The same bits in a dtype that torch's `index_select` and `where` take in every release."""
    return tensor.long() if tensor.dtype in (torch.uint16, torch.uint32, torch.uint64) else tensor


def _take(tensor: Tensor, position: tuple[_Taps, ...]) -> Tensor:
    for dim, taps in enumerate(position):
        if isinstance(taps.elements, Tensor):
            tensor = _movable(tensor).index_select(dim, taps.elements).to(tensor.dtype)
        else:
            tensor = tensor[(*[slice(None)] * dim, slice(*taps.elements))]
    return tensor


def _as_accumulator(result: Tensor, previous: Tensor) -> Tensor:
    check_tensor("reduce_window", "the result of computation", result)
    if not has_shape(result, previous.shape):
        raise ValueError(
            f"evox_ops.reduce_window: the result of computation has shape {list(result.shape)}, "
            f"expected {list(previous.shape)} like its arguments"
        )
    return result.to(previous.dtype)


def _shield(tensors: list[Tensor], is_real: Tensor | None) -> list[Tensor]:
    """A dropped result has gradient 0, which an infinite slope would still turn into NaN."""
    if is_real is None:
        return tensors
    return [
        torch.where(is_real, t, t.detach()) if t.is_floating_point() or t.is_complex() else t
        for t in tensors
    ]


def fold_by_callable(
    operands: list[Tensor], inits: list[Any], step: Step, geometry: Geometry
) -> list[Tensor]:
    """Fold tensors of one shape together with `step(accumulators, elements)`."""
    # The registered operator checks the geometry, and knows the shape.
    shape_only = torch.empty(operands[0].shape, dtype=torch.bool, device="meta")
    out_shape = list(fold_by_name(shape_only, False, "or", geometry).shape)
    is_empty = any(holds(size == 0) for size in [*shape_only.shape, *out_shape])
    if not is_empty and math.prod(geometry.window_dimensions) > _MAX_POSITIONS:
        raise ValueError(
            f"evox_ops.reduce_window: window_dimensions is {geometry.window_dimensions}, expected "
            "at most 2^20 positions for a computation that is called once for each"
        )
    fold = _fold_shards if any(is_dtensor(value) for value in operands + inits) else _fold
    return fold(operands, inits, step, geometry, out_shape, is_empty)


def _fold_shards(
    operands: list[Tensor],
    inits: list[Any],
    step: Step,
    geometry: Geometry,
    out_shape: list[int],
    is_empty: bool,
) -> list[Tensor]:
    """`step` still gets DTensors, since it may combine them with others or communicate.

    For the same reason a rank calls it even if its own shard is empty.
    """
    from ..._transforms.shards import Plan

    def local_step(accumulators: list[Tensor], elements: list[Tensor]) -> list[Tensor]:
        wholes = [plan.result(accumulator) for accumulator in accumulators]
        results = step(wholes, [plan.result(element) for element in elements])
        pairs = zip(results, wholes, strict=True)
        return [plan.result_shard(_as_accumulator(new, old)) for new, old in pairs]

    tensors = operands + [init for init in inits if isinstance(init, Tensor)]
    plan = Plan("reduce_window", tensors, untouched_dims(tensors, *geometry[:4]))
    shards = plan.shards()
    local_operands = [shards.pop(0) for _ in operands]
    local_inits = [shards.pop(0) if isinstance(init, Tensor) else init for init in inits]
    local_shape = [
        local_operands[0].shape[dim] if dim in plan.cuts else size
        for dim, size in enumerate(out_shape)
    ]
    results = _fold(local_operands, local_inits, local_step, geometry, local_shape, is_empty)
    return [plan.result(result) for result in results]


def _fold(
    operands: list[Tensor],
    inits: list[Any],
    step: Step,
    geometry: Geometry,
    out_shape: list[int],
    is_empty: bool,
) -> list[Tensor]:
    like = operands[0]
    accumulators = [
        _convert_init(operand, init).expand(out_shape)
        for operand, init in zip(operands, inits, strict=True)
    ]
    if not is_empty:
        taps_by_dim = [_taps(like, out_shape, geometry, dim) for dim in range(like.dim())]
        sources = [_never_empty(operand) for operand in operands]
        for position in itertools.product(*taps_by_dim):
            accumulators = _fold_position(accumulators, sources, step, position)
    # `step` may have returned its own argument, a view of an operand.
    return [
        accumulator.clone(memory_format=torch.contiguous_format) for accumulator in accumulators
    ]


def _fold_position(
    accumulators: list[Tensor], operands: list[Tensor], step: Step, position: tuple[_Taps, ...]
) -> list[Tensor]:
    is_real = None
    for taps in position:
        if taps.is_real is not None:
            is_real = taps.is_real if is_real is None else is_real & taps.is_real
    elements = [_take(operand, position) for operand in operands]
    results = step(_shield(accumulators, is_real), _shield(elements, is_real))
    pairs = [
        (_as_accumulator(new, old), old) for new, old in zip(results, accumulators, strict=True)
    ]
    if is_real is None:
        return [new for new, _ in pairs]
    return [torch.where(is_real, _movable(new), _movable(old)).to(old.dtype) for new, old in pairs]
