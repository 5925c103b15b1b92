"""EvoX's `randint`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._ops import random

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def randint(
    theirs: Callable[..., Tensor],
    low: Any,
    high: Any,
    size: Any,
    dtype: Any = None,
    device: torch.device | None = None,
    generator: torch.Generator | None = None,
) -> Tensor:
    """`evox_ops.randint`, or EvoX's for the dtypes and sizes that only it takes."""
    dtypes = [bound.dtype for bound in (low, high) if isinstance(bound, Tensor)]
    is_ours = (
        (dtype is None or dtype in _INTEGERS)
        and all(bound in _INTEGERS for bound in dtypes)
        and isinstance(size, (tuple, list))
        and not any(isinstance(length, Tensor) for length in size)
    )
    return (random.randint if is_ours else theirs)(low, high, size, dtype, device, generator)
