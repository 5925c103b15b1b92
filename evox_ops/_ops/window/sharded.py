"""reduce_window with a callable, on DTensors.

The callable still gets DTensors, since it may combine them with others or communicate. For the same
reason every rank calls it equally often, even if its own shard is empty.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from ..borders import Block, Windows
from .named import Geometry
from .rules import all_dims, untouched_dims
from .steps import Step, as_accumulator


def _by_dim(geometry: Geometry) -> dict[int, Windows]:
    windows, strides, pads, spacings, dilations = geometry
    rows = zip(windows, strides, pads[::2], pads[1::2], spacings, dilations, strict=True)
    return {dim: Windows(*row) for dim, row in enumerate(rows)}


def _as_geometry(block: Block) -> Geometry:
    numbers = block.packed(6)
    pads = [pad for windows in block.geometry.values() for pad in (windows.low, windows.high)]
    return Geometry(numbers[::6], numbers[1::6], pads, numbers[4::6], numbers[5::6])


def fold_shards(
    operands: list[Tensor],
    inits: list[Any],
    step: Step,
    geometry: Geometry,
    fold: Callable[..., list[Tensor]],
    is_by_position: bool,
) -> list[Tensor]:
    """Calls `fold(operands, inits, step, geometry, shape)` for this rank's windows."""
    from ..._transforms.shards import Plan

    tensors = operands + [init for init in inits if isinstance(init, Tensor)]
    by_dim, free_dims = _by_dim(geometry), untouched_dims(tensors, *geometry[:4])
    plan = Plan("reduce_window", tensors, all_dims(tensors))
    block = Block(plan, operands[0].shape, by_dim)
    crossed = [dim for dim in by_dim if dim in plan.cuts and dim not in free_dims[0]]
    # Doubling takes fewer calls on a block that is shorter than a window.
    if not is_by_position and any(
        reach.length < by_dim[dim].window * by_dim[dim].window_dilation
        for dim in crossed
        for reach in block.all_reaches(dim).values()
    ):
        plan, crossed = Plan("reduce_window", tensors, free_dims), []
        block = Block(plan, operands[0].shape, by_dim)
    if crossed:
        plan.check_parts()

    def as_whole(local: Tensor) -> Tensor:
        # Doubling joins runs whose number only this rank knows. It assumes as many elsewhere.
        alike = {dim: local.shape[dim] * len(plan.cut(dim).places()) for dim in crossed}
        return plan.result(local, block.counts if is_by_position else alike)

    def local_step(accumulators: list[Tensor], elements: list[Tensor]) -> list[Tensor]:
        wholes = [as_whole(accumulator) for accumulator in accumulators]
        pairs = zip(step(wholes, [as_whole(element) for element in elements]), wholes, strict=True)
        return [plan.result_shard(as_accumulator(new, old)) for new, old in pairs]

    shards = plan.shards()
    blocks = [block.fetch(shards.pop(0)) for _ in operands]
    local_inits = [shards.pop(0) if isinstance(init, Tensor) else init for init in inits]
    shape = [run.length for run in block.outputs.values()]
    results = fold(blocks, local_inits, local_step, _as_geometry(block), shape)
    return [plan.result(result, block.counts) for result in results]
