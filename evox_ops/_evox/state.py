"""Writes an algorithm's state."""

from typing import Any

from torch import Tensor
from torch.compiler import is_compiling

from .._runtime.private import plain_buffers_of


def store(algorithm: Any, **state: Tensor) -> None:
    """Assigns each. A module checks an assignment for longer than a small operator runs."""
    buffers = {} if is_compiling() else plain_buffers_of(algorithm)
    for name, value in state.items():
        if name in buffers:
            buffers[name] = value
        else:
            setattr(algorithm, name, value)
