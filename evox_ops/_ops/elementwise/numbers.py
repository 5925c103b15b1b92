"""The numbers among an elementwise call's operands, as tensors."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._runtime.library import ops
from ..arguments import number_as_tensor


def as_tensors(operands: Sequence[Any]) -> list[Tensor]:
    """Each number becomes a 0-d CPU tensor that holds it exactly, also in an exported graph."""
    if torch.compiler.is_exporting() and _may_give_float64(operands):
        # The ONNX exporter rounds the float in torch's own constructor to float32, but not a bound.
        lowest = number_as_tensor(-math.inf)
        operands = [ops.maximum.Scalar(lowest, x) if isinstance(x, float) else x for x in operands]
    return [number_as_tensor(operand) for operand in operands]


def _may_give_float64(operands: Sequence[Any]) -> bool:
    dtypes = [operand.dtype for operand in operands if isinstance(operand, Tensor)]
    return torch.float64 in [torch.get_default_dtype(), *dtypes]
