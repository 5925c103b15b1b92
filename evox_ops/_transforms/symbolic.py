"""Questions about sizes and other ints that may be symbolic.

A plain `if` makes the compiler specialise on the answer, and fails on a size that depends on data.
Torch's `symbolic_shapes` is slow to import, but is loaded wherever a symbol exists.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling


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


def is_constant(number: int) -> bool:
    """For Dynamo, which passes a symbolic int off as a plain one."""
    return torch.fx.experimental.symbolic_shapes.has_static_value(number)


def has_value(number: int) -> bool:
    """Whether the compiler can specialise on this int or bool, which it cannot on data."""
    # A known range could settle any other question.
    is_odd = number if isinstance(number, bool) else number % 2 == 1
    return holds(is_odd) == torch.fx.experimental.symbolic_shapes.guard_or_true(is_odd)


def has_shape(tensor: Tensor, shape: Sequence[int]) -> bool:
    """A size that depends on data passes, and is checked when the graph runs."""
    if tensor.dim() != len(shape):
        return False
    for size, expected in zip(tensor.shape, shape, strict=True):
        if holds(size != expected):
            return False
        if not is_known(size == expected):
            torch._check(size == expected)
    return True
