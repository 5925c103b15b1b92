"""Inputs on either side of each choice that the CUDA launch plans make. They hold on any device."""

import pytest
import torch

import evox_ops
from tests.support.table import check
from tests.support.tensors import Maker, ordinary, special

pytestmark = pytest.mark.cuda_plans


@pytest.mark.parametrize("points", [31, 32, 33, 1024, 1025, 2048, 2081])
@pytest.mark.parametrize("values", [ordinary, special])
def test_one_tile_or_several(points, values, device):
    check("non_dominate_rank", Maker(device=device, values=values)(2, points, 3))
    make = Maker(torch.float64, device, values)
    check("non_dominate_rank", make(points, 4), make(points, values=special), True)


@pytest.mark.quick
@pytest.mark.parametrize("points", [70, 1060])
def test_few_fronts_across_warps_and_tiles(points, device):
    make = Maker(torch.bool, device)
    check("non_dominate_rank", make(points, 2))
    check("crowding_distance", Maker(device=device)(points, 2))


def test_a_front_for_each_point(device):
    chain = torch.randperm(1100, device=device)
    assert torch.equal(evox_ops.non_dominate_rank(chain[:, None].expand(-1, 2)), chain.int())
