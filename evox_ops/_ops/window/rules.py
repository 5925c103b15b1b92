"""Rules for vmap and DTensor. Core dims cannot serve: the geometry says which dims are worked on.

The private operators take it packed, as a row of six numbers per dim.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..._runtime.library import ops
from ..._transforms import dtensor, vmap
from ..._transforms.call import Call
from ..._transforms.dtensor import FreeDims
from ..._transforms.vmap import Batched, BatchedCall, Samples
from .. import borders

# The row that leaves a dim as it is.
_NO_WINDOW = [1, 1, 0, 0, 1, 1]


def _batched_fold(call: BatchedCall) -> Batched:
    """For any operator of `operand`, `init` and `geometry`, with any number of results."""
    operand, init = call.samples_in("operand", "init")
    start = init.stacked() if init.tensor.dim() > 0 else init.tensor
    return call.run(
        operand=operand.stacked(), init=start, geometry=_NO_WINDOW + call["geometry"]
    ), 0


def _within_samples(picks: Tensor, call: BatchedCall) -> Tensor:
    """The batched call counts its indices through all samples. The init value's -1 stays."""
    sample_size = math.prod(call.samples("operand").stacked().shape[1:])
    starts = torch.arange(call.batch_size, device=picks.device) * sample_size
    starts = Samples(starts, 0, call.batch_size).broadcastable(picks.dim() - 1)
    return (picks - starts).clamp_min(-1)


def _batched_picks(call: BatchedCall) -> Batched:
    picks, _ = _batched_fold(call)
    return _within_samples(picks, call), 0


def _batched_select(call: BatchedCall) -> Batched:
    (values, picks), _ = _batched_fold(call)
    return (values, _within_samples(picks, call)), 0


def _batched_exp_sums(call: BatchedCall) -> Batched:
    tensors = [samples.stacked() for samples in call.all_samples()]
    return call.run(**call.with_operands(tensors), geometry=_NO_WINDOW + call["geometry"]), 0


def _batched_jets(call: BatchedCall) -> Batched:
    """The batch joins the jets' outer dim."""
    jets = [samples.stacked().transpose(0, 1) for samples in call.all_samples()]
    result = call.run(**call.with_operands([tensor.flatten(1, 2) for tensor in jets]))
    return result.unflatten(1, jets[0].shape[1:3]), 1


def untouched_dims(
    operands: Sequence[Tensor],
    windows: list[int],
    strides: list[int],
    padding: list[int],
    base_dilation: list[int],
) -> FreeDims:
    """The dims that the windows leave as they are. An empty list stands for the default."""
    dims = {
        dim: dim
        for dim, window in enumerate(windows)
        if all(step == 1 for step in [window, *strides[dim:][:1], *base_dilation[dim:][:1]])
        and all(pad == 0 for pad in padding[2 * dim :][:2])
    }
    return dtensor.shared_dims(operands, dims)


def all_dims(operands: Sequence[Tensor]) -> FreeDims:
    """An init value has the first dims of the result, if it has any."""
    return dtensor.shared_dims(operands, {dim: dim for dim in range(operands[0].dim())})


def _free_dims(call: Call) -> FreeDims:
    names = "window_dimensions", "window_strides", "padding", "base_dilation"
    # A named padding pads no dim whose window is 1.
    lists: list[list[int]] = [call[name] if isinstance(call[name], list) else [] for name in names]
    return untouched_dims(call.operands(), *lists)


def _packed_free_dims(call: Call) -> FreeDims:
    geometry = call["geometry"]
    rows = range(len(geometry) // 6)
    dims = {dim: dim for dim in rows if geometry[6 * dim :][:5] == _NO_WINDOW[:5]}
    return dtensor.shared_dims(call.operands(), dims)


def _jets_free_dims(call: Call) -> FreeDims:
    return dtensor.shared_dims(call.operands(), {1: 1, 3: 3})


def register() -> None:
    dtensor.register(_free_dims, ops.reduce_window, across=dtensor.BY_COMPOSITE)
    dtensor.register_composite(ops._spelled_reduce_window, ops._spelled_rolling, ops._rolling_v2)
    vmap.register(_batched_fold, ops._reduce_window)
    across = dtensor.Across(borders.reduce_window, lambda call: all_dims(call.operands()))
    dtensor.register(_packed_free_dims, ops._reduce_window, across=across)
    for operator, batched, free_dims in [
        # Picks count through the whole operand.
        (ops._window_picks, _batched_picks, dtensor.unsharded),
        (ops._window_select, _batched_select, dtensor.unsharded),
        (ops._window_exp_sums, _batched_exp_sums, _packed_free_dims),
        (ops._window_product, _batched_jets, _jets_free_dims),
        (ops._window_product_gradient, _batched_jets, _jets_free_dims),
    ]:
        vmap.register(batched, operator)
        dtensor.register(free_dims, operator)
