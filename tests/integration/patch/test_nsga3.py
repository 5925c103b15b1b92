"""Our NSGA-III, which draws other random numbers than EvoX's, against the paper's loop."""

import collections

import pytest
import torch
from torch.nn.functional import normalize

from evox_ops._evox import nsga3


def niching_by_loop(niches, counts, waiting, places):
    """The niches' sorted sizes after the paper's loop, whatever its random choices."""
    waiting = collections.Counter(niches[waiting].tolist())
    for _ in range(places):
        emptiest = min(+waiting, key=counts.__getitem__)
        counts[emptiest] += 1
        waiting[emptiest] -= 1
    return sorted(counts)


@pytest.mark.parametrize("count", [7, 30, 90, 150])
def test_nsga3_fills_the_emptiest_niches_and_an_empty_one_with_its_nearest_point(count):
    # With these extremes, normalising only undoes the scale and the shift.
    unit_costs = torch.cat([torch.eye(3), normalize(torch.rand(197, 3), p=1)]).double()
    rank = torch.cat([torch.zeros(3), torch.randint(3, (197,))]).int()
    directions = normalize(torch.rand(25, 3)).double()
    chosen = nsga3.survivors(unit_costs * torch.tensor([1, 50, 0.1]) - 4, rank, directions, count)

    along = unit_costs @ directions.T
    distances, niches = (unit_costs.square().sum(-1, keepdim=True) - along.square()).min(-1)
    last = rank.sort().values[count - 1]
    is_chosen = torch.zeros(200, dtype=torch.bool).index_fill(0, chosen, True)
    assert is_chosen.sum() == count
    assert torch.equal(is_chosen[rank != last], rank[rank != last] < last)
    counts = niches[rank < last].bincount(minlength=25)
    sizes = niches[chosen].bincount(minlength=25)
    places = count - int(counts.sum())
    assert sorted(sizes.tolist()) == niching_by_loop(niches, counts.tolist(), rank == last, places)
    for niche in ((counts == 0) & (sizes > 0)).nonzero():
        assert is_chosen[distances.where((niches == niche) & (rank == last), torch.inf).argmin()]
