"""The functions of `compat`, once Python or TorchScript has checked the types."""

# TorchScript reads the annotations from the source.
from __future__ import annotations

from typing import TYPE_CHECKING, Optional

import torch
from torch import Tensor

if TYPE_CHECKING:
    # To TorchScript, an int or a list of them.
    BroadcastingList1 = list


def reduce_prod(
    input: Tensor,
    dim: Optional[BroadcastingList1[int]] = None,  # noqa: UP045 (it knows only this spelling)
    keep_dim: bool = False,
    name: str | None = None,
) -> Tensor:
    product: Tensor = torch.ops.evox_ops.reduce(input, "multiply", dim, keep_dim).to(input.dtype)
    return product.unsqueeze(0) if product.dim() == 0 and not keep_dim else product


def reduce_axis(op: str, function: str, x: Tensor, axis: int | None) -> Tensor:
    dims: list[int] | None = None
    if axis is not None:
        if axis < 1 or axis > x.dim():
            raise IndexError(
                f"evox_ops.{op}: axis is {axis}, expected None or 1 to {x.dim()} "
                "(CNTK counts from 1)"
            )
        dims = [axis - 1]
    result: Tensor = torch.ops.evox_ops.reduce(x, function, dims, axis is not None)
    return result
