import numpy as np
import torch

from tests.support.numpy_bridge import to_numpy, to_torch


def non_dominate_rank(x, cv=None, nan_last=True):
    costs = to_numpy(x)
    violations = np.zeros(x.shape[:-1]) if cv is None else to_numpy(cv)
    is_last = (np.isnan(costs).any(-1) | np.isnan(violations)) & nan_last
    if violations.dtype == np.float64:
        violations = np.where(np.isnan(violations), np.inf, violations)
    ranks = np.empty(x.shape[:-1], dtype=np.int32)
    for index in np.ndindex(x.shape[:-2]):
        others = ~is_last[index]
        fronts = _peel_fronts(costs[index][others], violations[index][others].clip(min=0))
        ranks[index] = fronts.max(initial=-1) + 1
        ranks[index][others] = fronts
    return to_torch(ranks, torch.int32)


def first_front(x):
    return non_dominate_rank(x) == 0


def _peel_fronts(points, violations):
    """Compares every pair, then removes one non-dominated front after another."""
    no_worse = violations[:, None] == violations
    better = np.zeros_like(no_worse)
    for column in points.T:
        no_worse &= column[:, None] <= column
        better |= column[:, None] < column
    dominates = (no_worse & better) | (violations[:, None] < violations)
    dominators = dominates.sum(0)
    ranks = np.full(len(points), -1)
    while (front := (dominators == 0) & (ranks < 0)).any():
        ranks[front] = ranks.max() + 1
        dominators -= dominates[front].sum(0)
    return ranks


def crowding_distance(costs, mask=None):
    points = to_numpy(costs)
    is_kept = np.ones(costs.shape[:-1], dtype=bool) if mask is None else mask.numpy()
    distances = np.full(costs.shape[:-1], -np.inf)
    for index in np.ndindex(costs.shape[:-2]):
        if is_kept[index].any():
            distances[index][is_kept[index]] = _sum_gaps(points[index][is_kept[index]])
    dtype = costs.dtype if costs.is_floating_point() else torch.get_default_dtype()
    return to_torch(distances, dtype)


def _sum_gaps(points):
    distances = np.zeros(len(points))
    for column in points.T:
        order = np.argsort(column, kind="stable")
        distances[order[1:-1]] += _terms(column[order])
        distances[order[[0, -1]]] = np.inf
    return distances


@np.errstate(all="ignore")
def _terms(line):
    is_finite = np.isfinite(line)
    is_beside_infinity = is_finite[1:-1] & (np.isinf(line[2:]) | np.isinf(line[:-2]))
    # The difference of two sorted int64 values always fits uint64.
    line = line.astype(np.uint64) if line.dtype == np.int64 else line
    finite = line[is_finite] if is_finite.any() else np.full(1, np.nan)
    if np.isinf(finite[-1] - finite[0]):
        line, finite = line / 4, finite / 4
    terms = (line[2:] - line[:-2]) / abs(finite[-1] - finite[0])
    return np.where(is_beside_infinity, np.inf, np.where(np.isnan(terms), 0, terms))
