"""Inputs on either side of each choice that the CUDA launch plans make. They hold on any device."""

import pytest
import torch

import evox_ops
from tests.families.reduce.table import input_for
from tests.support.table import check
from tests.support.tensors import Maker, contiguous, cropped, special, transposed

pytestmark = pytest.mark.cuda_plans


def check_reduce(function, make, shape, dim):
    check(f"reduce.{function}", input_for(function, make, shape), function, dim)


@pytest.mark.parametrize("function", ["sum", "log_sum_exp", "argmin", "std"])
@pytest.mark.parametrize("layout", [contiguous, transposed, cropped])
def test_each_size_of_a_team_and_one_or_two_passes(function, layout, device):
    make = Maker(device=device, layout=layout)
    for length in (7, 8, 9, 17, 33, 65, 129, 256, 257, 513, 1025, 2048, 2049, 8192, 8193):
        check_reduce(function, make, (3, length), 1)
    for lines in (1, 2, 9, 32, 33):
        check_reduce(function, make, (lines, 257), 1)


@pytest.mark.quick
@pytest.mark.parametrize("dim", [0, 1])
def test_first_of_tied_picks_across_warps_and_blocks(dim, device):
    make = Maker(device=device, values=special)
    for shape in [(3, 8300), (300, 37)]:
        check_reduce("argmax", make, shape, dim)
        check_reduce("sum", Maker(torch.int32, device), shape, dim)


@pytest.mark.parametrize("function", ["sum", "argmax"])
def test_reduced_dims_that_do_not_merge(function, device):
    check_reduce(function, Maker(device=device, values=special), (67, 3, 71), [0, 2])
    check_reduce(function, Maker(device=device, values=special), (71, 3, 2), [0, 2])
    make = Maker(torch.int8, device, special, transposed)
    check_reduce(function, make, (2,) * 13, list(range(0, 13, 2)))


@pytest.mark.parametrize("shape", [(2**21 + 5,), (2**17, 17), (17, 2**17)])
def test_several_batches_for_each_thread(shape, device):
    x = torch.randint(100, shape, dtype=torch.uint8)
    assert torch.equal(evox_ops.reduce(x.to(device), "sum", 0).cpu(), x.sum(0))


def test_three_passes(device):
    """No loops merge, so the first pass leaves the 2^15 states that a block takes, or more."""
    x = torch.randint(100, (9,) * 5 + (10,), dtype=torch.uint8)
    for inside in [(slice(8),) * 6, (slice(9),) + (slice(8),) * 4 + (slice(9),)]:
        assert evox_ops.reduce(x.to(device)[inside], "sum") == x[inside].sum()


@pytest.mark.parametrize("layout", [contiguous, transposed])
@pytest.mark.parametrize("length", [3, 8193])
def test_only_some_results_are_rescaled(length, layout, device):
    scales = torch.tensor([1, 2.0**100, 2.0**-100, 0, 1], dtype=torch.float64)
    x = torch.rand(5, length, dtype=torch.float64).float() * scales.float()[:, None]
    result = evox_ops.reduce(Maker(device=device, layout=layout).place(x), "l2", 1)
    torch.testing.assert_close(result.cpu(), x.double().norm(dim=1).float(), rtol=1e-6, atol=0)
