"""`_reduce` from ATen's operators, wherever they can keep its promises.

Floats of up to 32 bits add up in float64. No sum of theirs, or of their squares, leaves its range,
and a mean rounds back to within its numbers. Float64 has nothing wider, so most of it stays with
the kernel.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from .._transforms.symbolic import holds, is_known

Formula = Callable[[Tensor], Tensor]

# Inductor adds in one chain. Up to this length, that loses no more than the kernel's own chains.
_SHORT_SLICE = 256
NARROW_FLOATS = (torch.float16, torch.bfloat16, torch.float32)
_INTEGERS = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_INT32_MAX = 2**31 - 1


@dataclass(frozen=True)
class Reduction:
    """The arguments of `_reduce`, but for its input."""

    function: str
    dims: list[int]
    correction: float = 1
    skip_nan: bool = False

    @property
    def gives_index(self) -> bool:
        return "arg" in self.function

    def formula_for(self, x: Tensor) -> Formula | None:
        """It suits tensors like `x`, and its result has yet to be rounded to the right dtype."""
        if not self.dims or not is_known(x.numel() > 0):
            return None
        formulas: dict[str, Formula] = {}
        if x.dtype in _INTEGERS:
            formulas["sum"] = self._sum
        # Inductor's extremes of narrower integers can be wrong on the CPU.
        if x.is_floating_point() or x.dtype in (torch.int32, torch.int64):
            formulas |= {"max": self._max, "min": self._min}
        if x.dtype in NARROW_FLOATS or (x.dtype == torch.float64 and self._is_short(x)):
            formulas |= {
                "sum": partial(self._total, torch.positive),
                "l1": partial(self._total, torch.abs),
                "sum_square": partial(self._total, torch.square),
                "log_sum_exp": self._log_sum_exp,
            }
        if x.dtype in NARROW_FLOATS:
            formulas |= {
                "average": self._mean,
                "l2": self._norm,
                "log_sum": lambda x: self._sum(self._wide(x)).log(),
                "var": self._variance,
                "std": lambda x: self._variance(x).sqrt(),
            }
            if self.gives_index and holds(self._length(x) <= _INT32_MAX):
                return self._index
        return formulas.get(self.function)

    def _length(self, x: Tensor) -> int:
        return math.prod(x.shape[dim] for dim in self.dims)

    def _is_short(self, x: Tensor) -> bool:
        return is_known(self._length(x) <= _SHORT_SLICE)

    def _skipping(self, x: Tensor, stand_in: float) -> Tensor:
        # Inductor vectorises `!=` on the CPU, but not isnan.
        return torch.where(x != x, stand_in, x) if self.skip_nan and x.is_floating_point() else x

    def _wide(self, x: Tensor) -> Tensor:
        return self._skipping(x, 0).double()

    def _sum(self, x: Tensor) -> Tensor:
        return x.sum(self.dims, keepdim=True)

    def _max(self, x: Tensor) -> Tensor:
        return self._skipping(x, -math.inf).amax(self.dims, keepdim=True)

    def _min(self, x: Tensor) -> Tensor:
        return self._skipping(x, math.inf).amin(self.dims, keepdim=True)

    def _total(self, term: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        terms = term(self._skipping(x, 0).to(torch.promote_types(x.dtype, torch.float32)))
        return self._sum(terms if self._is_short(x) else terms.double())

    def _norm(self, x: Tensor) -> Tensor:
        # Spelled as in the derivative, so that the two share one sum.
        wide = self._wide(x)
        return self._sum(wide * wide).sqrt()

    def _count(self, x: Tensor) -> Tensor:
        if self.skip_nan:
            return self._sum(torch.where(x != x, 0.0, 1.0).double())
        return x.new_full((), self._length(x), dtype=torch.float64)

    def _mean(self, x: Tensor) -> Tensor:
        return self._sum(self._wide(x)) / self._count(x)

    def _variance(self, x: Tensor) -> Tensor:
        squares = (x.double() - self._mean(x)).square()
        if self.skip_nan:
            squares = torch.where(x != x, 0, squares)
        count = self._count(x)
        freedom = count - self.correction
        return self._sum(squares) / torch.where((freedom > 0) & (count > 0), freedom, math.nan)

    def _log_sum_exp(self, x: Tensor) -> Tensor:
        x = x.to(torch.promote_types(x.dtype, torch.float32))
        top = self._max(x)
        shift = torch.where(top.abs() == math.inf, 0, top)
        powers = (self._skipping(x, -math.inf) - shift).exp()
        return self._sum(powers if self._is_short(x) else powers.double()).log() + shift

    def _index(self, x: Tensor) -> Tensor:
        """The least of keys that hold an element's rank above its place, so the first wins a tie.

        Comparing with the extreme would compute the input twice, perhaps to other bits.
        """
        x = -x.float() if self.function.endswith("max") else x.float()
        bits = x.view(torch.int32)
        # Sign and magnitude become two's complement, in which both zeros are 0.
        ranks = torch.where(bits < 0, -(bits & _INT32_MAX), bits)
        is_nan_last = self.skip_nan or self.function.startswith("nan")
        ranks = torch.where(x != x, _INT32_MAX if is_nan_last else -_INT32_MAX, ranks)
        sizes = [size if dim in self.dims else 1 for dim, size in enumerate(x.shape)]
        places = torch.arange(self._length(x), device=x.device).view(sizes)
        least = ((ranks.long() << 32) + places).amin(self.dims, keepdim=True)
        index = least & _INT32_MAX
        return torch.where(least >> 32 == _INT32_MAX, -1, index) if self.skip_nan else index
