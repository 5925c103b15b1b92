"""`associative=True` gives the plain fold's results in O(log w) calls."""

import random
from math import inf, nan

import pytest
import torch
from torch.utils._pytree import tree_map

from evox_ops import reduce_window
from tests.families.window import reference, vast_reference
from tests.families.window.bad_input import extreme_window
from tests.families.window.table import SMALL_GEOMETRIES, random_geometry
from tests.support.checks import Match, assert_matches, gradient, refuses
from tests.support.known_answers import floats, integers
from tests.support.tensors import LAYOUTS, Maker


def compose(f, g):
    """Affine maps, which do not commute."""
    return f[0] * g[0], f[1] * g[0] + g[1]


def compose_packed(f, g):
    """The same modulo 2^15, with each map in one integer."""
    slope, offset = compose((f >> 15, f % 2**15), (g >> 15, g % 2**15))
    return (slope % 2**15 << 15) + offset % 2**15


def as_maps(x):
    """An odd slope forgets nothing."""
    return x % 2**30 | 2**15


IDENTITY_FREE_INIT = 5 * 2**15 + 7


@pytest.mark.quick
def test_known_answer(device):
    maps = floats([2, 3, 4]).to(device), floats([1, 1, 1]).to(device)
    result = reduce_window(maps, (1, 0), compose, (3,), associative=True)
    assert_matches(result, (floats([24]), floats([17])))


@pytest.mark.quick
def test_random_geometries_equal_the_naive_loop(device):
    rng, make = random.Random(1), Maker(torch.int64, device, layout=LAYOUTS)
    for _ in range(300):
        shape, *geometry = random_geometry(rng)
        x, options = make(*shape, domain=as_maps), (IDENTITY_FREE_INIT, compose_packed, *geometry)
        expected = reference.reduce_window(x.cpu(), *options)
        assert_matches(
            reduce_window(x, *options, associative=True), expected, sample=(x, *geometry)
        )


def test_wide_windows_among_holes_equal_the_plain_fold(device):
    rng, make = random.Random(2), Maker(torch.int64, device)
    for _ in range(200):
        x = make(rng.randint(1, 40), domain=as_maps)
        window, stride, spacing, dilation = (
            rng.randint(1, 30),
            *rng.choices([1, 1, 2, 3, 4, 6], k=3),
        )
        pads = [tuple(rng.randint(-3, window * dilation + 3) for _ in range(2))]
        options = (
            IDENTITY_FREE_INIT,
            compose_packed,
            [window],
            [stride],
            pads,
            [spacing],
            [dilation],
        )
        assert_matches(
            reduce_window(x, *options, associative=True),
            reduce_window(x, *options),
            sample=(x, *options),
        )


def test_vast_geometries(device):
    rng, make = random.Random(3), Maker(torch.int64, device)
    for _ in range(200):
        x = make(rng.randint(1, 9))
        window, stride, low, high, spacing, dilation = row = extreme_window(rng, len(x))
        geometry = [window], [stride], [(low, high)], [spacing], [dilation]
        result = reduce_window(x, 3, lambda a, b: a + b, *geometry, associative=True)
        assert_matches(result, vast_reference.fold(x.cpu(), 3, "add", row), sample=(x, row))


@pytest.mark.parametrize(
    ("window", "most_calls"), [([1, 256], 9), ([3, 255], 17), ([1, 2**40], 10)]
)
def test_calls_grow_with_the_log_of_the_window(window, most_calls):
    calls = []

    def add(a, b):
        calls.append(a.shape)
        return a + b

    x = torch.ones(4, 300)
    result = reduce_window(x, 0, add, window, padding="SAME", associative=True)
    assert result.equal(reduce_window(x, 0, "add", window, padding="SAME"))
    assert len(calls) <= most_calls


@pytest.mark.parametrize("geometry", SMALL_GEOMETRIES)
def test_derivatives_equal_those_of_the_plain_fold(geometry, device):
    make = Maker(torch.float64, device)
    inputs = make(*geometry.shape), make(*geometry.shape), make()

    def derivatives(associative):
        def function(slopes, offsets, start):
            tree = {"map": (slopes, offsets)}, {"map": (start, 0.5)}
            step = lambda f, g: {"map": compose(f["map"], g["map"])}  # noqa: E731
            return reduce_window(*tree, step, *geometry[1:], associative=associative)["map"][1]

        loss = lambda *inputs: function(*inputs).square().sum()  # noqa: E731
        return torch.func.jvp(torch.func.grad(loss, (0, 1, 2)), inputs, inputs)

    torch.testing.assert_close(derivatives(True), derivatives(False))


@pytest.mark.parametrize("options", [{"window_strides": [4]}, {"padding": [(5, -4)]}], ids=str)
def test_an_element_that_no_window_holds_spoils_no_gradient(options, device):
    x = floats([1, 2, 3, nan, inf]).to(device)

    def slopes(associative):
        return gradient(
            lambda x: reduce_window(
                x, 1, lambda a, b: a * b, [3], **options, associative=associative
            ),
            x,
        )

    assert slopes(True).isfinite().all()
    assert_matches(slopes(True), slopes(False))


@pytest.mark.parametrize("dtype", [torch.uint64, torch.bool, torch.complex64], ids=str)
def test_any_dtype(dtype, device):
    x = integers([1, 0, 1, 1]).to(device, dtype)
    options = 0, lambda _, b: b, [3], None, [(4, 1)], [2]
    assert (
        reduce_window(x, *options, associative=True).tolist() == reduce_window(x, *options).tolist()
    )


def test_the_promise_is_a_bool():
    with refuses("reduce_window", TypeError, "associative"):
        reduce_window(torch.ones(3), 0, "add", [2], associative="yes")


def scans(x):
    return (
        reduce_window((x, x.cos()), (1, 0), compose, [1, 6], padding="SAME", associative=True),
        reduce_window(
            (x, -x), (1, 0), compose, [2, 5], [1, 2], [(3, 0), (1, -1)], [1, 2], associative=True
        ),
    )


@pytest.mark.parametrize(
    ("backend", "dynamic"),
    [("aot_eager", True), pytest.param("inductor", False, marks=pytest.mark.inductor)],
)
def test_compiles_without_a_graph_break(backend, dynamic, compiled, device):
    function = compiled(scans, backend, dynamic)
    for columns in (19, 23)[: 1 + dynamic]:
        x = Maker(torch.float64, device)(5, columns)
        assert_matches(function(x), scans(x), Match.UP_TO_ROUNDING)


def test_vmap_and_fx(device):
    batch = Maker(torch.float64, device)(3, 5, 9)
    expected = tree_map(lambda *xs: torch.stack(xs), *map(scans, batch))
    assert_matches(torch.vmap(scans)(batch), expected, Match.UP_TO_ROUNDING)
    assert_matches(torch.fx.symbolic_trace(scans)(batch[0]), scans(batch[0]))
