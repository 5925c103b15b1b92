"""The state that each arithmetic reduction keeps of a shard, and how the ranks' states merge.

A state is made of sums and means, which are smooth where a norm is not, so that derivatives of
every order hold also on a shard of zeros. It is in float64, which has digits and range to spare
for narrower floats. Integers and float64 itself are first shifted or scaled.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, cast

import torch
from torch import Tensor

from ..._runtime.library import ops
from ..._transforms.cuts import Cut


def fold(x: Tensor, function: str, dims: list[int], skip_nan: bool = False) -> Tensor:
    return cast(Tensor, ops._reduce.default(x, function, dims, 0, skip_nan))


class _WithValue(torch.autograd.Function):
    apply: ClassVar[Callable[[Tensor, Tensor], Tensor]]

    @staticmethod
    def forward(ctx: Any, rough: Tensor, value: Tensor) -> Tensor:
        return value.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad, None


def with_value(rough: Tensor, value: Tensor) -> Tensor:
    """`value`, with the derivatives of `rough`."""
    return _WithValue.apply(rough, value.detach()) if rough.requires_grad else value


class _Root(torch.autograd.Function):
    """A square root whose gradient is 0 at 0, and 0 for a NaN that the loss does not use."""

    apply: ClassVar[Callable[[Tensor], Tensor]]

    @staticmethod
    def forward(ctx: Any, square: Tensor) -> Tensor:
        root = square.sqrt()
        ctx.save_for_backward(root)
        return root

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (root,) = ctx.saved_tensors
        is_flat = (root == 0) | ((grad == 0) & root.isnan())
        return cast(Tensor, grad.masked_fill(is_flat, 0) / (2 * root.masked_fill(is_flat, 1)))


class Slices(NamedTuple):
    """This rank's part of the slices that are reduced. All results keep the dims."""

    shard: Tensor
    dims: list[int]
    cut: Cut
    correction: float
    skip_nan: bool

    def own(self, function: str) -> Tensor:
        return fold(self.shard, function, self.dims, self.skip_nan)

    def own_wide(self, function: str) -> Tensor:
        wide = ops._reduce_wide.default(self.shard, function, self.dims, 0, self.skip_nan)
        return cast(Tensor, wide)

    def own_unrounded(self, function: str) -> Tensor:
        """Widened if its dtype would be narrower than the one that the kernel computes in."""
        dtype = self.shard.dtype
        is_real = function in ("average", "log_sum_exp")
        is_narrow = dtype.itemsize == 2 if dtype.is_floating_point else is_real
        return self.own_wide(function) if is_narrow else self.own(function)

    def own_square(self, square: str, root: str) -> Tensor:
        """In float64. The CPU can see whether the quicker root in float32 will do."""
        x = self.shard
        if x.dtype == torch.float32 and x.is_cpu and type(x) is Tensor:
            roots = self.own(root).double()
            is_smooth = not x.requires_grad or bool((roots > 2.0**-126).all())
            if is_smooth and not roots.isinf().any():
                return roots.square()
        return self.own_wide(square)

    def merged(self, own: Tensor, function: str) -> Tensor:
        return fold(self.cut.stacked(own)[0], function, [0])[0]

    def extreme(self, function: str) -> Tensor:
        return self.merged(self.own(function).detach(), function)

    def bounds(self) -> tuple[Tensor, Tensor]:
        lows, highs = self.cut.stacked(self.own("min").detach(), self.own("max").detach())
        return fold(lows, "min", [0])[0], fold(highs, "max", [0])[0]

    def counted(self, *states: Tensor) -> tuple[Tensor, ...]:
        """Every rank's count, and then its states, which are 0 if the count is. All in float64."""
        length = math.prod(self.shard.shape[dim] for dim in self.dims)
        count = self.own("count") if self.skip_nan else torch.zeros_like(states[0]).long() + length
        own = torch.stack(states).double().masked_fill(count == 0, 0)
        stacks, counts = self.cut.stacked(own, count)
        return counts.double(), *stacks.unbind(1)

    def normalised(self, function: str) -> tuple["Slices", Tensor]:
        """Slices whose squares keep their range and digits in float64, and the unit of those."""
        x, is_shifted = self.shard, function in ("var", "std")
        unit = x.new_ones((), dtype=torch.float64)
        is_integer = not x.is_floating_point() and x.dtype != torch.bool
        if x.dtype != torch.float64 and not (is_integer and is_shifted):
            return self, unit
        low, high = self.bounds()
        # The point of the range that is nearest 0, so that nothing grows.
        level = low.clamp_min(0).minimum(high) if is_shifted else torch.zeros_like(low)
        if is_integer:
            return self._replace(shard=x - level), unit
        level = level.nan_to_num(0, 0, 0)
        peak = (high - level).maximum(level - low)
        # A result that is no root needs little room, and its gradient could not afford more.
        huge, tiny = (2.0**600, 2.0**-600) if function in ("l2", "std") else (2.0**64, 1.0)
        unit = torch.ones_like(peak).masked_fill(peak > 2.0**400, huge)
        unit = unit.masked_fill((peak > 0) & (peak < 2.0**-400), tiny)
        return self._replace(shard=torch.addcmul(-level / unit, x, 1 / unit)), unit


def _count(slices: Slices, function: str) -> Tensor:
    return slices.merged(slices.own(function), "sum")


def _sum(slices: Slices, function: str) -> Tensor:
    return slices.merged(slices.own_unrounded(function), "sum")


def _again(slices: Slices, function: str) -> Tensor:
    """For a function that merges its own results."""
    return slices.merged(slices.own_unrounded(function), function)


def _mean_of(counts: Tensor, means: Tensor) -> Tensor:
    """It never leaves their range, and is NaN if all counts are 0."""
    rough = (means * (counts / counts.sum(0).clamp_min(1))).sum(0)
    numbers = means.detach().masked_fill(counts == 0, math.nan)
    low, high = (fold(numbers, function, [0], skip_nan=True)[0] for function in ("min", "max"))
    return with_value(rough, rough.clamp(low, high).masked_fill(low > high, math.nan))


def _average(slices: Slices, function: str) -> Tensor:
    return _mean_of(*slices.counted(slices.own_unrounded(function)))


def _spread(slices: Slices, function: str) -> Tensor:
    """Chan, Golub and LeVeque's (1979) merge."""
    slices, unit = slices.normalised(function)
    mean = slices._replace(shard=slices.shard.detach()).own_wide("average")
    if slices.shard.requires_grad:
        mean = with_value(slices.own_unrounded("average").double(), mean)
    counts, means, variances = slices.counted(mean, slices.own_square("var", "std"))
    gaps = (means - _mean_of(counts, means)).masked_fill(counts == 0, 0) * counts.sqrt()
    squares = (counts * variances).sum(0) + fold(gaps, "sum_square", [0])[0]
    count = counts.sum(0)
    is_void = (count <= slices.correction) | (count == 0)
    variance = squares / (count - slices.correction).masked_fill(is_void, 1)
    spread = variance * unit if function == "var" else _Root.apply(variance)
    return (spread * unit).masked_fill(is_void, math.nan)


def _l2(slices: Slices, function: str) -> Tensor:
    slices, unit = slices.normalised(function)
    return _Root.apply(slices.merged(slices.own_square("sum_square", function), "sum")) * unit


def _log_sum(slices: Slices, function: str) -> Tensor:
    slices, unit = slices.normalised(function)
    return slices.merged(slices.own_wide("sum"), function) + unit.log()


def _log_sum_exp(slices: Slices, function: str) -> Tensor:
    x = slices.shard
    if not x.requires_grad:
        return _again(slices, function)
    # The ranks' weights come from their results, whose rounding would grow with the top.
    top = slices.extreme("max")
    top = top.masked_fill(top == -math.inf, 0)
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    gaps = with_value(x, (x - top).masked_fill(x == top, 0))
    return _again(slices._replace(shard=gaps), function) + top


ARITHMETIC: dict[str, Callable[[Slices, str], Tensor]] = {
    **dict.fromkeys(["sum", "l1", "sum_square"], _sum),
    "count": _count,
    **dict.fromkeys(["var", "std"], _spread),
    "multiply": _again,
    "average": _average,
    "l2": _l2,
    "log_sum": _log_sum,
    "log_sum_exp": _log_sum_exp,
}
