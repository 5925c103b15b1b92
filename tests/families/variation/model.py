"""What each operator gives for a seed: the papers' formulas in float64, on `streams.py`'s bits."""

import functools
import math

import torch

import evox_ops
from tests.families.sort.reference import lexsort
from tests.families.variation.streams import (
    GENE_STREAM,
    Streams,
    below,
    coin,
    fraction,
    next_seed,
    partner,
)
from tests.support.checks import Match, assert_matches, on_cpu


class Expected:
    """Stands for any results within rounding of `values`, whose terms are of the size `scale`."""

    def __init__(self, genes, values, scale):
        self.dtype, self.is_valid = genes.dtype, genes.is_valid
        self.values = values
        self.slack = 32 * torch.finfo(genes.working).eps * scale.nan_to_num(0, 0, 0)

    def nearest_to(self, result):
        results = [result] if torch.is_tensor(result) else result
        if results[0].is_meta:
            return [value.to(self.dtype) for value in self.values]
        assert self.is_valid, "a bad value was accepted"
        info, nearest = torch.finfo(self.dtype), []
        for got, value in zip(results, self.values, strict=True):
            slack = self.slack + info.eps * (value.abs().nan_to_num(0, 0) / 2 + info.tiny)
            is_near = (got.cpu().double() - value).abs() <= slack
            nearest.append(got.cpu().where(is_near, value.to(self.dtype)))
        return nearest


def _plain(value):
    """In float64. A copy has no lazy negation, and no lazy zeros."""
    if torch.is_tensor(value):
        return torch.empty(value.shape, dtype=torch.float64).copy_(value.detach())
    return torch.tensor(float(value), dtype=torch.float64)


class Genes:
    """The first `rows` rows of each set, with their arguments and random numbers."""

    def __init__(self, seeds, x, rows=None):
        assert x.is_floating_point()
        self.whole_shape, self.dtype = x.shape, x.dtype
        self.working = torch.promote_types(x.dtype, torch.float32)
        self.x = _plain(x)[..., :rows, :]
        self.streams = Streams(seeds, x.shape[:-2], math.prod(self.x.shape[-2:]))
        self.words = self.streams.words(GENE_STREAM).reshape(self.x.shape)
        self.is_valid = True

    def require(self, holds):
        self.is_valid &= bool(holds.all())

    def _spread(self, value):
        return value.double().expand(self.whole_shape)[..., : self.x.shape[-2], :]

    def factor(self, value):
        return self._spread(_plain(value).to(self.working))

    def at_most(self, limit, value):
        value = self.factor(value)
        self.require((value >= 0) & (value <= limit) & value.isfinite())
        return value

    def bounds(self, lb, ub):
        def rounded(bound, inwards):
            exact, near = _plain(bound), _plain(bound).to(self.dtype)
            if not (torch.is_tensor(bound) and bound.ndim and bound.is_floating_point()):
                return near, near
            is_outside = near < exact if inwards > 0 else near > exact
            inner = near.nextafter(torch.full_like(near, inwards)).where(is_outside, near)
            return inner, near

        inner_low, near_low = map(self._spread, rounded(lb, math.inf))
        inner_high, near_high = map(self._spread, rounded(ub, -math.inf))
        self.require(near_low <= near_high)
        has_room = inner_low <= inner_high
        return inner_low.where(has_room, near_low), inner_high.where(has_room, near_low)

    def fraction(self, words):
        return fraction(words, self.working)


def simulated_binary(seeds, x, pro_c=1.0, dis_c=20.0):
    half = x.shape[-2] // 2
    genes = Genes(seeds, x, half)
    first, second = genes.x, _plain(x)[..., half : 2 * half, :]
    lot, swaps, contracts = genes.fraction(genes.words), coin(genes.words), coin(genes.words, 1)
    probability = genes.at_most(1, pro_c) / 2
    crosses, u = lot < probability, (lot / probability).clamp(0, 1)
    beta = u ** (torch.where(contracts, 1, -1) / (genes.at_most(math.inf, dis_c) + 1))
    middle, offset = (first + second) / 2, beta.where(~swaps, -beta) * (first - second) / 2
    children = [(middle + offset).where(crosses, first), (middle - offset).where(crosses, second)]
    scale = (1 + beta) * (first.abs() + second.abs()) * crosses
    return Expected(genes, [torch.cat(children, -2)], torch.cat([scale, scale], -2))


def polynomial_mutation(seeds, x, lb, ub, pro_m=1.0, dis_m=20.0):
    genes = Genes(seeds, x)
    low, high = genes.bounds(lb, ub)
    genes.require(low.isfinite() & high.isfinite())
    start, span, power = genes.x.clamp(low, high), high - low, genes.at_most(math.inf, dis_m) + 1
    lot, falls = genes.fraction(genes.words), coin(genes.words)
    mutates = (lot * x.shape[-1] < genes.at_most(math.inf, pro_m)) & (span > 0)
    rare = genes.streams.rare_words(genes.streams.length)[..., 0].reshape(x.shape)
    u = genes.fraction(rare).double()
    down = (u + (1 - u) * (1 - (start - low) / span) ** power) ** (1 / power) - 1
    up = 1 - (u + (1 - u) * (1 - (high - start) / span) ** power) ** (1 / power)
    moved = (start + span * down.where(falls, up)).clamp(low, high)
    return Expected(genes, [moved.where(mutates, start)], (span + start.abs()) * mutates)


def differential_trial(seeds, x, donors, weight, rate, lb, ub):
    assert donors.dtype == torch.int64
    assert donors.ndim >= 2
    assert donors.shape[-1] % 2 == 1
    genes, (rows, columns) = Genes(seeds, x), x.shape[-2:]
    donors = donors.expand(*x.shape[:-1], -1)
    weight, rate, bounds = genes.factor(weight), genes.at_most(1, rate), genes.bounds(lb, ub)
    if x.numel() == 0:
        return Expected(genes, [genes.x], genes.x)
    genes.require((donors >= 0) & (donors < rows))
    base, *others = (genes.x.take_along_dim(d % rows, -2) for d in donors.split(1, -1))
    mutant = base + weight * (sum(others[::2]) - sum(others[1::2]))
    is_forced = below(genes.streams.rare_words(rows), columns)[..., None] == torch.arange(columns)
    is_taken = (genes.fraction(genes.words) < rate) | is_forced
    scale = (base.abs() + weight.abs() * sum(map(abs, others))) * is_taken
    return Expected(genes, [mutant.where(is_taken, genes.x).clamp(*bounds)], scale)


def swarm_step(seeds, x, velocity, personal_best, global_best, w, phi_p, phi_g, lb, ub):
    genes = Genes(seeds, x)
    r1, r2 = genes.fraction(genes.words), genes.fraction(partner(genes.words))
    terms = [
        genes.factor(w) * genes.factor(velocity),
        genes.factor(phi_p) * r1 * (genes.factor(personal_best) - genes.x),
        genes.factor(phi_g) * r2 * (genes.factor(global_best) - genes.x),
    ]
    moved = (genes.x + sum(terms)).clamp(*genes.bounds(lb, ub))
    return Expected(genes, [moved, sum(terms)], genes.x.abs() + sum(map(abs, terms)))


def tournament(seeds, keys, count, size=2, ties_by_row=True):
    *batch, rows = keys[0].shape
    assert size >= 1
    assert rows > 0 or count == 0
    streams = Streams(seeds, tuple(batch), 2 * count)
    if count == 0 or 0 in batch:
        return torch.empty(*batch, count, dtype=torch.int64)
    keys = [torch.empty(key.shape, dtype=key.dtype).copy_(key.detach()) for key in keys]
    draws = [below(streams.words(turn).unflatten(-1, (count, 2)), rows) for turn in range(size)]
    entrants = torch.stack(draws, -1)

    def of_entrants(key):
        bits = key.view(getattr(torch, f"int{8 * key.itemsize}"))  # Torch gathers no uint64.
        return bits.gather(-1, entrants.flatten(-2)).view(key.dtype).view(entrants.shape)

    # The sort is stable, so that the first entrant wins any tie that is left.
    order = lexsort([entrants] * ties_by_row + [of_entrants(key) for key in keys])
    return entrants.gather(-1, order[..., :1]).squeeze(-1)


def with_next_seed(model, **options):
    """The model of a public operator, whose last argument is a generator. It is for the CPU."""

    @functools.wraps(model)
    def public(*arguments):
        return model(next_seed(arguments[-1]), *arguments[:-1], **options)

    return public


def assert_is_modelled(result, name, seeds, sample):
    expected = globals()[name](seeds.cpu(), *on_cpu(sample))
    expected = expected if torch.is_tensor(expected) else expected.nearest_to(result)
    assert_matches(result, expected, Match.UP_TO_ZERO_SIGN, (name, *sample))


def check(name, sample, device):
    """Holds a public call to its model."""
    seed = next_seed(device=device)
    assert_is_modelled(getattr(evox_ops, name)(*sample), name, seed, sample)
