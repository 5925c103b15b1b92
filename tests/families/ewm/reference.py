"""West's weighted update, one position at a time. It suits moderate numbers and gaps."""

import math

import torch

FUNCTIONS = ("mean", "var", "std")
COEFFICIENTS = ("old_share", "new_share", "old_pairs", "new_pairs", "half_deviation")


class _InfinityAsZero(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.nan_to_num(0, 0, 0)

    @staticmethod
    def backward(ctx, grad):
        return grad


def _delayed(rows, first):
    return torch.cat([torch.full_like(rows[:1], first), rows[:-1]])


def _decayed_sums(rows, factors):
    sums = [torch.zeros_like(rows[0])]
    for row, factor in zip(rows, factors, strict=True):
        sums.append(torch.addcmul(row, sums[-1], factor))
    return torch.stack(sums[1:])


def _term(x, name, alpha, min_count):
    """Along dim 0."""
    is_number = x == x
    ones, count, decay = is_number.double(), is_number.cumsum(0), torch.full_like(x, 1 - alpha)
    weight = _decayed_sums(ones, decay)
    old_weight = _delayed(weight, 0) * decay
    new_share = ones / weight.where(is_number, 1)
    old_share = (old_weight * new_share).where(is_number, 1)
    finite = _InfinityAsZero.apply(x).where(is_number, 0)
    means = [torch.zeros_like(x[0])]
    for row, share in zip(finite, new_share, strict=True):
        means.append(means[-1].lerp(row, share))
    mean = torch.stack(means[1:])
    deviation = (finite - _delayed(mean, 0)).where(is_number, 0)
    infinite = x.detach().where(x.isinf(), 0).cumsum(0)
    last = (torch.arange(len(x)).view(-1, *[1] * (x.ndim - 1)) * is_number).cummax(0).values
    if name == "mean":
        infinite = x.detach().where(x.isinf(), 0).gather(0, last) if alpha == 1 else infinite
        return (mean + infinite).where((count >= max(min_count, 1)) & ~infinite.isnan(), math.nan)
    pairs = _decayed_sums(ones * old_weight, decay**2)
    if name in COEFFICIENTS:
        # With an alpha of 1, the limit.
        share = (old_weight / pairs.where(pairs > 0, 1)).where(pairs > 0, 1)
        new_pairs = share.where(is_number & (count > 1), 0)
        terms = old_share, new_share, 1 - new_pairs, new_pairs, deviation / 2
        return terms[COEFFICIENTS.index(name)]
    squares = _decayed_sums(old_share * deviation**2, decay)
    squares, weight, pairs = (each.gather(0, last) for each in (squares, weight, pairs))
    spread = squares * weight / (2 * pairs).where(pairs > 0, 1)
    if name == "std":
        spread = spread.where(spread != 0, 1).sqrt().where(spread != 0, 0)
    return spread.where((count >= min_count) & (pairs > 0) & (infinite == 0), math.nan)


def _along(dim, function, *tensors):
    lines = [torch.atleast_1d(x).movedim(dim, 0) for x in tensors]
    if tensors[0].numel() == 0:
        return tensors[0].clone()
    return function(*(x.double() for x in lines)).movedim(0, dim).reshape(tensors[0].shape)


def private_ewm(input, function, alpha, dim, min_count, dtype):
    name = function.lower()
    assert name in FUNCTIONS + COEFFICIENTS
    assert 0 < alpha <= 1
    assert min_count >= 0
    assert dtype.is_floating_point
    x = input != 0 if input.dtype == torch.bool else input
    return _along(dim, lambda x: _term(x, name, float(alpha), min_count), x).to(dtype)


def ewm(input, function, alpha, dim=-1, min_count=1):
    name = function.lower().replace("average", "mean")
    assert name in FUNCTIONS
    dtype = input.dtype if input.is_floating_point() else torch.get_default_dtype()
    return private_ewm(input, name, alpha, dim, min_count, dtype)


def carry(values, factors, dim, reverse):
    assert (values.shape, values.dtype) == (factors.shape, factors.dtype)

    def scan(*rows):
        sums = _delayed(_decayed_sums(*(x.flip(0) if reverse else x for x in rows)), 0)
        return sums.flip(0) if reverse else sums

    return _along(dim, scan, values, factors).to(values.dtype)


def private_gradient(input, grad, function, alpha, dim, min_count):
    x = input.detach().double().requires_grad_()
    result = private_ewm(x, function, alpha, dim, min_count, torch.float64)
    if not result.requires_grad:
        return torch.zeros_like(input)
    weights = grad.detach().double().where(result == result, 0)
    return torch.autograd.grad(result, x, weights)[0].to(input.dtype)


class Summary:
    """Its words are the kernels' own affair. It is right if a line that goes on from it is."""

    def __init__(self, input, alpha, dim):
        self.lines, self.alpha = torch.atleast_1d(input.detach()).movedim(dim, 0), alpha

    def nearest_to(self, result):
        assert result.shape[:-1] == self.lines[:1].shape
        more = self.lines.new_ones(2, *self.lines.shape[1:])
        options = "var", self.alpha, 0, 0, torch.float64
        if not result.is_meta:
            expected = private_ewm(torch.cat([self.lines, more]), *options)[-2:]
            actual = torch.ops.evox_ops._ewm_after(more, result, *options)
            torch.testing.assert_close(actual, expected, equal_nan=True)
        return result


class Resumed:
    """`Summary` checks the values that follow a part."""

    def __init__(self, input, earlier, *options):
        self.from_start, self.parts = private_ewm(input, *options).detach(), len(earlier)

    def nearest_to(self, result):
        if self.parts == 0 or result.is_meta:
            return self.from_start
        return torch.empty_like(self.from_start).copy_(result)
