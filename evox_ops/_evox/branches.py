"""Shortcuts that depend on a tensor's value, taken only where looking at it is free."""

import torch
from torch import Tensor

from .._runtime.private import may_be_transformed


def is_at_hand(value: Tensor) -> bool:
    """False in a graph, under vmap and on a device."""
    if torch.compiler.is_compiling() or may_be_transformed():
        return False
    return value.is_cpu


def may_hold(condition: Tensor) -> bool:
    """True also if it is not at hand, so the caller must still pick between both outcomes."""
    return not is_at_hand(condition) or bool(condition)
