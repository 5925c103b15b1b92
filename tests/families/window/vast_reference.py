"""Twins of the window operators that never count a window's positions, which may be 2^61.

`geometry` is the private operators': window, stride, low, high, base dilation and window dilation,
for one dim after another.
"""

import math

import torch

from tests.families.window.reference import convert_init, named, with_wide_unsigned


def _members_along_dim(size, window, stride, low, high, base_dilation, window_dilation):
    assert min(window, stride, base_dilation, window_dilation) >= 1
    extent = (window - 1) * window_dilation + 1
    end = (size - 1) * base_dilation + 1 if size else 0
    return [
        [
            i
            for i in range(size)
            if i * base_dilation in range(start, start + extent, window_dilation)
        ]
        for start in range(-low, end + high - extent + 1, stride)
    ]


def _positions(shape, geometry):
    """Returns the result's shape, and [*that, k] flat indices of each window's elements, or -1."""
    assert len(geometry) == 6 * len(shape)
    windows, out_shape = [[0]], []
    for dim, size in enumerate(shape):
        along = _members_along_dim(size if math.prod(shape) else 0, *_row(shape, geometry, dim))
        out_shape.append(len(along))
        windows = [[f * size + i for f in flat for i in own] for flat in windows for own in along]
    most = max(map(len, windows), default=0)
    padded = [flat + [-1] * (most - len(flat)) for flat in windows]
    return out_shape, torch.tensor(padded, dtype=torch.int64).view(*out_shape, most)


def _row(shape, geometry, dim):
    """In an empty operand every dim is searched as an empty one, so its elements become padding."""
    window, stride, low, high, base_dilation, window_dilation = geometry[6 * dim : 6 * dim + 6]
    if shape[dim] and not math.prod(shape):
        high += (shape[dim] - 1) * base_dilation + 1
    return window, stride, low, high, base_dilation, window_dilation


def _spread_init(init, dtype, computation, out_shape):
    """`init` is a number, or has the shape of some leading dims of the result."""
    if torch.is_tensor(init) and init.ndim:
        assert list(init.shape) == out_shape[: init.ndim]
        each = [convert_init(x, dtype, computation) for x in init.flatten()]
        init = torch.stack(each).view(init.shape) if each else init.to(dtype)
        return init.view(*init.shape, *[1] * (len(out_shape) - init.ndim)).expand(out_shape)
    return convert_init(init, dtype, computation).expand(out_shape)


def values_and_picks(operand, init, computation, geometry):
    """Returns the values, and the index of the last element that changed each."""
    combine = named(computation).combine
    out_shape, positions = _positions(operand.shape, geometry)
    wide = torch.float64 if operand.is_floating_point() else operand.dtype
    values = _spread_init(init, operand.dtype, computation, out_shape).to(wide)
    picks = torch.full(out_shape, -1)
    for index in positions.unbind(-1):
        new = combine(values, operand.to(wide).take(index)).where(index >= 0, values)
        picks = picks.where((new == values) | (new.isnan() & values.isnan()), index)
        values = new
    return values.to(operand.dtype), picks


@with_wide_unsigned
def fold(operand, init, computation, geometry):
    return values_and_picks(operand, init, computation, geometry)[0]


def picks(operand, init, computation, geometry):
    return values_and_picks(operand, init, computation, geometry)[1]


def exp_sums(exponents, weights, shifts, geometry):
    out_shape, positions = _positions(exponents.shape, geometry)
    assert (weights.shape, list(shifts.shape)) == (exponents.shape, out_shape)
    powers = (exponents.double().take(positions) - shifts[..., None]).exp()
    return (weights.take(positions) * powers).where(positions >= 0, 0).sum(-1).to(exponents.dtype)


def _jet_product(a, b):
    """Coefficient s sums a[i] * b[j] over the ways to split the bits of s into i and j."""
    bits = range(len(a))
    return torch.stack([sum(a[i] * b[s ^ i] for i in bits if i & s == i) for s in bits])


def _product_over(x, members):
    product = x.new_zeros(x.shape[0], x.shape[1], x.shape[3])
    product[0] = 1
    for i in members:
        product = _jet_product(product, x[:, :, i])
    return product


def product(x, geometry):
    length, outer, size, inner = x.shape
    windows = _members_along_dim(size, *geometry)
    out = x.new_zeros(length, outer, len(windows), inner)
    for j, members in enumerate(windows):
        out[:, :, j] = _product_over(x, members)
    return out


def product_gradient(x, grad, geometry):
    out = torch.zeros_like(x)
    windows = _members_along_dim(x.shape[2], *geometry)
    for members, own_grad in zip(windows, grad.unbind(2), strict=True):
        for i in members:
            out[:, :, i] += _jet_product(own_grad, _product_over(x, set(members) - {i}))
    return out
