"""nearest on the inputs that are hard for a search: ties, extreme scales and awkward shapes."""

import math
from math import inf, nan, pi

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import gradcheck, gradgradcheck

from evox_ops import nearest
from tests.contracts.test_memory import peak_bytes
from tests.families.search.table import METRICS
from tests.support.checks import assert_matches, assert_same_bits, import_with, refuses
from tests.support.known_answers import floats
from tests.support.table import BY_NAME
from tests.support.tensors import Maker, drawn_from

for_each_metric = pytest.mark.parametrize("metric", METRICS)
for_each_width = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)

# On the CPU so many queries get a tree, and so few are scanned.
TREE_QUERIES, SCAN_QUERIES = 800, 9


def check(*sample):
    result = nearest(*sample)
    BY_NAME["nearest"].check(result, sample)
    return result


def assert_close(actual, expected, units=4):
    """Relatively, to so many units of rounding."""
    expected = torch.as_tensor(expected, dtype=torch.float64).to(actual.dtype)
    rtol = units * torch.finfo(actual.dtype).eps
    torch.testing.assert_close(actual.cpu(), expected.expand_as(actual), rtol=rtol, atol=0)


def grid(rows, columns):
    return torch.randint(-3, 4, (rows, columns)).double()


def spoiled(rows, columns):
    specials = drawn_from([nan, inf, -inf, 0.0], (rows, columns), torch.float64, None)
    return torch.randn(rows, columns).double().where(torch.rand(rows, columns) > 0.1, specials)


# Each gives float64 points, from their shape.
KINDS = {
    "random": lambda *shape: torch.randn(shape).double(),
    "ties": grid,
    "repeated": lambda rows, columns: torch.eye(columns)[torch.arange(rows) % columns].double() + 1,
    "clustered": lambda *shape: 1000 * grid(*shape).sign() + 1e-3 * torch.randn(shape),
    "collinear": lambda rows, columns: torch.randn(rows, 1).sort(0).values * grid(1, columns) + 1,
    "nan_and_inf": spoiled,
}


@pytest.mark.parametrize(
    "kind", [pytest.param("ties", marks=pytest.mark.quick), *sorted({*KINDS} - {"ties"})]
)
@for_each_metric
def test_tree_and_scan_give_the_reference_and_the_same_bits(kind, metric, device):
    points = KINDS[kind](TREE_QUERIES + 280, 3).to(device)
    for dtype, k in [(torch.float32, 1), (torch.float32, 19), (torch.float64, 3)]:
        x, y = points.to(dtype).split(TREE_QUERIES)
        result = nearest(x, y, k, metric)
        BY_NAME["nearest"].check([part[::8] for part in result], (x[::8], y, k, metric))
        scanned = nearest(x[-SCAN_QUERIES:], y, k, metric)
        assert_same_bits([part[-SCAN_QUERIES:] for part in result], scanned)


@pytest.mark.parametrize("kind", ["random", "ties", "nan_and_inf"])
@for_each_metric
def test_without_y_a_row_finds_every_row_but_itself(kind, metric, device):
    x = KINDS[kind](420, 2).float().to(device)
    check(x, None, 3, metric)
    check(x[:SCAN_QUERIES], None, SCAN_QUERIES, metric)


@pytest.mark.parametrize("columns", [1, 2, 4, 7, 8, 9, 16, 17, 31, 64, 128])
def test_any_number_of_columns(columns, device):
    make = Maker(device=device)
    for metric in METRICS:
        check(make(11, columns), make(70, columns), 2, metric)


@pytest.mark.parametrize("k", [2, 4, 5, 8, 9, 16, 17, 33, 70, 75])
def test_any_number_of_neighbours(k, device):
    check(grid(5, 2).float().to(device), grid(70, 2).float().to(device), k)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize(("rows", "columns", "k"), [(5000, 3, 1), (5000, 8, 10), (70_000, 2, 4)])
def test_agrees_with_scipys_tree(rows, columns, k, device, set_num_threads):
    spatial = import_with("scipy", "scipy.spatial")
    x, y = torch.randn(2000, columns).double(), torch.randn(rows, columns).double()
    distances, indices = spatial.KDTree(y).query(x, [*range(1, k + 1)])
    results = []
    for threads in (1, 3):
        set_num_threads(threads)
        results.append(nearest(x.to(device), y.to(device), k))
    assert_same_bits(*results)
    assert_matches(results[0].indices, torch.from_numpy(indices))
    assert_close(results[0].distances, distances)


def test_queries_that_no_box_rules_out(device):
    """From the centre of a sphere every box is nearer than every point, so the tree gives up."""
    y = torch.nn.functional.normalize(torch.randn(300, 3)).to(device)
    x = 1e-3 * torch.randn(TREE_QUERIES, 3).to(device)
    BY_NAME["nearest"].check([part[::5] for part in nearest(x, y, 2)], (x[::5], y, 2))


def test_points_close_together_far_from_the_origin(device):
    x, y = (floats([row] * 30).to(device) for row in ([1000, 1000.001], [1000, 1000]))
    distances, indices = nearest(x, y, k=3)
    assert distances.unique().tolist() == [2**-10]
    assert indices.tolist() == [[0, 1, 2]] * 30


@for_each_width
def test_angles_near_0_and_pi(dtype, device):
    x = floats([[1, 0]], dtype).to(device)
    for y, angle in [
        ([[1, 1e-4], [1, 1e-5]], math.atan(1e-5)),
        ([[1, 1e-30], [1, 1e-35]], 1e-35),
        ([[-1, 1e-5], [-1, 1e-4]], pi - math.atan(1e-4)),
        ([[-1, 0], [-1, 1e-9 if dtype == torch.float64 else 1e-5]], None),
    ]:
        distances, indices = nearest(x, floats(y, dtype).to(device), metric="angle")
        assert indices.item() == 1
        assert_close(distances, angle or pi - y[1][1])


def test_small_angle_off_the_axes_keeps_its_digits(device):
    x, y = floats([[1, 1]]).to(device), floats([[1, 1 + 2**-16], [3, 3]]).to(device)
    distances, indices = nearest(x, y, 2, "angle")
    assert indices.tolist() == [[1, 0]]
    assert_close(distances, [0, math.atan(2**-16 / (2 + 2**-16))])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
@for_each_metric
def test_scaling_by_a_power_of_two_changes_nothing_else(dtype, metric, device):
    x, y = (grid(rows, 3).to(device, dtype) for rows in (SCAN_QUERIES, 40))
    distances, indices = check(x, y, 3, metric)
    highest = math.frexp(torch.finfo(dtype).max)[1] - 5
    for scale in (2.0**highest, 2.0**-highest):
        expected = distances if metric == "angle" else distances * scale, indices
        assert_matches(nearest(x * scale, y * scale, 3, metric), expected)


@for_each_width
@pytest.mark.parametrize("metric", ["euclidean", "plus"])
def test_distances_of_every_magnitude_at_once(dtype, metric, device):
    limits = torch.finfo(dtype)
    sizes = [limits.tiny * limits.eps, limits.tiny, 1e-30, 1e-20, 1, 1e20, 1e30, limits.max / 8]
    sizes = floats(sizes, dtype)
    order = torch.randperm(len(sizes))
    y = (sizes[order, None] * floats([3, 4], dtype)).to(device)
    for k in (1, 3, len(sizes)):
        distances, indices = nearest(y.new_zeros(1, 2), y, k, metric)
        assert order[indices[0].cpu()].tolist() == [*range(k)]
        assert_close(distances, 5 * sizes[:k].double())
    # The same among ordinary points, which set the scale of the search.
    distances, indices = nearest(y, torch.cat([y.new_ones(300, 2).cumsum(0) + 9, y]), 1)
    assert indices.flatten().tolist() == [*range(300, 300 + len(y))]


def test_far_queries_whose_squares_overflow(device):
    y = floats([[1, 0], [0, 1], [1e30, 0], [0, 2e30]]).to(device)
    distances, indices = nearest(floats([[0, 3e30], [3e38, 3e38]]).to(device), y)
    assert indices.flatten().tolist() == [3, 3]
    assert_close(distances, [[1e30], [inf]])


def test_what_is_skipped_and_what_is_left(device):
    x = floats([[1, 0], [nan, 0], [0, 0], [inf, 0]]).to(device)
    y = floats([[0, nan], [inf, 0], [0, 0], [0, 2]]).to(device)
    expected = {
        "euclidean": [
            [[1, 5**0.5, inf, inf], [nan] * 4, [0, 2, inf, inf], [0, inf, inf, inf]],
            [[2, 3, 1, -1], [-1] * 4, [2, 3, 1, -1], [1, 2, 3, -1]],
        ],
        "plus": [
            [[0, 2, inf, inf], [nan] * 4, [0, 2, inf, inf], [0, 0, 2, inf]],
            [[2, 3, 1, -1], [-1] * 4, [2, 3, 1, -1], [1, 2, 3, -1]],
        ],
        "angle": [[[pi / 2, inf, inf, inf], *[[nan] * 4] * 3], [[3, -1, -1, -1], *[[-1] * 4] * 3]],
    }
    for metric, (distances, indices) in expected.items():
        assert_matches(nearest(x, y, 4, metric), (floats(distances), torch.tensor(indices)))


@for_each_width
@pytest.mark.parametrize("metric", ["euclidean", "plus"])
@pytest.mark.parametrize("share", [0.05, 0.6, 1])
def test_infinite_coordinates(share, metric, dtype, device):
    """Also where few candidates are at a finite distance, or a finite one is nearly as far."""
    shape = TREE_QUERIES + 100, 3
    infinities = drawn_from([inf, -inf], shape, torch.float64, None)
    points = infinities.where(torch.rand(shape) < share, grid(*shape)).to(device, dtype)
    x, y = points.split(TREE_QUERIES)
    for k in (1, 7):
        result = nearest(x, y, k, metric)
        BY_NAME["nearest"].check([part[::4] for part in result], (x[::4], y, k, metric))
    check(y, None, 99, metric)
    y = torch.cat([y, y[:9].nan_to_num().clamp(min=0) * floats([1, 0, 0], dtype).to(device)])
    check(x[:100], y, 2, metric)


def test_memory_is_linear_also_where_y_broadcasts(device, set_num_threads):
    set_num_threads(1)
    x, y = torch.randn(20, 1, 10, 3, device=device), torch.randn(2, 500, 3, device=device)
    for metric in METRICS:
        extra = peak_bytes(lambda metric=metric: nearest(x, y, 1, metric), device)
        assert extra <= 6 * (x.nbytes + y.nbytes + 20 * 2 * 10 * 12)


# Derivatives


def gradients(x, y, k=1, metric="euclidean", loss=torch.sum):
    inputs = [points.detach().requires_grad_() for points in (x, y)]
    return torch.autograd.grad(loss(nearest(*inputs, k, metric).distances), inputs)


@for_each_metric
def test_third_derivatives_with_and_without_y(metric, device):
    def slopes(x, y):
        total = sum(nearest(x, other, 2, metric).distances.sin().sum() for other in (y, None))
        return torch.autograd.grad(total, (x, y), create_graph=True)

    make = Maker(torch.float64, device)
    inputs = make(2, 3, 4).requires_grad_(), make(3, 4).requires_grad_()
    options = {"fast_mode": True, "nondet_tol": 1e-10}
    assert gradcheck(slopes, inputs, **options)
    assert gradgradcheck(slopes, inputs, **options)


@for_each_metric
def test_gradient_is_0_at_distance_0_and_with_no_neighbour(metric, device):
    x, y = floats([[1, 2], [nan, 1]]).to(device), floats([[1, 2], [nan, 0]]).to(device)
    # The slope of this loss is infinite or NaN at each of those distances.
    for grad in gradients(x, y, 2, metric, lambda d: (d.sqrt() + d * d).sum()):
        assert grad.tolist() == [[0, 0], [0, 0]]


def test_gradient_goes_to_the_first_of_equal_rows_alone(device):
    x, y = floats([[0, 0]]).to(device), floats([[9, 9], [3, 4], [3, 4]]).to(device)
    by_x, by_y = gradients(x, y)
    assert_close(by_x, [[-0.6, -0.8]])
    assert_close(by_y, [[0, 0], [0.6, 0.8], [0, 0]])


@pytest.mark.parametrize("scale", [2.0**-120, 1, 2.0**120])
def test_gradients_at_any_scale(scale, device):
    x, y = (scale * floats([row]).to(device) for row in ([1, 0], [4, 4]))
    assert_close(gradients(x, y)[1], [0.6, 0.8])
    by_x, by_y = gradients(x, y, metric="angle")
    assert_close(by_x[:, 1] * scale, -1)
    assert_close(by_y * scale, [-1 / 8, 1 / 8])


def test_gradient_of_a_small_angle(device):
    x, y = floats([[1, 1]]).to(device), floats([[1, 1 + 2**-20]]).to(device)
    assert_close(gradients(x, y, metric="angle")[0], [0.5, -0.5])
    assert_close(gradients(x, -y, metric="angle")[0], [-0.5, 0.5])


def test_gradient_of_a_row_that_every_query_picks_does_not_drift(device):
    count = 2**20
    x = floats([[3, 4]]).to(device).expand(count, 2)
    y = x.new_zeros(1, 2).requires_grad_()
    distances = nearest(x, y).distances
    (slope,) = torch.autograd.grad(distances.sum(), y, create_graph=True)
    assert_close(slope.detach() / count, [[-0.6, -0.8]])
    assert_close(torch.autograd.grad(slope[0, 0], y)[0] / count, [[0.128, -0.096]], units=8)


@for_each_metric
def test_unused_distance_puts_no_nan_into_a_gradient(metric, device):
    awkward = [[5e-324, 0], [1e308, -1e308], [inf, 1], [-inf, inf], [nan, 0], [0, 0]]
    x, y = (floats([row, *awkward], torch.float64).to(device) for row in ([1, 2], [1.25, 2.25]))
    is_used = nearest(x, y, 8, metric).indices == 0
    is_used[1:] = False
    by_x, by_y = gradients(x, y, 8, metric, lambda distances: distances[is_used].sum())
    assert_matches((by_x[:1], by_y[:1]), gradients(x[:1], y[:1], 1, metric))
    assert by_x[1:].tolist() == by_y[1:].tolist() == [[0, 0]] * len(awkward)


# Compiling, and errors


def test_k_may_change_without_a_new_graph_for_each_value(compiled, device):
    counter = CompileCounterWithBackend("aot_eager")
    function = compiled(lambda x, k: nearest(x, k=k, metric="angle"), counter, dynamic=True)
    x = Maker(device=device)(9, 3)
    for k in (2, 4, 5):
        BY_NAME["nearest"].check(function(x, k), (x, None, k, "angle"))
    assert counter.frame_count == 1


@pytest.mark.quick
@pytest.mark.parametrize(
    ("error", "argument", "options"),
    [
        (ValueError, "x", {"x": torch.ones(3)}),
        (ValueError, "y", {"y": torch.ones(2)}),
        (ValueError, "y", {"y": torch.ones(4, 3)}),
        (ValueError, "y", {"y": torch.ones(3, 4, 2)}),
        (ValueError, "y", {"y": torch.ones(2).expand(2**31, 2)}),
        (TypeError, "x", {"x": torch.ones(3, 2, dtype=torch.int64)}),
        (TypeError, "y", {"y": torch.ones(3, 2, dtype=torch.bool)}),
        (TypeError, "y", {"y": [[1.0, 2.0]]}),
        (ValueError, "k", {"k": 0}),
        (ValueError, "a result", {"k": 2**62}),
        (TypeError, "k", {"k": 1.0}),
        (ValueError, "metric", {"metric": "cosine"}),
        (TypeError, "metric", {"metric": 2}),
    ],
)
def test_bad_arguments(error, argument, options):
    with refuses("nearest", error, argument):
        nearest(**{"x": torch.ones(2, 3, 2)} | options)
