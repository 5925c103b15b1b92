"""Windows along dims that are sharded.

A rank computes its own shard of the result. It fetches the elements that those windows reach, and
calls the operator on them with the pads that are left. Of an operator this needs only its geometry.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from .._transforms.call import Call
from .._transforms.cuts import Run, Runs, needs_others
from .indices import into_whole

if TYPE_CHECKING:
    from .._transforms.shards import Plan

# Up to this share of a rank's windows, computing some twice is cheaper than copying its shard.
_MOST_AT_EDGES = 1 / 8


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

    def edges(self, outputs: Run, held: Run, size: int) -> list[Run]:
        """Those of these windows that reach before the held elements, and those that reach past."""
        stop = held.start + held.length
        last = ((held.start - 1) * self.base_dilation + self.low) // self.stride
        first = (stop * self.base_dilation + self.low - self._span(1)) // self.stride + 1
        runs = [Run(0, last + 1)] if held.start > 0 else []
        runs += [Run(first, self.count(size) - first)] if stop < size else []
        return [edge for edge in map(outputs.overlap, runs) if edge.length > 0]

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
                outputs = cut.run_at(cut.place(), self.counts[dim])
                self._narrow(dim, outputs, windows.reach(outputs, shape[dim]))

    def _narrow(self, dim: int, outputs: Run, reach: Run) -> None:
        self.outputs = self.outputs | {dim: outputs}
        self.reaches = self.reaches | {dim: reach}
        self.geometry = self.geometry | {dim: self._whole[dim].within(outputs, reach)}

    def packed(self, numbers: int) -> list[int]:
        """The geometry, with this many numbers for each dim."""
        return [number for windows in self.geometry.values() for number in windows[:numbers]]

    def all_reaches(self, dim: int) -> Runs:
        runs, size = self._plan.cut(dim).runs(self.counts[dim]), self._shape[dim]
        return {place: self._whole[dim].reach(run, size) for place, run in runs.items()}

    def fetch(self, shard: Tensor, but: int | None = None) -> Tensor:
        """One dim after the other, which brings the corners too."""
        for dim in self.geometry:
            if dim in self._plan.cuts and dim != but:
                shard = self._plan.cut(dim).fetched(shard, dim, *self._held_and_wanted(dim))
        return shard

    def result(self, compute: Callable[..., Tensor], **shards: Tensor) -> Tensor:
        """Of all ranks. `compute(block, **elements)` gives a block's windows from its reaches."""
        plan = self._plan
        cut_dims = [dim for dim in self.geometry if dim in plan.cuts]
        last = next(
            (d for d in reversed(cut_dims) if needs_others(*self._held_and_wanted(d))), None
        )
        is_plain = not plan.is_trained() and all(type(x) is Tensor for x in shards.values())
        but = last if is_plain else None
        elements = {name: self.fetch(shard, but) for name, shard in shards.items()}
        local = compute(self, **elements) if but is None else self._patched(compute, elements, but)
        return plan.result(local, self.counts)

    def _held_and_wanted(self, dim: int) -> tuple[Runs, Runs]:
        return self._plan.cut(dim).runs(self._shape[dim]), self.all_reaches(dim)

    def _patched(
        self, compute: Callable[..., Tensor], shards: dict[str, Tensor], dim: int
    ) -> Tensor:
        """All windows from the shards as they lie, and then those at the edges again."""
        cut, windows, size = self._plan.cut(dim), self._whole[dim], self._shape[dim]
        held, wanted = self._held_and_wanted(dim)
        takers = {name: cut.fetched_lazily(x, dim, held, wanted) for name, x in shards.items()}

        def part(outputs: Run, reach: Run) -> Tensor:
            block = copy.copy(self)
            block._narrow(dim, outputs, reach)
            return compute(block, **{name: take(reach) for name, take in takers.items()})

        own, outputs, reach = held[cut.place()], self.outputs[dim], self.reaches[dim]
        edges = windows.edges(outputs, own, size)
        if sum(edge.length for edge in edges) > _MOST_AT_EDGES * outputs.length:
            return part(outputs, reach)
        local = part(outputs, reach.overlap(own))
        for edge in edges:
            target = local.narrow(dim, edge.start - outputs.start, edge.length)
            target.copy_(part(edge, windows.reach(edge, size)))
        return local


def _unpacked(call: Call, dims: Sequence[int], numbers: int) -> dict[int, Windows]:
    rank, geometry = call.operands()[0].dim(), call["geometry"]
    return {dim % rank: Windows(*geometry[numbers * i :][:numbers]) for i, dim in enumerate(dims)}


def rolling(call: Call, plan: "Plan") -> Tensor:
    shape = call["input"].shape

    def compute(block: Block, input: Tensor) -> Tensor:
        result: Tensor = call.run(input=input, geometry=block.packed(4))
        if not call["function"].lower().startswith("arg"):
            return result
        dims = sorted(block.reaches)
        return into_whole(result, [block.reaches[d] for d in dims], [shape[d] for d in dims])

    block = Block(plan, shape, _unpacked(call, call["dims"], 4))
    return block.result(compute, input=plan.shards()[0])


def rolling_pair(call: Call, plan: "Plan") -> Tensor:
    dim, shape = call["dim"], torch.broadcast_shapes(call["x"].shape, call["y"].shape)
    shards = call.with_operands(plan.shards())
    return Block(plan, shape, _unpacked(call, [dim], 4)).result(
        lambda block, **elements: call.run(**(shards | elements), geometry=block.packed(4)),
        **{name: x for name, x in shards.items() if call[name].shape[dim] == shape[dim]},
    )


def reduce_window(call: Call, plan: "Plan") -> Tensor:
    shape, (shard, init) = call["operand"].shape, plan.shards()
    return Block(plan, shape, _unpacked(call, range(len(shape)), 6)).result(
        lambda block, operand: call.run(operand=operand, init=init, geometry=block.packed(6)),
        operand=shard,
    )
