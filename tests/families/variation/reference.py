"""The results of calls that leave nothing to chance. `model.py` has those of any call."""

import torch

from tests.families.pareto.reference import crowding_distance, non_dominate_rank
from tests.families.sort.reference import lexsort


def _is(number, value):
    return bool((torch.as_tensor(value) == number).all())


def _clamp(x, lb, ub):
    return x.clamp(*(torch.as_tensor(bound).to(x.dtype) for bound in (lb, ub)))


def _widened(x):
    return x.to(torch.promote_types(x.dtype, torch.float32))


def best_row(keys, count, size=2):
    """In a tournament so large that every row takes part."""
    *batch, rows = keys[0].shape
    if count == 0:
        return torch.empty(*batch, 0, dtype=torch.int64)
    assert (1 - 1 / rows) ** size < 1e-13
    return lexsort(keys)[..., :1].expand(*batch, count)


def parents(x, pro_c=1.0, dis_c=20.0):
    half = x.shape[-2] // 2
    assert _is(0, torch.as_tensor(pro_c).expand(x.shape)[..., :half, :])
    return x[..., : 2 * half, :]


def clamped(x, lb, ub, pro_m=1.0, dis_m=20.0):
    assert _is(0, pro_m) or _is(0, ub - lb)
    return _clamp(x, lb, ub)


def mutants(x, donors, weight, rate, lb, ub):
    assert _is(1, rate) or x.shape[-1] == 1
    rows = donors.expand(*x.shape[:-1], -1).split(1, -1)
    base, *others = (_widened(x).gather(-2, row.expand(x.shape)) for row in rows)
    differences = sum(b - c for b, c in zip(others[::2], others[1::2], strict=True))
    return _clamp(base + weight * differences, lb, ub).to(x.dtype)


def drift(x, velocity, personal_best, global_best, w, phi_p, phi_g, lb, ub):
    """With no pull, the bests show only where they are not finite."""
    assert _is(0, phi_p)
    assert _is(0, phi_g)
    start = _widened(x)
    step = w * velocity.to(start.dtype) + 0 * (personal_best - start) + 0 * (global_best - start)
    return _clamp(start + step, lb, ub).to(x.dtype), step.to(x.dtype)


def take_rows(parts, rows):
    return torch.cat(parts)[rows]


def keep_better(points, costs, trials, trial_costs):
    assert points.dim() == 2
    assert trials.shape == points.shape
    assert costs.shape == trial_costs.shape == points.shape[:1]
    has_won = trial_costs < costs
    rows = torch.arange(len(points)) + len(points) * has_won
    return take_rows([points, trials], rows), take_rows([costs, trial_costs], rows), has_won


def crowded_selection(parts, costs, count):
    assert costs.dim() == 2
    assert 1 <= count <= len(costs)
    rank = non_dominate_rank(costs)
    crowding = crowding_distance(costs, rank == rank.sort().values[count - 1])
    chosen = lexsort([-crowding, rank])[:count]
    return take_rows(parts, chosen), costs[chosen], rank[chosen], crowding[chosen]
