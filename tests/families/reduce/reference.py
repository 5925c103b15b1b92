import dataclasses
import enum
import functools
import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
import torch

from tests.support.numpy_bridge import to_numpy, to_torch
from tests.support.samples import factors
from tests.support.tensors import INTEGERS, WIDE_UNSIGNED, limits


class Kind(enum.Enum):
    RING = enum.auto()  # Integers give int64, and wrap.
    REAL = enum.auto()  # Integers give the default float.
    ELEMENT = enum.auto()  # The element at an index.
    INDEX = enum.auto()
    COUNT = enum.auto()


@dataclasses.dataclass(frozen=True)
class Function:
    kind: Kind
    # Reduces the last dim of a NumPy array. For an ELEMENT it gives the index.
    of_rows: Callable
    aliases: tuple = ()
    # Maps a tensor to values for which a tolerance relative to the result is fair.
    domain: Callable = lambda x: x
    onnx_refuses: tuple = ()
    takes_correction: bool = False


def magnitudes(x):
    return x if x.dtype == torch.bool else x.abs()


def variance(x, correction):
    count = x.shape[-1]
    squares = np.square(x - x.sum(-1, keepdims=True) / count).sum(-1)
    return squares / (count - correction if count > max(correction, 0) else np.nan)


# Each entry becomes a row of the table.
FUNCTIONS = {
    "sum": Function(Kind.RING, lambda x: x.sum(-1), aliases=("add",)),
    "sum_square": Function(Kind.RING, lambda x: (x * x).sum(-1)),
    "l1": Function(Kind.RING, lambda x: abs(x).sum(-1)),
    "multiply": Function(
        Kind.RING,
        lambda x: x.prod(-1),
        ("prod", "mul"),
        factors,
        onnx_refuses=(torch.bool, *INTEGERS),
    ),
    "average": Function(Kind.REAL, lambda x: x.sum(-1) / x.shape[-1], ("mean",)),
    "l2": Function(Kind.REAL, lambda x: np.sqrt((x * x).sum(-1))),
    "log_sum": Function(Kind.REAL, lambda x: np.log(x.sum(-1)), domain=magnitudes),
    "log_sum_exp": Function(
        Kind.REAL, lambda x: np.logaddexp.reduce(x, -1), ("logsumexp", "logaddexp")
    ),
    "var": Function(Kind.REAL, variance, takes_correction=True),
    "std": Function(Kind.REAL, lambda x, **k: np.sqrt(variance(x, **k)), takes_correction=True),
    "max": Function(Kind.ELEMENT, lambda x: x.argmax(-1)),
    "min": Function(Kind.ELEMENT, lambda x: x.argmin(-1)),
    "argmax": Function(Kind.INDEX, lambda x: x.argmax(-1)),
    "argmin": Function(Kind.INDEX, lambda x: x.argmin(-1)),
    "count": Function(Kind.COUNT, lambda x: (x == x).sum(-1)),
}
# These are no folds, and so have a private operator of their own.
QUANTILES = ("median", "quantile")
ALIASES = {alias: name for name, function in FUNCTIONS.items() for alias in function.aliases}


def as_rows(x, dim, keepdim):
    """Gathers each slice into the last dim; the dims before it are the result's."""
    dims = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    assert all(-max(x.ndim, 1) <= d < max(x.ndim, 1) for d in dims)
    reduced = sorted(d % x.ndim for d in dims) if x.ndim else []
    kept = [d for d in range(x.ndim) if d not in reduced]
    shape = [x.shape[d] if d in kept else 1 for d in range(x.ndim) if keepdim or d in kept]
    length = math.prod(x.shape[d] for d in reduced)
    return x.permute(kept + reduced).reshape(*shape, length).contiguous()


def pick(rows, indices):
    stored = rows.long() if rows.dtype in WIDE_UNSIGNED else rows
    return stored.gather(-1, indices[..., None])[..., 0].to(rows.dtype)


def _of_numbers(rows, function, correction):
    """Takes each row's NaNs out."""

    def of_row(row):
        (places,) = (row == row).nonzero(as_tuple=True)
        if FUNCTIONS[function].kind is not Kind.INDEX:
            return reduce(row[places], function, 0, False, correction)
        return places[reduce(row[places], function)] if len(places) else torch.tensor(-1)

    results = [of_row(row) for row in rows.view(math.prod(rows.shape[:-1]), rows.shape[-1])]
    return torch.stack(results).view(rows.shape[:-1])


def _quantile_of_row(row, q, skip_nan):
    """In exact arithmetic, from the position that float64 gives."""
    numbers = sorted(x for x in row if x == x)
    if len(numbers) < max(1 if skip_nan else len(row), 1):
        return math.nan
    position = q * (len(numbers) - 1)
    low, high = numbers[math.floor(position)], numbers[math.ceil(position)]
    if low == high or math.isinf(low) or math.isinf(high):
        return low if low == high else low + high
    return float(Fraction(low) + Fraction(position % 1) * (Fraction(high) - Fraction(low)))


def quantile(input, dim, q, skip_nan, keepdim=True):
    assert 0 <= q <= 1
    rows = as_rows(input, dim, keepdim)
    flat = to_numpy(rows).reshape(math.prod(rows.shape[:-1]), rows.shape[-1]).tolist()
    results = torch.tensor([_quantile_of_row(row, q, skip_nan) for row in flat], dtype=torch.double)
    dtype = input.dtype if input.is_floating_point() else torch.get_default_dtype()
    return results.view(rows.shape[:-1]).to(dtype)


@np.errstate(all="ignore")
def reduce(input, function, dim=None, keepdim=False, correction=1, skip_nan=False, q=None):
    assert math.isfinite(correction)
    function = ALIASES.get(function.lower(), function.lower())
    assert (q is not None) == (function == "quantile")
    if function in QUANTILES:
        return quantile(input, dim, 0.5 if q is None else q, skip_nan, keepdim)
    rows, kind = as_rows(input, dim, keepdim), FUNCTIONS[function].kind
    if skip_nan and kind is Kind.INDEX and rows.shape[-1] == 0:
        return torch.full(rows.shape[:-1], -1)
    if skip_nan and rows.isnan().any():
        return _of_numbers(rows, function, correction)
    of_rows, is_float = FUNCTIONS[function].of_rows, input.is_floating_point()
    if FUNCTIONS[function].takes_correction:
        of_rows = functools.partial(of_rows, correction=correction)
    if kind is Kind.COUNT:
        return to_torch(of_rows(to_numpy(rows)), torch.int64)
    if kind is Kind.RING:
        return to_torch(of_rows(to_numpy(rows)), input.dtype if is_float else torch.int64)
    if kind is Kind.REAL:
        dtype = input.dtype if is_float else torch.get_default_dtype()
        return to_torch(of_rows(to_numpy(rows).astype(np.float64)), dtype)
    if kind is Kind.ELEMENT and rows.shape[-1] == 0:
        lowest, highest = limits(input.dtype)
        worst = torch.tensor({"max": lowest, "min": highest}[function], dtype=input.dtype)
        rows = torch.cat([rows, worst.expand(*rows.shape[:-1], 1)], -1)
    indices = to_torch(of_rows(to_numpy(rows)), torch.int64)
    return indices if kind is Kind.INDEX else pick(rows, indices)


def _skipping_nan(extreme_of, if_all_nan, input_tensor, dim, keepdim):
    rows = as_rows(input_tensor, dim, keepdim)
    array = to_numpy(rows)
    is_extreme = array == extreme_of.reduce(array, -1, keepdims=True)
    indices = to_torch(is_extreme.argmax(-1), torch.int64)
    values = pick(rows, indices)
    if values.is_floating_point():
        values = values.where(~values.isnan(), if_all_nan)
    return values, indices


def nanmin(input_tensor, dim=-1, keepdim=False):
    return _skipping_nan(np.fmin, limits(input_tensor.dtype)[1], input_tensor, dim, keepdim)


def nanmax(input_tensor, dim=-1, keepdim=False):
    return _skipping_nan(np.fmax, limits(input_tensor.dtype)[0], input_tensor, dim, keepdim)


def private_reduce(input, function, dims, correction=1, skip_nan=False):
    """The samples hold no NaN."""
    return reduce(input, function.removeprefix("nan"), dims, True, correction, skip_nan)


def reduce_wide(input, function, dims, correction, skip_nan):
    return reduce(input.double(), function, dims, True, correction, skip_nan)


def reduce_prod(input, dim, keep_dim, name):
    product = reduce(input, "multiply", dim, keep_dim).to(input.dtype)
    return product if product.ndim or keep_dim else product[None]


def reduce_axis(function, x, axis):
    assert axis is None or axis >= 1
    return reduce(x, function, axis and axis - 1, keepdim=axis is not None)
