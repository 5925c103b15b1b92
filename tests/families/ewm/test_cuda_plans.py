"""Inputs on either side of each choice that the CUDA launch plans make. They hold on any device."""

import pytest
import torch

from tests.families.ewm import reference
from tests.support.checks import Match, assert_matches, on_cpu
from tests.support.table import check
from tests.support.tensors import Maker, gappy

pytestmark = pytest.mark.cuda_plans

# Along dim 1: a batch and a chunk, threads along lines and across, and a block, each just exceeded.
SHAPES = [(3, 8, 1), (3, 9, 1), (2, 128, 7), (2, 129, 8), (128, 3, 1), (1, 17, 129), (43, 257, 1)]
for_each_number_type = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


@pytest.mark.quick
@for_each_number_type
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_ewm_in_chunks_and_blocks(shape, dtype, device):
    x = Maker(dtype, device, gappy(0.3))(*shape)
    for function in ("mean", "std"):
        check(f"ewm.{function}", x, function, 0.02, 1)


@pytest.mark.parametrize("length", [64 * 128, 64 * 128 + 1])
def test_ewm_in_one_group_of_chunks_and_in_two(length, device):
    check("ewm.var", Maker(device=device, values=gappy(0.3))(length, 2), "var", 0.001, 0)


@pytest.mark.parametrize("shape", [*SHAPES, (1, 64 * 128 + 1, 2)], ids=str)
@pytest.mark.parametrize("reverse", [False, True])
def test_ewm_carries_both_ways(shape, reverse, device):
    make = Maker(torch.float64, device)
    sample = make(*shape), make(*shape, domain=lambda x: 1 - x.abs() / 100), 1, reverse
    actual = torch.ops.evox_ops._ewm_carry(*sample)
    assert_matches(actual, reference.carry(*on_cpu(sample)), Match.UP_TO_ROUNDING)


@pytest.mark.cuda
@pytest.mark.parametrize("length", [2**24, 2**24 + 1])
def test_ewm_in_the_shortest_chunks_and_in_longer_ones(length):
    x = Maker(values=gappy(0.3))(length)
    actual, expected = (torch.ops.evox_ops.ewm(each, "std", 1e-4) for each in (x.cuda(), x))
    assert_matches(actual, expected, Match.UP_TO_ROUNDING)
