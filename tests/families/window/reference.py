import dataclasses
import functools
import math
from collections.abc import Callable

import torch

from tests.families.elementwise.reference import saturate
from tests.support.samples import factors
from tests.support.tensors import DTYPES, FLOATS, INTEGERS, WIDE_UNSIGNED, limits


@dataclasses.dataclass(frozen=True)
class Computation:
    # Takes the accumulator and an element, and prefers the accumulator in a tie.
    combine: Callable
    # (dtype) -> the init value that changes no result.
    identity: Callable
    dtypes: tuple
    rounds: bool = False
    aliases: tuple = ()
    # Maps a tensor to values for which a tolerance relative to the result is fair.
    domain: Callable | None = None
    onnx_refuses: tuple = ()


def lowest(dtype):
    return limits(dtype)[0]


def highest(dtype):
    return limits(dtype)[1]


ORDERED = DTYPES + WIDE_UNSIGNED
BITS = (torch.bool, *INTEGERS, *WIDE_UNSIGNED)

# Each entry becomes a row of the table.
COMPUTATIONS = {
    "add": Computation(torch.add, lambda _: 0, DTYPES, rounds=True, aliases=("sum",)),
    "mul": Computation(
        torch.mul, lambda _: 1, DTYPES, rounds=True, aliases=("prod", "multiply"), domain=factors
    ),
    "logaddexp": Computation(
        torch.logaddexp, lowest, FLOATS, rounds=True, aliases=("logsumexp", "log_sum_exp")
    ),
    "max": Computation(lambda a, x: a.where(a.isnan() | (a >= x), x), lowest, ORDERED),
    "min": Computation(lambda a, x: a.where(a.isnan() | (a <= x), x), highest, ORDERED),
    "fmax": Computation(lambda a, x: a.where(x.isnan() | (a >= x), x), lowest, ORDERED),
    "fmin": Computation(lambda a, x: a.where(x.isnan() | (a <= x), x), highest, ORDERED),
    "and": Computation(torch.bitwise_and, lambda d: -1 if d.is_signed else highest(d), BITS),
    "or": Computation(torch.bitwise_or, lambda _: 0, BITS),
    "xor": Computation(torch.bitwise_xor, lambda _: 0, BITS),
}
ALIASES = {alias: name for name, entry in COMPUTATIONS.items() for alias in entry.aliases}


def named(name):
    return COMPUTATIONS[ALIASES.get(name.lower(), name.lower())]


def convert_init(init, dtype, computation):
    """Raises AssertionError for an init value that must be refused."""
    entry = None if callable(computation) else named(computation)
    if entry is None or dtype.is_floating_point or dtype.is_complex or entry.dtypes == ORDERED:
        return saturate(init, dtype)
    number = init.item() if torch.is_tensor(init) else init
    low, high = map(int, limits(dtype))
    if entry.dtypes != BITS and dtype != torch.bool:
        assert low <= number <= high
    elif abs(number) == math.inf:
        return saturate(init, dtype)
    assert number == int(number)
    assert not isinstance(number, float) or -(2**63) <= number < 2**63
    bits = number != 0 if dtype == torch.bool else (int(number) - low) % (high - low + 1) + low
    return torch.tensor(bits, dtype=dtype)


def cells_along_dim(size, width, stride, padding, base_dilation, window_dilation):
    """The index that [window position, output] reads, and whether an element is there."""
    extent = (width - 1) * window_dilation + 1
    if isinstance(padding, str):
        total = max((math.ceil(size / stride) - 1) * stride + extent - size, 0)
        less, more = total // 2, total - total // 2
        named = {"VALID": (0, 0), "SAME": (less, more), "SAME_LOWER": (more, less)}
        padding = (named | {"CAUSAL": (extent - 1, 0)})[padding]
    low, high = padding
    dilated_size = (size - 1) * base_dilation + 1 if size else 0
    outputs = len(range(-low, dilated_size + high - extent + 1, stride))
    starts = torch.arange(outputs) * stride - low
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
        flip = 0 if named(computation).dtypes == BITS else -(2**63)
        init = convert_init(init_value, operand.dtype, computation).long() ^ flip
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
    fold = computation if callable(computation) else named(computation).combine
    wide = torch.float64 if operand.is_floating_point() else operand.dtype
    result = convert_init(init_value, operand.dtype, computation).to(wide)
    for elements, is_real in window_elements(operand.to(wide), torch.tensor(True), cells):
        result = fold(result, elements).where(is_real, result)
    return result.to(operand.dtype)
