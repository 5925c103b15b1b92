"""dominance_sum: ties, the edges of each dtype, and how weights add up."""

from math import inf, nan

import pytest
import torch

from evox_ops import dominance_sum
from tests.contracts.test_memory import peak_bytes
from tests.families.search.test_nearest import KINDS, SCAN_QUERIES, TREE_QUERIES, assert_close
from tests.support.checks import assert_matches, assert_same_bits, refuses
from tests.support.known_answers import floats, integers
from tests.support.table import BY_NAME
from tests.support.tensors import INTEGERS, limits


def check(*sample):
    result = dominance_sum(*sample)
    BY_NAME["dominance_sum"].check(result, sample)
    return result


@pytest.mark.quick
def test_counts_the_rows_that_are_no_greater(device):
    x, y = floats([[1, 1], [0, 5]]).to(device), floats([[0, 0], [1, 1], [2, 0]]).to(device)
    assert_matches(dominance_sum(x, y), integers([2, 1]))
    assert_matches(dominance_sum(x, y, floats([0.5, 2, 8]).to(device)), floats([2.5, 0.5]))


@pytest.mark.parametrize("kind", KINDS)
def test_tree_and_scan_give_the_reference(kind, device):
    x, y = KINDS[kind](TREE_QUERIES + 280, 3).float().to(device).split(TREE_QUERIES)
    for weight in (None, torch.rand(len(y), device=device)):
        assert check(x, y, weight).any()
        check(x[:SCAN_QUERIES], y, weight)


@pytest.mark.parametrize("columns", [1, 2, 4, 7, 8, 9, 16, 17, 31, 64, 128])
def test_each_column_decides(columns, device):
    """Row j of y is too high in column j alone, and row i of x makes up for column i alone."""
    steps = torch.eye(columns, device=device)
    weight = torch.arange(1, columns + 1, device=device)
    assert_matches(dominance_sum(steps, steps, weight), weight)


@pytest.mark.cpu_kernels
def test_deep_tree_has_the_same_bits_on_any_number_of_threads(set_num_threads):
    x, y, weight = torch.rand(600, 3), torch.rand(9000, 3), torch.rand(9000).double()
    results = []
    for threads in (1, 3):
        set_num_threads(threads)
        results.append(dominance_sum(x, y, weight))
    assert_same_bits(*results)
    BY_NAME["dominance_sum"].check(results[0][::6], (x[::6], y, weight))


@pytest.mark.parametrize("dtype", [*INTEGERS, torch.float32], ids=str)
def test_extreme_values_compare_exactly(dtype, device):
    low, high = limits(dtype)
    next_highest = torch.finfo(dtype).max if dtype.is_floating_point else high - 1
    points = torch.tensor([[low], [next_highest], [high]], dtype=dtype, device=device)
    assert dominance_sum(points, points).tolist() == [1, 2, 3]
    assert dominance_sum(points, points[:0]).tolist() == [0, 0, 0]


def test_a_weight_counts_only_where_its_row_matches(device):
    y = floats([[0], [nan], [2], [3]]).to(device)
    sums = dominance_sum(y, y, floats([1, nan, inf, nan]).to(device))
    assert_matches(sums, floats([1, 0, inf, nan]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_long_sums_keep_their_digits(dtype, device):
    y = torch.rand(50_000, 1, device=device)
    weight = torch.full((len(y),), 0.1, dtype=dtype, device=device)
    x = floats([[0.5], [1]]).to(device)
    counts = (y.flatten() <= x).sum(1).cpu()
    assert_close(dominance_sum(x, y, weight), counts.double() * weight[0].item(), units=8)


def test_integer_weights_wrap_in_int64(device):
    y = torch.zeros(3, 1, device=device)
    assert dominance_sum(y[:1], y, integers([2**62, 2**62, 1]).to(device)).item() == 1 - 2**63


def test_memory_is_linear(device, set_num_threads):
    set_num_threads(1)
    x, y = torch.rand(400, 3, device=device), torch.rand(500, 3, device=device)
    assert peak_bytes(lambda: dominance_sum(x, y), device) <= 3 * (x.nbytes + y.nbytes)


def test_result_has_no_gradient():
    x, weight = torch.rand(3, 2, requires_grad=True), torch.rand(3, requires_grad=True)
    assert not dominance_sum(x, x, weight).requires_grad


@pytest.mark.quick
@pytest.mark.parametrize(
    ("error", "argument", "options"),
    [
        (ValueError, "x", {"x": torch.ones(2)}),
        (ValueError, "y", {"y": torch.ones(4, 3)}),
        (TypeError, "y", {"y": None}),
        (ValueError, "weight", {"weight": torch.ones(3)}),
        (ValueError, "weight", {"weight": torch.ones(())}),
        (ValueError, "weight", {"weight": torch.ones(3, 4)}),
        (TypeError, "weight", {"weight": 1.0}),
    ],
)
def test_bad_arguments(error, argument, options):
    with refuses("dominance_sum", error, argument):
        dominance_sum(**{"x": torch.ones(2, 3, 2), "y": torch.ones(4, 2)} | options)
