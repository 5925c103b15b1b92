"""Gathers every window whole. It never counts a window's positions, which may be 2^61."""

import math
from fractions import Fraction

import torch

from tests.families.window.reference import highest, lowest
from tests.support.tensors import WIDE_UNSIGNED

ALIASES = {"average": "mean", "add": "sum"}
ALONG_ONE_DIM = ("rank", "last")
ORDER = ("median", "quantile", *ALONG_ONE_DIM)
FUNCTIONS = ("sum", "mean", "var", "std", "min", "max", "argmin", "argmax", "count", *ORDER)


def named_pads(size, window, stride, padding):
    total = max((-(-size // stride) - 1) * stride + window - size, 0)
    less, more = total // 2, total - total // 2
    pads = {"VALID": (0, 0), "SAME": (less, more), "SAME_LOWER": (more, less)}
    return (pads | {"CAUSAL": (window - 1, 0)})[padding.upper()]


def _members(size, is_empty, window=1, stride=1, low=0, high=0):
    """The [output, slot] indices along one dim, and which of them are in the window."""
    assert min(window, stride) >= 1
    starts = range(-low, size + high - window + 1, stride)
    begins = torch.tensor([min(max(start, 0), size) for start in starts], dtype=torch.int64)
    ends = torch.tensor([min(start + window, size) for start in starts], dtype=torch.int64)
    indices = begins[:, None] + torch.arange(1 if is_empty else min(window, size))
    return indices, (indices < ends[:, None]) & (not is_empty)


def _windows(x, geometry):
    """The elements, their indices, and which are numbers, each as [*result, slot]."""
    offsets, indices, is_real = torch.tensor(0), torch.tensor(0), torch.tensor(True)
    for dim, size in enumerate(x.shape):
        along, is_inside = _members(size, x.numel() == 0, *geometry.get(dim, ()))
        shape = [1] * (2 * x.ndim)
        shape[dim], shape[x.ndim + dim] = along.shape
        offsets = offsets * size + along.view(shape)
        indices = indices * size + along.view(shape) if dim in geometry else indices
        is_real = is_real & is_inside.view(shape)
    offsets, indices, is_real = (
        grid.expand_as(is_real)[..., None].flatten(x.ndim) for grid in (offsets, indices, is_real)
    )
    elements = torch.cat([x.flatten(), x.new_zeros(1)])[offsets.where(is_real, -1)]
    return elements, indices, is_real & (elements == elements)


def _spread(x, is_number, correction, takes_root):
    count = is_number.sum(-1, keepdim=True)
    # A window's own number comes off first, so that constant data give exactly 0.
    x = (x - x.gather(-1, is_number.long().argmax(-1, keepdim=True))).where(is_number, 0)
    squares = (x - x.sum(-1, keepdim=True) / count.clamp(min=1)).where(is_number, 0).square()
    freedom = count[..., 0].double() - float(correction)
    spread = squares.sum(-1) / freedom.where(freedom > 0, 1)
    if takes_root:
        spread = spread.where(spread != 0, 1).sqrt().where(spread != 0, 0)
    return spread.where(freedom > 0, math.nan)


def _select(input, x, is_number, is_max):
    """The first best number's slot, and its value."""
    worst = (lowest if is_max else highest)(input.dtype)
    worst = (
        worst - 2**63
        if input.dtype in WIDE_UNSIGNED
        else float(worst)
        if x.is_floating_point()
        else int(worst)
    )
    x = x.where(is_number, worst)
    best = (x.amax if is_max else x.amin)(-1, keepdim=True)
    slots = (is_number & (x == best)).long().argmax(-1, keepdim=True)
    return slots, x.gather(-1, slots)[..., 0]


def _quantile_slots(x, is_number, q):
    """Those of the two numbers around a quantile in a stable sort, and the second's share."""
    by_value = x.argsort(stable=True)
    order = by_value.gather(-1, (~is_number).gather(-1, by_value).long().argsort(stable=True))
    position = (is_number.sum(-1, keepdim=True) - 1).clamp(min=0).double() * float(q)
    lower, upper = (order.gather(-1, end.long()) for end in (position.floor(), position.ceil()))
    return lower, upper, position.frac()[..., 0]


def _last_slots(is_number):
    return (is_number * torch.arange(is_number.shape[-1])).argmax(-1, keepdim=True)


def _quantile(x, is_number, q):
    *slots, fraction = _quantile_slots(x, is_number, q)
    low, high = (x.double().gather(-1, slot)[..., 0] for slot in slots)
    result = low * (1 - fraction) + high.where(fraction > 0, 0) * fraction
    if not x.is_floating_point():
        cancels = (low < -(2**32)) & (high > 2**32)
        ends = (x.gather(-1, slot)[..., 0][cancels].tolist() for slot in slots)
        terms = zip(*ends, fraction[cancels].tolist(), strict=True)
        result[cancels] = result.new_tensor([float(a + Fraction(f) * (b - a)) for a, b, f in terms])
    return result


def _rank(x, indices, is_number, dim, window, stride, low, _high):
    ends = torch.arange(x.shape[dim]) * min(stride, 2**62) + (window - 1 - low)
    is_last = is_number & (indices == ends.view(-1, *[1] * (x.ndim - 1 - dim)))
    last = x.gather(-1, _last_slots(is_last))
    below, equal = ((is_number & holds).sum(-1).double() for holds in (x < last, x == last))
    return (below + (equal + 1) / 2).where(is_last.any(-1), math.nan)


def _rows_of(input, dims, geometry):
    rows = {range(input.ndim)[dim]: geometry[4 * i : 4 * i + 4] for i, dim in enumerate(dims)}
    assert 4 * len(rows) == len(geometry)
    return rows


def private_picks(input, function, dims, geometry, min_count, q=None):
    x, indices, is_number = _windows(input.detach().double(), _rows_of(input, dims, geometry))
    if function.lower() == "last":
        slots, fraction = [_last_slots(is_number)] * 2, x.new_zeros(x.shape[:-1])
    else:
        *slots, fraction = _quantile_slots(x, is_number, 0.5 if q is None else q)
    suffices = is_number.sum(-1) >= max(min_count, 1)
    lower, upper = (indices.gather(-1, slot)[..., 0].where(suffices, -1) for slot in slots)
    dtype = torch.promote_types(input.dtype, torch.float32)
    return lower, upper.where(fraction > 0, -1), fraction.where(suffices, 0).to(dtype)


def private_rolling(input, function, dims, geometry, min_count, correction, q=None):
    function = ALIASES.get(function.lower(), function.lower())
    assert function in FUNCTIONS
    assert math.isfinite(correction)
    assert 0 <= q <= 1 if function == "quantile" else q is None
    assert len(dims) == 1 or function not in ALONG_ONE_DIM
    rows = _rows_of(input, dims, geometry)
    is_float = input.is_floating_point()
    # Torch cannot compare the wide unsigned dtypes, so they become int64 of the same order.
    flip = -(2**63) if input.dtype in WIDE_UNSIGNED else 0
    x, indices, is_number = _windows(input.double() if is_float else input.long() ^ flip, rows)
    x, count = x.where(is_number, 0), is_number.sum(-1)
    suffices = count >= max(min_count, function != "sum")
    if function == "count":
        return count
    if function.endswith(("min", "max")):
        slots, result = _select(input, x, is_number, function.endswith("max"))
        if function.startswith("arg"):
            return indices.gather(-1, slots)[..., 0].where(suffices, -1)
        if not is_float:
            return (result ^ flip).to(input.dtype)
    elif function == "sum":
        result = x.sum(-1)
        if not is_float:
            return result
    elif function == "last":
        result = x.gather(-1, _last_slots(is_number))[..., 0]
        if not is_float:
            return result.to(input.dtype)
    elif function == "rank":
        ((dim, row),) = rows.items()
        result = _rank(x.detach(), indices, is_number, dim, *row)
    elif function in ("median", "quantile"):
        result = _quantile(x, is_number, 0.5 if q is None else q)
    elif function == "mean":
        result = x.double().sum(-1) / count.clamp(min=1)
    else:
        result = _spread(x.double(), is_number, correction, takes_root=function == "std")
    dtype = input.dtype if is_float else torch.get_default_dtype()
    dtype = torch.promote_types(dtype, torch.float32) if function == "rank" else dtype
    return result.where(suffices, math.nan).to(dtype)


def _may_be_short(function, windows, padding, min_count):
    if isinstance(padding, str):
        return min_count > 1 and padding.upper() != "VALID"
    pads = [
        max(low, 0) + max(high, 0) for low, high in zip(padding[::2], padding[1::2], strict=True)
    ]
    inside = math.prod(max(w - p, 0) for w, p in zip(windows, pads, strict=True))
    return max(min_count, 1) > inside if function == "last" else min_count > max(inside, 1)


def saved_rolling(input, function, window, dim, stride, padding, min_count, *options):
    """The overloads of `rolling` keep the default that models of 0.2.0 were saved with."""
    if min_count is None and function.lower() in ("sum", "add", "min", "max"):
        min_count = None if input.is_floating_point() else 0
    return registered_rolling(input, function, window, dim, stride, padding, min_count, *options)


def private_gradient(input, grad, *options):
    with torch.enable_grad():
        result, pull_back = torch.func.vjp(lambda x: private_rolling(x, *options), input)
        return pull_back(grad.where(result == result, 0))[0]


def private_tangent(input, tangent, *options):
    return torch.func.jvp(
        lambda x: private_rolling(x, *options), (input.clone(),), (tangent.clone(),)
    )[1]


def registered_rolling(
    input,
    function,
    window,
    dim=-1,
    stride=1,
    padding="CAUSAL",
    min_count=None,
    correction=1,
    q=None,
):
    """Its `padding` is a name or a flat list."""
    windows, dims, strides = ([n] if isinstance(n, int) else n for n in (window, dim, stride))
    x, geometry = input if input.ndim else input[None], []
    strides = strides * len(dims) if len(strides) == 1 else strides
    assert isinstance(padding, str) or len(padding) == 2 * len(dims)
    for i, (d, w, s) in enumerate(zip(dims, windows, strides, strict=True)):
        is_named = isinstance(padding, str)
        geometry += [
            w,
            s,
            *(named_pads(x.shape[d], w, s, padding) if is_named else padding[2 * i :][:2]),
        ]
    min_count = min(math.prod(windows), 2**62) if min_count is None else min(min_count, 2**62)
    if function.lower() in ("sum", "add", "min", "max", "last") and not x.is_floating_point():
        x = x.double() if _may_be_short(function.lower(), windows, padding, min_count) else x
    result = private_rolling(x, function, dims, geometry, min_count, correction, q)
    return result if input.ndim else result.view(())


def registered_args(input, function, window, *options):
    """Window, dim and stride are all ints or all lists, and pairs of pads are a flat list."""
    geometry, padding, rest = [window, *options[:2]], [*options[2:3]], options[3:]
    if padding and not isinstance(padding[0], str):
        padding = [[pad for low, high in padding[0] for pad in (low, high)]]
    if any(isinstance(argument, list) for argument in geometry + padding):
        geometry = [[n] if isinstance(n, int) else n for n in geometry]
    return input, function, *geometry, *padding, *rest


def rolling(*sample):
    return registered_rolling(*registered_args(*sample))
