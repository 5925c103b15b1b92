"""NumPy's numbers as Python's, also under Dynamo, which sees them as tensors."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling


def is_numpy(value: object) -> bool:
    return type(value).__module__ == "numpy"


def from_numpy(value: Any) -> Any:
    """A NumPy scalar or array as Python numbers, and anything else as it is."""
    if not is_numpy(value):
        return value
    if not is_dynamo_compiling():
        return value.tolist()
    tensor = torch.as_tensor(value)
    # Read directly, an int64 input gets a symbol that Inductor's code never defines. Inductor would
    # drop a `clone`.
    return items_of(tensor.sum() if tensor.dim() == 0 and tensor.dtype == torch.int64 else tensor)


def items_of(tensor: Tensor) -> Any:
    """`tolist`, which Dynamo traces for signed integers only."""
    return tensor.item() if tensor.dim() == 0 else [items_of(row) for row in tensor.unbind()]
