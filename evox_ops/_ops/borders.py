"""Windows along dims that are sharded.

A rank computes its own shard of the result. It fetches the elements that those windows reach, and
calls the operator on them with the pads that are left. Of an operator this needs only its geometry.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from .._transforms.call import Call
from .._transforms.cuts import Run
from .indices import into_whole

if TYPE_CHECKING:
    from .._transforms.shards import Plan


class Windows(NamedTuple):
    """The geometry of one dim, in the order of the private operators' rows."""

    window: int
    stride: int
    low: int
    high: int
    base_dilation: int = 1
    window_dilation: int = 1

    def _span(self, count: int) -> int:
        return (count - 1) * self.stride + (self.window - 1) * self.window_dilation + 1

    def _dilated(self, count: int) -> int:
        return max((count - 1) * self.base_dilation + 1, 0)

    def count(self, size: int) -> int:
        room = self._dilated(size) + self.low + self.high
        return max((room - self._span(1)) // self.stride + 1, 0)

    def reach(self, outputs: Run, size: int) -> Run:
        """The elements that these windows span."""
        if outputs.length == 0:
            return Run(0, 0)
        first = outputs.start * self.stride - self.low
        start, stop = (
            -(-place // self.base_dilation) for place in (first, first + self._span(outputs.length))
        )
        return Run(start, stop - start).overlap(Run(0, size))

    def within(self, outputs: Run, reach: Run) -> "Windows":
        """The geometry that gives just those windows, from just their reach."""
        if reach.length == 0:
            return self._replace(low=0, high=self._span(outputs.length) if outputs.length else 0)
        low = reach.start * self.base_dilation - (outputs.start * self.stride - self.low)
        high = self._span(outputs.length) - low - self._dilated(reach.length)
        return self._replace(low=low, high=high)


class Block:
    """This rank's windows.

    Attributes:
        counts: How many windows each dim has in all.
        outputs: Which of them are this rank's.
        reaches: The elements that those span.
        geometry: What gives them from those elements.
    """

    def __init__(self, plan: "Plan", shape: Sequence[int], geometry: Mapping[int, Windows]) -> None:
        self._plan, self._shape, self._whole = plan, shape, geometry
        self.counts = {dim: windows.count(shape[dim]) for dim, windows in geometry.items()}
        self.outputs = {dim: Run(0, count) for dim, count in self.counts.items()}
        self.reaches = {dim: Run(0, shape[dim]) for dim in geometry}
        self.geometry = dict(geometry)
        for dim, windows in geometry.items():
            if dim in plan.cuts:
                cut = plan.cut(dim)
                self.outputs[dim] = cut.run_at(cut.place(), self.counts[dim])
                self.reaches[dim] = windows.reach(self.outputs[dim], shape[dim])
                self.geometry[dim] = windows.within(self.outputs[dim], self.reaches[dim])

    def packed(self, numbers: int) -> list[int]:
        """The geometry, with this many numbers for each dim."""
        return [number for windows in self.geometry.values() for number in windows[:numbers]]

    def all_reaches(self, dim: int) -> dict[tuple[int, ...], Run]:
        runs, size = self._plan.cut(dim).runs(self.counts[dim]), self._shape[dim]
        return {place: self._whole[dim].reach(run, size) for place, run in runs.items()}

    def fetch(self, shard: Tensor) -> Tensor:
        """One dim after the other, which brings the corners too."""
        for dim in self.geometry:
            if dim in self._plan.cuts:
                cut = self._plan.cut(dim)
                held = cut.runs(self._shape[dim])
                shard = cut.fetched(shard, dim, held, self.all_reaches(dim))
        return shard


def _unpacked(call: Call, dims: Sequence[int], numbers: int) -> dict[int, Windows]:
    rank, geometry = call.operands()[0].dim(), call["geometry"]
    return {dim % rank: Windows(*geometry[numbers * i :][:numbers]) for i, dim in enumerate(dims)}


def rolling(call: Call, plan: "Plan") -> Tensor:
    shape = call["input"].shape
    block = Block(plan, shape, _unpacked(call, call["dims"], 4))
    result = call.run(input=block.fetch(*plan.shards()), geometry=block.packed(4))
    if call["function"].lower().startswith("arg"):
        dims = sorted(block.reaches)
        result = into_whole(result, [block.reaches[d] for d in dims], [shape[d] for d in dims])
    return plan.result(result, block.counts)


def rolling_pair(call: Call, plan: "Plan") -> Tensor:
    dim, shape = call["dim"], torch.broadcast_shapes(call["x"].shape, call["y"].shape)
    block = Block(plan, shape, _unpacked(call, [dim], 4))
    x, y = (
        block.fetch(shard) if whole.shape[dim] == shape[dim] else shard
        for whole, shard in zip(call.operands(), plan.shards(), strict=True)
    )
    return plan.result(call.run(x=x, y=y, geometry=block.packed(4)), block.counts)


def reduce_window(call: Call, plan: "Plan") -> Tensor:
    shape = call["operand"].shape
    block = Block(plan, shape, _unpacked(call, range(len(shape)), 6))
    operand, init = plan.shards()
    result = call.run(operand=block.fetch(operand), init=init, geometry=block.packed(6))
    return plan.result(result, block.counts)
