"""NSGA-II on the unit box, as a skilled user would write it with NumPy and moocore.

Its operators and their settings are EvoX's defaults. The population must be even.
"""

from importlib import import_module

import numpy as np
from numpy.random import Generator

from ..rows import Function
from .problems import DISTRIBUTION_INDEX, Array, dtlz2
from .race import Clock, Entrant, Task

_POWER = DISTRIBUTION_INDEX + 1


def _cross(parents: Array, rng: Generator) -> None:
    """Simulated binary crossover of the first half with the second, in place.

    The spread's logarithm has a Laplace distribution, which spares `np.where` and `np.power`.
    """
    first, second = parents.reshape(2, -1)
    centred = rng.random(first.size, np.float32)
    centred -= 0.5 - 2**-25  # Keeps the logarithm finite.
    spread = np.abs(centred)
    spread *= -2
    spread += 1
    np.log(spread, out=spread)
    np.copysign(spread, centred, out=spread)
    spread *= 1 / _POWER
    np.exp(spread, out=spread)
    # A byte's sign swaps the children, and its lowest bit decides whether the variable crosses.
    coins = rng.bit_generator.random_raw(first.size // 8 + 1).view(np.int8)[: first.size]
    spread *= (coins >> 7) | 1
    spread -= 1
    spread *= coins & 1
    spread *= np.subtract(first, second, out=centred)
    spread *= 0.5
    first += spread
    second -= spread
    parents.clip(0, 1, out=parents)


def _mutate(points: Array, rng: Generator) -> None:
    """Polynomial mutation in place. It draws only for the sites, about one in each point."""
    flat = points.reshape(-1)
    sites = rng.integers(flat.size, size=rng.binomial(flat.size, 1 / points.shape[1]))
    x, centred = flat[sites], 2 * rng.random(len(sites), np.float32) - 1
    size = np.abs(centred)
    far_side = np.where(centred < 0, 1 - x, x)
    step = 1 - (1 - size + size * far_side**_POWER) ** (1 / _POWER)
    flat[sites] = (x + np.copysign(step, centred)).clip(0, 1)


def _crowding(costs: Array, ranks: Array) -> Array:
    """Of all fronts at once, for rows in order of rank."""
    sizes = np.bincount(ranks)
    lasts = sizes.cumsum() - 1
    firsts = lasts - sizes + 1
    distances, gaps = np.zeros(len(costs), costs.dtype), np.empty(len(costs), costs.dtype)
    for column in costs.T:
        order = column.argsort()
        if len(sizes) > 1:
            order = order[ranks[order].argsort(kind="stable")]
        values = column[order]
        np.subtract(values[2:], values[:-2], out=gaps[1:-1])
        gaps[firsts] = gaps[lasts] = np.inf
        distances[order] += gaps / (values[lasts] - values[firsts] + 1e-30).repeat(sizes)
    return distances


def _best_first(costs: Array, count: int, pareto_rank: Function) -> Array:
    """All rows' indices. The first `count` are in order of rank, and then of crowding."""
    ranks = pareto_rank(costs).astype(np.uint16)  # NumPy sorts 16 bits by radix.
    order: Array = ranks.argsort(kind="stable")
    ranks = ranks[order]
    end = ranks.searchsorted(ranks[count - 1], "right")
    rows, ranks = order[:end], ranks[:end]
    by_crowding = (-_crowding(costs.take(rows, 0), ranks)).argsort()
    order[:end] = rows[by_crowding[ranks[by_crowding].argsort(kind="stable")]]
    return order


def _run(task: Task, seed: int, clock: Clock) -> Array:
    count, rng = task.case.population, np.random.default_rng(seed)
    evaluate = clock.watching(dtlz2(task.case.objectives))
    pareto_rank = import_module("moocore").pareto_rank
    # Children take the places of the dead, so that survivors are never copied.
    points = rng.random((2 * count, task.case.dimensions), np.float32)
    costs = np.empty((2 * count, task.case.objectives), np.float32)
    costs[:count] = evaluate(points[:count])
    order = np.arange(2 * count)
    order[:count] = _best_first(costs[:count], count, pareto_rank)

    clock.start()
    for _ in range(task.generations):
        winners = np.minimum(*rng.integers(count, size=(2, count)))  # Of binary tournaments.
        children = points.take(order[winners], 0)
        _cross(children, rng)
        _mutate(children, rng)
        dead = order[count:]
        points[dead], costs[dead] = children, evaluate(children)
        order = _best_first(costs, count, pareto_rank)
    clock.stop()
    return costs.take(order[:count], 0)


NUMPY = Entrant("NumPy NSGA-II", _run, ("moocore",))
