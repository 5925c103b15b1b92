import functools
import math

import torch

from tests.families.elementwise.reference import saturate
from tests.support.tensors import WIDE_UNSIGNED, limits

# Each takes the accumulator and an element, and prefers the accumulator in a tie.
COMPUTATIONS = {
    "add": torch.add,
    "mul": torch.mul,
    "max": lambda a, x: a.where(a.isnan() | (a >= x), x),
    "min": lambda a, x: a.where(a.isnan() | (a <= x), x),
    "fmax": lambda a, x: a.where(x.isnan() | (a >= x), x),
    "fmin": lambda a, x: a.where(x.isnan() | (a <= x), x),
    "logaddexp": torch.logaddexp,
    "and": torch.bitwise_and,
    "or": torch.bitwise_or,
    "xor": torch.bitwise_xor,
}


def identity(computation, dtype):
    lowest, highest = limits(dtype)
    if computation in ("max", "fmax", "logaddexp"):
        return lowest
    if computation in ("min", "fmin"):
        return highest
    if computation == "and":
        return -1 if dtype.is_signed else highest
    return 1 if computation == "mul" else 0


def cells_along_dim(size, width, stride, padding, base_dilation, window_dilation):
    """The index that [window position, output] reads, and whether an element is there."""
    extent = (width - 1) * window_dilation + 1
    if isinstance(padding, str):
        total = max((math.ceil(size / stride) - 1) * stride + extent - size, 0)
        less, more = total // 2, total - total // 2
        padding = {"VALID": (0, 0), "SAME": (less, more), "SAME_LOWER": (more, less)}[padding]
    low, high = padding
    dilated_size = (size - 1) * base_dilation + 1 if size else 0
    starts = torch.tensor(range(-low, dilated_size + high - extent + 1, stride), dtype=torch.int64)
    cells = torch.arange(width)[:, None] * window_dilation + starts
    is_real = (cells >= 0) & (cells < dilated_size) & (cells % base_dilation == 0)
    return cells // base_dilation, is_real


def window_elements(x, is_real, cells, dim=0):
    """Yields, per window position in row-major order, what each output reads, and if it is real."""
    if dim == x.ndim:
        yield x, is_real
        return
    indices, is_real_here = cells[dim]
    if x.shape[dim] == 0:
        x = torch.cat([x, x.new_ones(*x.shape[:dim], 1, *x.shape[dim + 1 :])], dim)
    for index, mask in zip(indices.where(is_real_here, 0), is_real_here, strict=True):
        elements = x.index_select(dim, index)
        yield from window_elements(elements, is_real[..., None] & mask, cells, dim + 1)


def with_wide_unsigned(fold):
    """Torch cannot compare them, so they are folded as int64 of the same order or bits."""

    @functools.wraps(fold)
    def extended(operand, init_value, computation, *geometry, **options):
        if operand.dtype not in WIDE_UNSIGNED:
            return fold(operand, init_value, computation, *geometry, **options)
        flip = {"max": -(2**63), "min": -(2**63), "and": 0, "or": 0, "xor": 0}[
            computation.lower().removeprefix("f")
        ]
        init = saturate(init_value, operand.dtype).long() ^ flip
        result = fold(operand.long() ^ flip, init, computation, *geometry, **options)
        return (result ^ flip).to(operand.dtype)

    return extended


@with_wide_unsigned
def reduce_window(
    operand,
    init_value,
    computation,
    window_dimensions,
    window_strides=None,
    padding="VALID",
    base_dilation=None,
    window_dilation=None,
):
    ones = [1] * operand.ndim
    geometry = zip(
        operand.shape,
        window_dimensions,
        window_strides or ones,
        [padding] * operand.ndim if isinstance(padding, str) else padding,
        base_dilation or ones,
        window_dilation or ones,
        strict=True,
    )
    cells = [cells_along_dim(*along_dim) for along_dim in geometry]
    fold = COMPUTATIONS.get(computation, computation)
    wide = torch.float64 if operand.is_floating_point() else operand.dtype
    result = saturate(init_value, operand.dtype).to(wide)
    for elements, is_real in window_elements(operand.to(wide), torch.tensor(True), cells):
        result = fold(result, elements).where(is_real, result)
    return result.to(operand.dtype)
