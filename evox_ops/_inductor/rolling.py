"""`_rolling` over short windows, from shifted slices. They add up in float64, as reductions do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .._transforms.symbolic import is_known
from .reductions import NARROW_FLOATS, Formula

# The kernel's time does not grow with the window.
_LONGEST_WINDOW = 8


@dataclass(frozen=True)
class Rolling:
    """The arguments of `_rolling`, but for its input."""

    function: str
    dims: Sequence[int]
    geometry: Sequence[int]
    min_count: int
    correction: float
    q: float | None = None

    def formula_for(self, x: Tensor) -> Formula | None:
        """Only for windows that must be whole, so that a NaN or a pad makes their result NaN."""
        is_constant = all(isinstance(number, int) for number in (*self.geometry, self.min_count))
        if not is_constant or len(self.dims) != 1 or x.dtype not in NARROW_FLOATS:
            return None
        window, stride, low, high = self.geometry
        is_simple = stride == 1 and min(low, high) >= 0 and self.min_count == window
        is_short = window <= _LONGEST_WINDOW and is_known(x.shape[self.dims[0]] >= window)
        has_formula = self.function == "mean" or (
            self.function in ("var", "std") and window > max(self.correction, 1)
        )
        return self._statistic if is_simple and is_short and has_formula else None

    def _statistic(self, x: Tensor) -> Tensor:
        (dim,), (window, _, low, high) = self.dims, self.geometry
        count = x.shape[dim] - window + 1
        first, *others = (x.narrow(dim, start, count).double() for start in range(window))
        if self.function == "mean":
            result = sum(others, first) * (1 / window)
        else:
            # About an element, the subtraction cancels at most a few of the 29 spare bits.
            gaps = [other - first for other in others]
            total, squares = sum(gaps[1:], gaps[0]), sum(gap * gap for gap in gaps)
            result = (squares * window - total * total) * (1 / window / (window - self.correction))
            result = result.sqrt() if self.function == "std" else result
        # Unlike a pad, this puts no test of the index in the loop.
        before, after = (
            x.new_full((*x.shape[:dim], pad, *x.shape[dim + 1 :]), math.nan) for pad in (low, high)
        )
        return torch.cat([before, result.to(x.dtype), after], dim)
