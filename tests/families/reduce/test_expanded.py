"""Reductions of expanded tensors with more elements than could ever be visited."""

import math

import pytest
import torch

import evox_ops
from tests.support.checks import Match, assert_matches
from tests.support.tensors import Maker, special

pytestmark = pytest.mark.cpu_kernels

# Odd, and too large for a float64 to tell.
COPIES = 2**54 + 1
ROWS = [[3, -1, 2], [-1, 1, 1]]


def wrapped(number):
    return (number + 2**63) % 2**64 - 2**63


EXACT = {
    "sum": lambda row: sum(row) * COPIES,
    "sum_square": lambda row: sum(x * x for x in row) * COPIES,
    "l1": lambda row: sum(map(abs, row)) * COPIES,
    "max": max,
    "min": min,
}
REAL = {
    "average": lambda row: sum(row) / len(row),
    "l2": lambda row: math.sqrt(sum(x * x for x in row) * COPIES),
    "log_sum": lambda row: math.log(sum(row) * COPIES),
    "log_sum_exp": lambda row: math.log(sum(map(math.exp, row)) * COPIES),
}


def reduce_rows(function, dtype, device):
    """One dim that is kept and one that is reduced are expanded."""
    x = torch.tensor(ROWS, dtype=dtype, device=device)[:, None].expand(2, 2, COPIES, 3)
    first, second = evox_ops.reduce(x, function, [2, 3])
    assert torch.equal(first, second)
    return first


@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("function", EXACT | REAL)
def test_values(function, dtype, device):
    result = reduce_rows(function, dtype, device)
    assert result.dtype == evox_ops.reduce(torch.ones(1, dtype=dtype), function).dtype
    expected = [(EXACT | REAL)[function](row) for row in ROWS]
    assert_matches(result, torch.tensor(expected, dtype=result.dtype), Match.UP_TO_ROUNDING)


def test_products(device):
    integers = [wrapped(pow(math.prod(row), COPIES, 2**64)) for row in ROWS]
    assert reduce_rows("multiply", torch.int8, device).tolist() == integers
    assert reduce_rows("multiply", torch.float32, device).tolist() == [-math.inf, -1]
    threes = torch.tensor(3, device=device).expand(COPIES)
    assert evox_ops.reduce(threes, "multiply") == wrapped(pow(3, COPIES, 2**64))


@pytest.mark.parametrize("function", ["argmax", "argmin"])
def test_index_is_that_of_the_first_copy(function, device):
    x = Maker(device=device)(4, 5, 1, 7)
    picks = getattr(torch, function)(x.flatten(1), 1)
    result = evox_ops.reduce(x.expand(4, 5, 2**40, 7), function, [1, 2, 3])
    assert torch.equal(result, picks // 7 * 7 * 2**40 + picks % 7)


def test_nanmin(device):
    column = Maker(device=device, values=special)(20, 1)
    values, indices = evox_ops.nanmin(column.expand(20, 2**40), keepdim=True)
    assert torch.equal(values, column.where(~column.isnan(), math.inf))
    assert not indices.any()
