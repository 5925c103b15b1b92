"""The definition, in decimals so long and so wide that nothing is lost."""

import decimal
import math
from decimal import Decimal

import torch

_CONTEXT = decimal.Context(prec=800, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


def _statistics(numbers, function, alpha, digits=60):
    """Each is None where it is undefined. A gap is None too."""
    decay, pending, result = 1 - Decimal(alpha), Decimal(1), None
    weight = total = squares = pairs = differences = Decimal(0)
    for x in numbers:
        pending *= decay
        if x is not None:
            weight, total, squares = weight * pending, total * pending, squares * pending
            # The weight of all pairs is half of (sum w)^2 - sum w^2.
            pairs = pairs * pending**2 + weight
            differences = differences * pending**2 + squares - 2 * x * total + x * x * weight
            weight, total, squares, pending = weight + 1, total + x, squares + x * x, Decimal(1)
            if function == "mean":
                result = total / weight
            elif pairs:
                result = abs(differences) / (2 * pairs)
                result = result.sqrt(decimal.Context(digits)) if function == "std" else result
        yield result


def _decimals(line):
    return [Decimal(x) if x == x else None for x in line.tolist()]


def ewm(line, function, alpha):
    with decimal.localcontext(_CONTEXT):
        results = _statistics(_decimals(line), function, alpha)
        return torch.tensor([math.nan if x is None else float(x) for x in results], dtype=float)


def gradient(line, function, alpha, grad, digits=60):
    """By central differences, whose step takes half of the digits."""
    numbers = _decimals(line)

    def loss(i, step):
        moved = [x + step if j == i else x for j, x in enumerate(numbers)]
        terms = zip(_statistics(moved, function, alpha, digits), _decimals(grad), strict=True)
        return sum(x * weight for x, weight in terms if x is not None)

    with decimal.localcontext(_CONTEXT):
        step = min(abs(x) for x in numbers if x) * Decimal(10) ** (-digits // 2)
        slopes = [
            0 if x is None else (loss(i, step) - loss(i, -step)) / (2 * step)
            for i, x in enumerate(numbers)
        ]
        return torch.tensor([float(slope) for slope in slopes], dtype=float)
