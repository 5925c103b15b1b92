"""Tests of a sample, each of which a right one fails about once in 10^5 seeds or less."""

import numpy as np
import torch

# In the Kolmogorov distribution.
_LARGEST_GAP = 2.5


def has_share(flags, share):
    error = (share * (1 - share) / flags.numel()) ** 0.5
    return abs(flags.count_nonzero().item() / flags.numel() - share) <= 5 * error


def _fits_counts(observed, expected, freedom):
    """Pearson's test, at five standard deviations by Wilson and Hilferty's cube root."""
    statistic = ((observed - expected) ** 2 / expected).nan_to_num(0, torch.inf).sum().item()
    variance = 2 / (9 * freedom)
    return (statistic / freedom) ** (1 / 3) < 1 - variance + 5 * variance**0.5


def has_shares(labels, shares):
    """The labels count from 0. The shares need not add up to 1."""
    shares = torch.as_tensor(shares, dtype=torch.float64)
    observed = labels.cpu().flatten().bincount(minlength=len(shares))
    freedom = shares.count_nonzero().item() - 1
    return _fits_counts(observed, shares / shares.sum() * labels.numel(), freedom)


def are_independent(first, second):
    """For two tensors of labels, element by element."""
    first, second = (x.cpu().flatten().unique(return_inverse=True)[1] for x in (first, second))
    rows, columns = first.bincount().double(), second.bincount().double()
    observed = (first * len(columns) + second).bincount(minlength=len(rows) * len(columns))
    expected = rows.outer(columns).flatten() / len(first)
    return _fits_counts(observed, expected, (len(rows) - 1) * (len(columns) - 1))


def _ascending(sample):
    return torch.from_numpy(np.sort(sample.cpu().double().numpy(), axis=None))


def follows(sample, distribution_function):
    """Kolmogorov's test."""
    shares = distribution_function(_ascending(sample))
    gaps = shares - (torch.arange(len(shares)) + 0.5) / len(shares)
    return gaps.abs().max().item() < _LARGEST_GAP / len(shares) ** 0.5


def are_alike(first, second):
    """Smirnov's test."""
    samples = _ascending(first), _ascending(second)
    both = torch.cat(samples)
    ours, theirs = (torch.searchsorted(x, both, right=True) / len(x) for x in samples)
    error = sum(1 / len(x) for x in samples) ** 0.5
    return (ours - theirs).abs().max().item() < _LARGEST_GAP * error
