"""reduce_window with a named computation: the call of the registered operator."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._runtime.library import ops
from ..._transforms.symbolic import is_known


class Geometry(NamedTuple):
    """The registered operator's arguments, with every default filled in."""

    window_dimensions: list[int]
    window_strides: list[int]
    padding: list[int]
    base_dilation: list[int]
    window_dilation: list[int]


def _is_faster_fused(name: str, geometry: Geometry) -> bool:
    """On the CPU, where Inductor's code for pads, strides and chains of selections is slow."""
    is_dense = all(is_known(pad <= 0) for pad in geometry.padding) and all(
        is_known(stride == 1) for stride in geometry.window_strides
    )
    selects = name.lower() in ("max", "min", "fmax", "fmin")
    return is_dense and (not selects or is_known(math.prod(geometry.window_dimensions) <= 3))


def is_exporting() -> bool:
    # The Dynamo of torch 2.11 answers the public question with True for any graph.
    return torch.compiler.is_exporting() and getattr(torch.compiler, "_is_exporting_flag", True)


def fold_by_name(operand: Tensor, init: Any, name: str, geometry: Geometry) -> Tensor:
    op = ops.reduce_window.Tensor if isinstance(init, Tensor) else ops.reduce_window.default
    # An exported program keeps to torch's own operators where it can: more runtimes have them.
    is_for_speed = torch.compiler.is_dynamo_compiling() and not is_exporting()
    calls_kernel = (
        is_for_speed and operand.device.type == "cpu" and not _is_faster_fused(name, geometry)
    )
    result: Tensor = op(operand, init, name, *geometry, not calls_kernel)
    return result
