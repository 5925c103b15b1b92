"""Random input tensors of a chosen shape, dtype, memory layout and order."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

Layout = Literal["contiguous", "transposed", "sliced", "channels-last"]
Order = Literal["random", "sorted", "reversed", "constant", "tied"]

_INTEGER_VALUES = 100  # Fits every integer dtype.


@dataclass(frozen=True)
class Sampler:
    shape: tuple[int, ...]
    dtype: torch.dtype = torch.float32
    layout: Layout = "contiguous"
    order: Order = "random"

    @property
    def shape_name(self) -> str:
        return "x".join(map(str, self.shape))

    def values(self, nan_share: float = 0.0) -> Tensor:
        """Standard normal floats, or small integers."""
        if not self.dtype.is_floating_point:
            return self.labels(_INTEGER_VALUES, self.dtype)
        data = self._in_order(torch.randn(self.shape, dtype=self.dtype))
        if nan_share:
            data.masked_fill_(torch.rand(self.shape) < nan_share, torch.nan)
        return self._in_layout(data)

    def labels(self, count: int, dtype: torch.dtype) -> Tensor:
        """Integers in [0, count)."""
        return self._in_layout(self._in_order(torch.randint(count, self.shape, dtype=dtype)))

    def column_bounds(self) -> tuple[Tensor, Tensor]:
        """A lower and an upper bound per column, which cut off some of `values()`."""
        first, second = (Sampler(self.shape[-1:], self.dtype).values() for _ in range(2))
        return torch.minimum(first, second), torch.maximum(first, second)

    def _in_order(self, data: Tensor) -> Tensor:
        if self.order == "random":
            return data
        if self.order == "constant":
            return data.fill_(1)
        if self.order == "tied":
            return data.round()
        # Sorting the flat data orders it along every dim at once.
        return data.flatten().sort(descending=self.order == "reversed").values.view(self.shape)

    def _in_layout(self, data: Tensor) -> Tensor:
        if self.layout == "transposed":
            return data.mT.contiguous().mT
        if self.layout == "sliced":
            return data.repeat_interleave(2, dim=-1)[..., ::2]
        if self.layout == "channels-last":
            return data.contiguous(memory_format=torch.channels_last)
        return data
