"""Gathers every window whole, and takes two passes over it."""

import math

import torch

from tests.families.rolling.reference import named_pads

FUNCTIONS = ("cov", "corr", "slope")


def _windows(x, dim, window, stride, low, high):
    """As [..., output, slot], with NaN as padding. It never counts a window's positions."""
    assert min(window, stride) >= 1
    x = x.double().movedim(dim, -1)
    size = x.shape[-1]
    starts = range(-low, size + high - window + 1, stride)
    begins = torch.tensor([min(max(start, 0), size) for start in starts], dtype=torch.int64)
    ends = torch.tensor([min(max(start + window, 0), size) for start in starts], dtype=torch.int64)
    slots = begins[:, None] + torch.arange(max(min(window, size), 1) if x.numel() else 1)
    padded = torch.cat([x, x.new_full([*x.shape[:-1], 1], math.nan)], -1)
    return padded[..., slots.where(slots < ends[:, None], size)]


def _deviations(x, counts):
    # A window's own number comes off first, so that constant data give exactly 0.
    x = x.where(counts, 0)
    x = (x - x.gather(-1, counts.long().argmax(-1, keepdim=True))).where(counts, 0)
    return (x - x.sum(-1, keepdim=True) / counts.sum(-1, keepdim=True).clamp(min=1)) * counts


def private_rolling_pair(x, y, function, dim, geometry, min_count, correction):
    assert math.isfinite(correction)
    dtype = torch.promote_types(x.dtype, y.dtype)
    x, y = (_windows(operand, dim, *geometry) for operand in torch.broadcast_tensors(x, y))
    is_pair = (x == x) & (y == y)
    counts = is_pair & x.isfinite() & y.isfinite()
    x, y, count = _deviations(x, counts), _deviations(y, counts), counts.sum(-1)
    divisor = {
        "cov": count.double() - float(correction),
        "corr": x.square().sum(-1) * y.square().sum(-1),
        "slope": x.square().sum(-1),
    }[function.lower()]
    has_result = (counts == is_pair).all(-1) & (count >= max(min_count, 1)) & (divisor > 0)
    divisor = divisor.where(has_result, 1) ** (0.5 if function.lower() == "corr" else 1)
    result = ((x * y).sum(-1) / divisor).where(has_result, math.nan).movedim(-1, dim)
    return result.to(dtype if dtype.is_floating_point else torch.get_default_dtype())


def registered_rolling_pair(
    x, y, function, window, dim=-1, stride=1, padding="CAUSAL", min_count=None, correction=1
):
    """Its `padding` is a name or a flat list."""
    is_0d, dtype = x.ndim == y.ndim == 0, torch.result_type(x, y)
    x, y = (z.to(dtype) if z.ndim == 0 and dtype.is_floating_point else z for z in (x, y))
    x, y = torch.atleast_1d(*torch.broadcast_tensors(x, y))
    is_named = isinstance(padding, str)
    low, high = named_pads(x.shape[dim], window, stride, padding) if is_named else padding
    least = window if min_count is None else min_count
    result = private_rolling_pair(
        x, y, function, dim, (window, stride, low, high), least, correction
    )
    return result.view(()) if is_0d else result


def registered_args(*sample):
    """A pair of pads is a flat list."""
    if len(sample) > 6 and not isinstance(sample[6], str):
        (pads,) = sample[6]
        return *sample[:6], list(pads), *sample[7:]
    return sample


def rolling_pair(*sample):
    return registered_rolling_pair(*registered_args(*sample))
