"""Questions about sizes and other ints that may be symbolic.

A plain `if` makes the compiler specialise on the answer, and fails on a size that depends on data.
Torch's `symbolic_shapes` is slow to import, but is loaded wherever a symbol exists.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._runtime.private import check_when_run

# TorchScript is deprecated.
_is_tracing: Callable[[], bool] = getattr(torch.jit, "is_tracing", lambda: False)


def is_known(condition: bool) -> bool:
    """Whether it is true for all values of its symbols. This adds no guard."""
    # Dynamo passes a symbolic bool off as a plain one.
    if type(condition) is bool and not is_dynamo_compiling():
        return condition
    return torch.fx.experimental.symbolic_shapes.statically_known_true(condition)


def holds(condition: bool) -> bool:
    """Whether it is true in this call, with a guard. False if that depends on data."""
    if type(condition) is bool and not is_dynamo_compiling():
        return condition
    return torch.fx.experimental.symbolic_shapes.guard_or_false(condition)


def has_value(number: int) -> bool:
    """Whether the compiler can specialise on this int or bool, which it cannot on data."""
    # A known range could settle any other question.
    is_odd = number if isinstance(number, bool) else number % 2 == 1
    return holds(is_odd) == torch.fx.experimental.symbolic_shapes.guard_or_true(is_odd)


def is_jit_tracing() -> bool:
    """Whether torch.jit.trace is recording, under which sizes are 0-d tensors."""
    return not is_dynamo_compiling() and _is_tracing()


def has_shape(tensor: Tensor, shape: Sequence[int]) -> bool:
    """A size that depends on data passes, and is checked when the graph runs."""
    if tensor.dim() != len(shape):
        return False
    if is_jit_tracing():
        return tuple(tensor.shape) == tuple(shape)
    for size, expected in zip(tensor.shape, shape, strict=True):
        if holds(size != expected):
            return False
        if not is_known(size == expected):
            check_when_run(size == expected)
    return True
