"""Inputs on either side of each choice that the CUDA launch plans make. They hold on any device."""

import pytest
import torch

import evox_ops
from tests.families.search.table import METRICS
from tests.support.cuda_host import model
from tests.support.table import check
from tests.support.tensors import LAYOUTS, Maker, ordinary, special

pytestmark = pytest.mark.cuda_plans


def check_both(make, x_shape, y_shape, k=2, metric="euclidean"):
    x, y = make(*x_shape), make(*y_shape)
    check("nearest", x, y, k, metric)
    check("dominance_sum", x, y)
    check("dominance_sum", x, y, make(*y_shape[:-1], values=ordinary))


@pytest.mark.parametrize("queries", [31, 32, 33, 128, 129, 290])
def test_one_block_of_queries_or_several(queries, device):
    check_both(Maker(device=device), (2, queries, 2), (2, 40, 2))


@pytest.mark.parametrize("candidates", [31, 32, 33, 256, 257, 1030])
@pytest.mark.parametrize("values", [ordinary, special])
def test_one_group_and_one_part_or_several(candidates, values, device):
    check_both(Maker(device=device, values=values), (2, 3, 2), (2, candidates, 2), k=5)


@pytest.mark.quick
@pytest.mark.parametrize("columns", [32, 33, 65])
def test_a_tile_may_end_within_a_group(columns, device):
    check_both(Maker(device=device), (40, columns), (60, columns))


@pytest.mark.parametrize(
    ("dtype", "k"),
    [*((torch.float32, k) for k in (1, 2, 16, 17)), (torch.float64, 8), (torch.float64, 9)],
)
def test_neighbours_in_registers_or_in_memory(dtype, k, device):
    """The points tie often, and the candidates come in two parts."""
    make = Maker(dtype, device)
    for metric in METRICS:
        check("nearest", make(5, 3), make(300, 3), k, metric)
    check("nearest", *(make(rows, 2, domain=torch.round) for rows in (5, 300)), k)
    check("nearest", make(40, 2, domain=torch.round), None, k)


def test_sets_that_broadcast_in_turn(device):
    make = Maker(device=device, layout=LAYOUTS)
    for metric in METRICS:
        check_both(make, (2, 1, 3, 1, 4, 2), (3, 3, 2, 5, 2), metric=metric)
        check("nearest", make(2, 3, 4, 2), None, 1, metric)
    check("dominance_sum", make(2, 1, 4, 2), make(5, 2), make(3, 5))


@pytest.mark.parametrize(
    ("sets", "queries", "candidates", "k", "is_sliced"),
    [
        (1, 1, 2047, 2, False),
        (1, 1, 2048, 2, True),
        (1, 128, 2048, 1, True),
        (1, 129, 2048, 1, False),
        (33, 4, 2048, 1, True),
        (26, 5, 2048, 1, False),
        (1, 1, 2048, 512, True),
        (1, 1, 2048, 513, False),
        (1, 8, 2048, 256, True),
        (1, 8, 2048, 257, False),
    ],
)
def test_scan_or_slices(sets, queries, candidates, k, is_sliced, device):
    make = Maker(device=device)
    x, y = make(sets, queries, 2), make(sets, candidates, 2)
    check("nearest", x, y, k)
    check("dominance_sum", x, y)
    if model.IS_LOADED:
        trace = model.trace(lambda: evox_ops.nearest(x, y, k))
        assert (trace.threads_in("FoldSlices") > 0) == is_sliced


@pytest.mark.skipif(not model.IS_LOADED, reason="needs the host model")
@pytest.mark.parametrize("search", [evox_ops.nearest, evox_ops.dominance_sum])
def test_one_query_fills_a_device(search):
    x, y = torch.empty(1, 3), torch.empty(10**6, 3)
    assert model.trace(lambda: search(x, y)).threads_in("FoldSlices") >= 10**5


@pytest.mark.quick
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("values", [ordinary, special])
def test_slices_of_sets_that_broadcast(values, dtype, device):
    make = Maker(dtype, device, values, LAYOUTS)
    for metric in METRICS:
        check_both(make, (2, 2), (2, 2049, 2), 3, metric)


@pytest.mark.parametrize(("candidates", "k"), [(4100, 5), (65_537, 64)])
def test_ties_across_slices_in_two_launches_or_three(candidates, k, device):
    make = Maker(device=device)
    check("nearest", *(make(rows, 2, domain=torch.round) for rows in (1, candidates)), k)


def test_slices_with_few_numbers_or_extreme_ones(device):
    make = Maker(device=device)
    x, y = make(2, 2), make(2100, 2)
    for scale in (1e-30, 1e30):
        check("nearest", x * scale, y * scale, 3)
    y[1:-1] = torch.nan
    check("nearest", x, y, 3)
    make = Maker(torch.int64, device, special)
    check("dominance_sum", make(2, 2), make(2100, 2), make(2100))
