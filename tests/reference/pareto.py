import numpy as np
import torch

from tests.reference.numpy_bridge import to_numpy, to_torch


def non_dominate_rank(x):
    costs = to_numpy(x)
    ranks = np.empty(x.shape[:-1], dtype=np.int32)
    for index in np.ndindex(x.shape[:-2]):
        ranks[index] = _peel_fronts(costs[index])
    return to_torch(ranks, torch.int32)


def _peel_fronts(points):
    """Compares every pair, then removes one non-dominated front after another."""
    no_worse = np.ones((len(points), len(points)), dtype=bool)
    better = np.zeros_like(no_worse)
    for column in points.T:
        no_worse &= column[:, None] <= column
        better |= column[:, None] < column
    dominates = no_worse & better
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
        # The difference of two sorted int64 values always fits uint64.
        line = column[order].astype(np.uint64) if column.dtype == np.int64 else column[order]
        with np.errstate(all="ignore"):
            terms = (line[2:] - line[:-2]) / (line[-1] - line[0])
        distances[order[1:-1]] += np.where(np.isnan(terms), 0, terms)
        distances[order[[0, -1]]] = np.inf
    return distances
