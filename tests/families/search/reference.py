"""Every pair is compared. Distances are in long double, whose range holds any square."""

import numpy as np
import torch

from tests.support.numpy_bridge import to_numpy, to_torch


def _length(vectors):
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


@np.errstate(all="ignore")
def all_distances(x, y, metric):
    """[..., n, r], with NaN where the query or the candidate has no distances."""
    x, y = (to_numpy(points).astype(np.longdouble) for points in (x, y))
    if metric == "angle":
        x, y = (points / abs(points).max(-1, keepdims=True, initial=0) for points in (x, y))
        x, y = (points / _length(points)[..., None] for points in (x, y))
    x, y = x[..., :, None, :], y[..., None, :, :]
    gaps = y - x
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        gaps[x == y] = 0
    if metric == "angle":
        angles = 2 * np.arctan2(_length(gaps), _length(x + y))
        return angles if x.shape[-1] else angles * np.nan
    return _length({"euclidean": gaps, "plus": np.maximum(gaps, 0)}[metric])


def _has_no_distances(x, metric):
    x = x.detach().double()
    is_pointless = (x == 0).all(-1) | x.isinf().any(-1)
    return (x.isnan().any(-1) | (is_pointless & (metric == "angle"))).numpy()


class Neighbours:
    """Stands for any result that `nearest` may give: near ties may come in either order."""

    def __init__(self, x, y=None, k=1, metric="euclidean"):
        self.metric, self.y = metric.lower(), x if y is None else y
        self.dtype = torch.promote_types(x.dtype, self.y.dtype)
        assert x.is_floating_point()
        assert self.y.is_floating_point()
        assert k >= 1
        pairs = all_distances(x, self.y, self.metric)
        if y is None:
            pairs[..., np.eye(x.shape[-2], dtype=bool)] = np.nan
        # NaN sorts last. Index -1 finds one too.
        self.pairs = np.concatenate([pairs, np.full((*pairs.shape[:-1], k), np.nan)], -1)
        order = np.argsort(self.pairs, kind="stable")[..., :k]
        self.indices = np.where(np.isnan(self.distances_at(order)), -1, order)
        self.is_lost = _has_no_distances(x, self.metric)[..., None]

    def distances_at(self, indices):
        return np.take_along_axis(self.pairs, indices, -1)

    @np.errstate(over="ignore")
    def result(self, indices=None):
        indices = self.indices if indices is None else indices
        missing = np.where(self.is_lost, np.nan, np.inf)
        distances = np.where(indices < 0, missing, self.distances_at(indices)).astype(np.float64)
        return to_torch(distances, self.dtype), to_torch(indices, torch.int64)

    @np.errstate(invalid="ignore")
    def nearest_to(self, result):
        """The right result, but with the picks of `result` where only rounding tells them apart."""
        _, picks = result
        if picks.is_meta or picks.shape != self.indices.shape:
            return self.result()
        picks = picks.cpu().numpy()
        theirs, ours = self.distances_at(picks), self.distances_at(self.indices)
        rounding = 8 * torch.finfo(torch.promote_types(self.dtype, torch.float32)).eps
        if self.metric == "angle":
            is_near_tie = (abs(theirs - ours) <= rounding * (1 + ours)) & self._differ(picks)
        else:
            is_near_tie = (
                (abs(theirs - ours) <= rounding * ours) & (theirs != ours) & (ours < np.inf)
            )
        # Once two picks have swapped, those that tie with either may have moved too.
        may_swap = is_near_tie.any(-1, keepdims=True) & (
            abs(theirs - ours) <= rounding * (1 + ours)
        )
        in_order = np.sort(picks)
        repeats = (in_order[..., 1:] == in_order[..., :-1]) & (in_order[..., 1:] >= 0)
        may_swap &= ~repeats.any(-1, keepdims=True)
        return self.result(np.where(may_swap, picks, self.indices))

    def _differ(self, picks):
        """Whether each pick is another row of y than the right one, and not just another index."""
        y = to_numpy(self.y)
        y = np.concatenate([y, np.zeros((*y.shape[:-2], 1, y.shape[-1]))], -2)
        y = np.broadcast_to(y[..., None, :, :], (*picks.shape[:-1], *y.shape[-2:]))
        rows = [np.take_along_axis(y, indices[..., None], -2) for indices in (picks, self.indices)]
        return (rows[0] != rows[1]).any(-1)


def nearest(x, y=None, k=1, metric="euclidean"):
    return Neighbours(x, y, k, metric).result()


def dominance_sum(x, y, weight=None):
    common = torch.promote_types(x.dtype, y.dtype)
    x, y = (to_numpy(points.to(common)) for points in (x, y))
    assert x.shape[-1] == y.shape[-1]
    is_below = (y[..., None, :, :] <= x[..., :, None, :]).all(-1)
    if weight is None:
        return to_torch(is_below.sum(-1), torch.int64)
    with np.errstate(invalid="ignore"):
        sums = np.where(is_below, to_numpy(weight)[..., None, :], 0).sum(-1)
    return to_torch(sums, weight.dtype if weight.is_floating_point() else torch.int64)
