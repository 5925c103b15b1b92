"""When a replacement may take a shortcut."""

import math
from types import FunctionType

import torch
from torch import Tensor

from .._runtime.private import has_forward_level, may_be_transformed

# Where the code of a library's function seems to come from, once it calls ours.
REDIRECTED_FILE = "<patch_evox>"


def is_replaced(function: object, name: str) -> bool:
    """Whether an algorithm's operator is the library's own of this name, and not the user's."""
    code = function.__code__ if isinstance(function, FunctionType) else None
    return code is not None and code.co_filename == REDIRECTED_FILE and code.co_name == name


def is_at_hand(value: Tensor) -> bool:
    """Whether looking at it is free. False in a graph, under vmap and on a device."""
    if torch.compiler.is_compiling() or may_be_transformed():
        return False
    return value.is_cpu


def is_known_finite(values: Tensor) -> bool:
    """False also if they are not at hand, or if their sum overflows."""
    return is_at_hand(values) and math.isfinite(values.sum().item())


def may_hold(condition: Tensor) -> bool:
    """True also if it is not at hand, so the caller must still pick between both outcomes."""
    return not is_at_hand(condition) or bool(condition)


def can_vary(x: Tensor, *operands: object) -> bool:
    """Whether the variation operators take these: they need real genes, and have no derivative."""
    if not x.is_floating_point() or has_forward_level():
        return False
    if not torch.is_grad_enabled():
        return True
    is_wrapped = not torch.compiler.is_compiling() and may_be_transformed()
    for operand in (x, *operands):
        if isinstance(operand, Tensor) and (
            _hides_gradient(operand) if is_wrapped else operand.requires_grad
        ):
            return False
    return True


def _hides_gradient(tensor: Tensor) -> bool:
    """Under vmap, a tensor does not say that the batch which it wraps needs one."""
    inner = torch.func.debug_unwrap(tensor, recurse=False)
    return tensor.requires_grad or (inner is not tensor and _hides_gradient(inner))
