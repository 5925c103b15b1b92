"""Inputs on either side of each choice that the CUDA launch plans make. They hold on any device."""

import pytest
import torch

import evox_ops
from tests.families.window.table import Geometry, window_sample
from tests.support.cuda_host import model
from tests.support.table import BY_NAME, check
from tests.support.tensors import Maker, sparse

pytestmark = pytest.mark.cuda_plans


def check_window(computation, make, geometry):
    check(f"reduce_window.{computation}", *window_sample(make, computation, geometry))


def check_sums(device, size, inner, width, stride=1, pads=(0, 0), base_dilation=1, dilation=1):
    """Integer sums show any element that is missed or taken twice."""
    padding = [(0, 0), pads, (0, 0)]
    dilations = [1, base_dilation, 1], [1, dilation, 1]
    geometry = Geometry([2, size, inner], [1, width, 1], [1, stride, 1], padding, *dilations)
    for dtype in (torch.int32, torch.int64):
        check_window("add", Maker(dtype, device), geometry)


@pytest.mark.parametrize("width", [16, 17, 33, 34, 51, 208])
@pytest.mark.parametrize(("base_dilation", "dilation"), [(1, 1), (1, 3), (2, 1), (4, 6)])
def test_direct_windows_strips_and_holes(width, base_dilation, dilation, device):
    for size in (width * dilation + 9, width * dilation + 12):
        check_sums(device, size, 2, width, 5, (width, width), base_dilation, dilation)


@pytest.mark.parametrize(
    ("inner", "width"),
    [(1, 1024), (1, 1025), (1, 2048), (1, 2049), (3, 513), (9, 128), (9, 129), (9, 257), (33, 33)],
)
def test_strips_with_and_without_a_gap(inner, width, device):
    x = torch.randint(1000, (3 * width + 7, inner), device=device)
    totals = torch.nn.functional.pad(x, (0, 0, width, 5)).cumsum(0)
    for dtype in (torch.int32, torch.int64):
        sums = evox_ops.reduce_window(
            x.to(dtype), 0, "add", [width, 1], None, [(width - 1, 5), (0, 0)]
        )
        assert torch.equal(sums.long(), totals[width:] - totals[:-width])
        columns = x.to(dtype).repeat_interleave(2, 0)
        pads = [(2 * width - 2, 10), (0, 0)]
        dilated = evox_ops.reduce_window(columns, 0, "add", [width, 1], [7, 1], pads, None, [2, 1])
        assert torch.equal(dilated, sums.repeat_interleave(2, 0)[::7])


@pytest.mark.quick
@pytest.mark.parametrize(("size", "pads"), [(2049, (0, 0)), (9000, (249, 300)), (4500, (-7, 0))])
def test_dense_strips(size, pads, device):
    x = torch.randint(1000, (2, size), device=device).float()
    totals = torch.nn.functional.pad(torch.nn.functional.pad(x, pads).cumsum(1), (1, 0))
    sums = evox_ops.reduce_window(x, 0, "add", [1, 250], padding=[(0, 0), pads])
    assert torch.equal(sums, totals[:, 250:] - totals[:, :-250])


@pytest.mark.parametrize(
    ("size", "inner", "width", "is_raw"),
    [
        (491, 5, 17, False),  # half a strip's rows, and more
        (492, 5, 17, True),
        (1100, 4, 17, False),  # half a sector of columns
        *((1100, 9, width, True) for width in (31, 32, 33, 527)),
        pytest.param(1100, 9, 250, True, marks=pytest.mark.quick),
        (1100, 9, 528, False),  # a gap
    ],
)
def test_raw_strips_down_columns(size, inner, width, is_raw, device):
    x = torch.randint(1000, (2, size, inner), device=device).float()
    totals = torch.nn.functional.pad(x, (0, 0, width, 5)).cumsum(1)

    def sums():
        padding = [(0, 0), (width - 1, 5), (0, 0)]
        return evox_ops.reduce_window(x, 7, "add", [1, width, 1], None, padding)

    assert torch.equal(sums(), totals[:, width:] - totals[:, :-width] + 7)
    if model.IS_LOADED:
        assert ("FoldRawStrips" in model.trace(sums).launches[-1].kernel) == is_raw


@pytest.mark.parametrize("computation", ["max", "min", "fmax", "fmin", "mul"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_each_computation_in_raw_strips(computation, dtype, device):
    """Dilation also puts strips side by side, and a second dim makes them read or write states."""
    make = Maker(dtype, device, sparse)
    check_window(computation, make, Geometry([600, 7], [40, 1], padding="SAME"))
    check_window(computation, make, Geometry([600, 22], [18, 17]))
    check_window(computation, make, Geometry([18, 600, 5], [17, 18, 1]))
    check_window(computation, make, Geometry([3000], [20], [1], [(9, 30)], [1], [5]))


@pytest.mark.parametrize("stride", [40, 79, 80, 600])
def test_strips_of_one_output(stride, device):
    check_sums(device, 1900, 1, 40, stride)
    check_sums(device, 1900, 9, 300, stride, (20, 20))


@pytest.mark.parametrize("width", [4300, 3 * 4300, 2**60])
def test_gaps_whose_runs_have_gaps(width, device):
    x = torch.randint(1000, (9000, 8), device=device)
    totals = torch.nn.functional.pad(x.cumsum(0), (0, 0, 1, 0))
    starts = (torch.arange(9000, device=device) + 1 - width).clamp(min=0)
    result = evox_ops.reduce_window(x, 0, "add", [width, 1], padding=[(width - 1, 0), (0, 0)])
    assert torch.equal(result, totals[1:] - totals[starts])


@pytest.mark.quick
@pytest.mark.parametrize("computation", ["max", "logaddexp"])
def test_wide_windows_over_the_states_of_an_earlier_pass(computation, device):
    make = Maker(device=device, values=sparse) if computation == "max" else Maker(device=device)
    check_window(computation, make, Geometry([23, 29], [18, 19], padding="SAME"))
    check_sums(device, 700, 9, 300, 1, (20, 20))
    check_sums(device, 1500, 1, 700)


@pytest.mark.quick
def test_first_pick_wins_among_the_states_of_an_outer_dim(device):
    x = torch.zeros(2, 2, 2, dtype=torch.float64, device=device)
    x[1, 0, 0] = x[0, 1, 1] = 1
    picks = torch.ops.evox_ops._window_picks(x, x.new_zeros(()), "max", [2, 1, 0, 0, 1, 1] * 3)
    assert picks.item() == 3


@pytest.mark.parametrize("window", [[5, 1, 5, 1], [5, 1, 6, 1], [2, 3, 2, 1], [2, 3, 2, 2]])
@pytest.mark.parametrize("strides", [[1, 1, 1, 1], [2, 1, 1, 1], [1, 1, 2, 1]])
def test_two_dims_at_once_in_either_order(window, strides, device):
    check_window("add", Maker(torch.int32, device), Geometry([9, 4, 8, 3], window, strides, "SAME"))


def weighted_gradient(function, operand, *rest):
    out = function(operand.requires_grad_(), *rest)
    weights = torch.arange(out.numel(), dtype=out.dtype, device=out.device).view_as(out) + 1
    return torch.autograd.grad(out, operand, weights, create_graph=True)[0]


@pytest.mark.parametrize(
    ("computation", "geometry"),
    [
        pytest.param("mul", Geometry([9], [8]), id="one_chunk"),
        pytest.param("mul", Geometry([2, 40, 3], [1, 5, 1], [1, 2, 1]), id="even_and_odd_chunks"),
        pytest.param("mul", Geometry([41], [4], [2], [(5, 5)], [2], [3]), id="several_lines"),
        pytest.param("mul", Geometry([9], [9], [9], [(90, 90)]), id="more_chunks_than_workers"),
        pytest.param("max", Geometry([400, 9], [140, 1], padding="SAME"), id="picks_in_a_gap"),
        pytest.param("logaddexp", Geometry([2, 90], [1, 20]), id="a_shift_for_each_output"),
    ],
)
def test_gradients(computation, geometry, device):
    x, *rest = window_sample(Maker(torch.float64, device), computation, geometry)
    op = BY_NAME[f"reduce_window.{computation}"]
    expected = weighted_gradient(op.reference, x.detach().cpu(), *rest)
    torch.testing.assert_close(weighted_gradient(op.function, x, *rest).cpu(), expected)


@pytest.mark.parametrize(
    "shape",
    [(8, 1), (9, 1), (2048, 1), pytest.param((2049, 1), marks=pytest.mark.quick), (4200, 33)],
)
def test_scans_of_a_whole_lines_product_and_their_jets(shape, device):
    x = 1 + torch.randn(2, *shape, dtype=torch.float64, device=device) / 50

    def derivatives(product):
        first = weighted_gradient(product, x)
        return first, torch.autograd.grad(first, x, x.detach().flip(1))[0]

    torch.testing.assert_close(
        derivatives(lambda x: evox_ops.reduce_window(x, 1, "mul", [1, shape[0], 1])),
        derivatives(lambda x: x.prod(1, keepdim=True)),
    )
