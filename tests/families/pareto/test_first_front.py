"""`_first_front`, which has a sweep of its own for three objectives."""

import pytest
import torch

from tests.families.pareto.reference import first_front as expected
from tests.families.pareto.table import LARGE_SHAPES, SMALL_SHAPES, mostly_one_front
from tests.support.checks import assert_matches
from tests.support.tensors import LAYOUTS, Maker, gappy, ordinary, special

first_front = torch.ops.evox_ops._first_front


@pytest.mark.parametrize("dtype", [torch.float32, torch.int16], ids=str)
@pytest.mark.parametrize("values", [ordinary, special])
def test_is_rank_0(dtype, values, device):
    make = Maker(dtype, device, values, LAYOUTS)
    for shape in SMALL_SHAPES + LARGE_SHAPES:
        costs = make(*shape)
        assert_matches(first_front(costs), expected(costs.cpu()), sample=[costs])


@pytest.mark.quick
@pytest.mark.parametrize("decimals", [1, 6])
def test_wide_front_of_three_objectives_with_ties_and_failures(decimals, device):
    costs = mostly_one_front(Maker()(700, 3, values=gappy(0.02))).round(decimals=decimals)
    is_first = expected(costs)
    assert 20 < is_first.sum() < 680
    assert_matches(first_front(costs.to(device)), is_first)


def test_rows_with_a_nan_are_first_only_without_others(device):
    costs = torch.tensor([[torch.nan, 0, 0], [0, torch.nan, 0], [9, 9, 9]], device=device)
    assert first_front(costs).tolist() == [False, False, True]
    assert first_front(costs[:2]).tolist() == [True, True]


def test_vmap_and_compiling(compiled, device):
    costs = Maker(device=device)(40, 4, 3).requires_grad_()
    each = expected(costs.detach().cpu().transpose(0, 1))
    assert_matches(torch.vmap(first_front, 1)(costs), each)
    assert_matches(compiled(lambda x: first_front(x), dynamic=True)(costs[:, 0]), each[0])
