"""Argument checks of the replacements that users call themselves."""

from torch import Tensor

from .._ops.arguments import check_tensor


def check_matrix(function: str, name: str, value: Tensor) -> None:
    """Our operators would take further dims for a batch, and the caller would mix its results."""
    check_tensor(function, name, value)
    if value.dim() != 2:
        raise ValueError(
            f"evox_ops.{function}: {name} has shape {list(value.shape)}, expected [rows, columns]"
        )
