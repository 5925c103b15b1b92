"""reduce_window with an associative callable: O(log w) calls for each dim, by doubling.

The last dim goes first, which keeps row-major order. The callable sees only real elements, so it
needs no identity.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..._transforms.symbolic import holds, is_known
from ..arguments import as_constant
from .general import fold_by_position
from .named import Geometry, fold_by_name
from .steps import Step, along, checked_step, may_need_gradient, select, shield, step_where


class _Runs(NamedTuple):
    """Along one dim, the fold of every run of `length` elements that lie `gap` apart.

    Runs that stick out at an end hold fewer. Each is stored at its last place, even past the end.
    """

    tensors: list[Tensor]
    length: int
    gap: int
    dim: int

    def then(self, later: "_Runs", step: Step) -> "_Runs":
        """The runs that are one of these followed by one of those."""
        dim, shift = self.dim, later.length * self.gap
        both = later.tensors[0].shape[dim] - shift
        joined = checked_step(
            step,
            [x.narrow(dim, 0, both) for x in self.tensors],
            [x.narrow(dim, shift, both) for x in later.tensors],
        )
        tensors = [
            torch.cat(
                [
                    right.narrow(dim, 0, shift),
                    middle,
                    left.narrow(dim, both, self.length * self.gap),
                ],
                dim,
            )
            for left, middle, right in zip(self.tensors, joined, later.tensors, strict=True)
        ]
        return _Runs(tensors, self.length + later.length, self.gap, dim)

    def repeated(self, count: int, step: Step) -> "_Runs":
        if count == 1:
            return self
        half = self.repeated(count // 2, step)
        twice = half.then(half, step)
        return twice.then(self, step) if count % 2 else twice

    def place_of(self, first: Tensor, last: Tensor) -> Tensor:
        """Of a window that is one of these runs, by its first and last elements."""
        return torch.where(first < self.gap, last, first + (self.length - 1) * self.gap)


def fold_by_doubling(
    accumulators: list[Tensor], operands: list[Tensor], step: Step, geometry: Geometry
) -> list[Tensor]:
    # The calls depend on the sizes, which a compiler does not know if they depend on data.
    if not all(holds(size > 0) for size in [*operands[0].shape, *accumulators[0].shape]):
        return fold_by_position(accumulators, operands, step, geometry)
    masks = []
    for dim in reversed(range(operands[0].dim())):
        line = Geometry(
            [geometry.window_dimensions[dim]],
            [geometry.window_strides[dim]],
            geometry.padding[2 * dim : 2 * dim + 2],
            as_constant("reduce_window", "base_dilation", [geometry.base_dilation[dim]]),
            as_constant("reduce_window", "window_dilation", [geometry.window_dilation[dim]]),
        )
        operands, is_real = _fold_dim(operands, dim, accumulators[0].shape[dim], step, line)
        masks.append(is_real)
    return step_where(masks, step, accumulators, operands)


def _fold_dim(
    tensors: list[Tensor], dim: int, count: int, step: Step, line: Geometry
) -> tuple[list[Tensor], Tensor | None]:
    """The folds of `count` windows, and which of them hold an element, or None if all do."""
    (window,), (stride,), (low, high), (spacing,), (dilation,) = line
    like, common = tensors[0], math.gcd(spacing, dilation)
    size, gap, period = like.shape[dim], dilation // common, spacing // common
    # Clear of the ends, a window holds `most` elements, or among holes one fewer.
    most, enough = -(-window // period), 1
    while enough < most and holds(enough * gap < size):
        enough *= 2
    if min(most, enough) > 1 and any(may_need_gradient(x) for x in tensors):
        tensors = _without_strays(tensors, dim, count, line)
    elements = _Runs(tensors, 1, gap, dim)

    reach = (window - 1) * dilation
    if spacing == 1 and enough >= most and is_known(low <= reach) and is_known(high <= reach):
        taken = slice(
            reach - low,
            reach - low + (count - 1) * stride + 1,
            1 if is_known(count == 1) else stride,
        )
        return [
            x[(*[slice(None)] * dim, taken)] for x in elements.repeated(window, step).tensors
        ], None

    numbers = torch.arange(size, device=like.device)
    first, last = (
        fold_by_name(numbers, size - 1, "min", line),
        fold_by_name(numbers, -1, "max", line),
    )
    is_real = along(last >= 0, dim, like)
    last = last.maximum(first)
    if window % period != 0 and 1 < most <= enough:
        shorter = elements.repeated(most - 1, step)
        longer = shorter.then(elements, step)
        is_longer = last - first == (most - 1) * gap
        offset = shorter.tensors[0].shape[dim]
        places = torch.where(is_longer, last + offset, shorter.place_of(first, last))
        tensors = [
            torch.cat(pair, dim) for pair in zip(shorter.tensors, longer.tensors, strict=True)
        ]
    else:
        runs = elements.repeated(min(most, enough), step)
        places, tensors = runs.place_of(first, last), runs.tensors
    return shield([select(x, dim, places) for x in tensors], is_real), is_real


def _without_strays(tensors: list[Tensor], dim: int, count: int, line: Geometry) -> list[Tensor]:
    """Puts a copy of an element that some window holds in place of each that none does.

    The runs through those have the gradient 0, which times a NaN would spoil their neighbours'.
    """
    (window,), (stride,), (low, high), (spacing,), (dilation,) = line
    if dilation == 1 and is_known(stride == 1) and is_known(low >= 0) and is_known(high >= 0):
        return tensors
    size, device = tensors[0].shape[dim], tensors[0].device
    pads = [(window - 1) * dilation - low, (size - 1) * spacing + low - (count - 1) * stride]
    back = Geometry([window], [spacing], pads, [stride], [dilation])
    is_held = fold_by_name(torch.ones(count, dtype=torch.bool, device=device), False, "or", back)
    numbers = torch.arange(size, device=device)
    index = numbers.where(is_held, (numbers * is_held).max())
    return shield([select(x, dim, index) for x in tensors], along(is_held, dim, tensors[0]))
