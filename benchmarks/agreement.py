"""Checks that a peer computes what we compute, since a race means nothing otherwise."""

from typing import Any

import torch
from torch import Tensor

# Loose on purpose: some peers keep a running sum, or accumulate in 16 bits.
_TOLERANCE = 1e-3
_TOLERANCE_16_BIT = 5e-2


def agree(ours: Any, theirs: Any, exact: bool) -> bool:
    """Compares two results: each a tensor, another library's array, or a tuple of them."""
    if isinstance(ours, tuple):
        return all(agree(a, b, exact) for a, b in zip(ours, theirs, strict=True))
    expected = theirs if isinstance(theirs, Tensor) else torch.tensor(theirs.__array__())
    if ours.shape != expected.shape:
        return False
    expected = expected.to(ours.device, torch.promote_types(ours.dtype, expected.dtype))
    allowed = 0.0
    if not exact and ours.is_floating_point():
        tolerance = _TOLERANCE_16_BIT if ours.element_size() == 2 else _TOLERANCE
        # Relative to the largest value, because a sum near zero has no correct digits.
        allowed = tolerance * float(expected.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(ours.to(expected.dtype), expected, rtol=0, atol=allowed, equal_nan=True)
