"""Spreads in exact arithmetic, and the data on which rounding hurts them."""

import math
from fractions import Fraction

import torch


def slopes_of_spread(numbers, function, correction=1):
    """The derivative of var or std by each number. A NaN is skipped."""
    exact = [Fraction(number) for number in numbers if number == number]
    mean, freedom = sum(exact) / len(exact), len(exact) - correction
    deviations = [Fraction(number) - mean if number == number else 0 for number in numbers]
    if function == "var":
        return [float(2 * deviation / freedom) for deviation in deviations]
    squares = sum(deviation**2 for deviation in deviations) * freedom
    return [math.sqrt(d**2 / squares) * (1 if d > 0 else -1) if d else 0.0 for d in deviations]


def _noise(count, generator):
    return torch.randint(-8, 9, [count], generator=generator).double()


def outliers(count, size, generator):
    """The first and the last are among them, and so is one in twenty of the others."""
    is_outlier = torch.rand(count, generator=generator) < 0.05
    is_outlier[[0, -1]] = True
    return _noise(count, generator) + size * is_outlier.double()


def jumps(count, size, generator):
    levels = (torch.rand(count, generator=generator) < 4 / count).cumsum(0) % 3 - 1
    return _noise(count, generator) + size * levels.double()


def level(count, size, generator):
    """But for a first element of 0."""
    return (_noise(count, generator) + size).index_fill(0, torch.tensor(0), 0)


HARD_SERIES = (outliers, jumps, level)
