"""Compiled calls whose sizes or window geometry change, or depend on data."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils._pytree import tree_map_only

from evox_ops import nanmin, reduce, reduce_window, rolling
from tests.support.checks import Match, assert_matches, gradient, tensors_in
from tests.support.table import for_each_function
from tests.support.tensors import Maker

GEOMETRIES = [
    ([3], [2], "VALID"),
    ([2], [1], "SAME"),
    ([2], [2], [(3, 1)], [2], [2]),
]


def horner(accumulator, element):
    return 3 * accumulator + element


def count_graphs(compiled, function, calls, dynamic):
    counter = CompileCounterWithBackend("aot_eager")
    compiled_function = compiled(function, counter, dynamic)
    for arguments in calls:
        assert_matches(compiled_function(*arguments), function(*arguments), Match.UP_TO_ROUNDING)
    return counter.frame_count


@pytest.mark.parametrize("computation", [horner, "max"])
def test_one_graph_serves_every_input_size(computation, compiled, device):
    def pool(x):
        return [
            reduce_window(x, 1, computation, (3,), (stride,), padding)
            for stride, padding in [(1, "VALID"), (2, "VALID"), (1, "SAME"), (4, "SAME")]
        ]

    calls = [(Maker(device=device)(size),) for size in range(10, 20)]
    assert count_graphs(compiled, pool, calls, dynamic=True) == 1


CHANGES = {
    "window": lambda n: ([n], [1], "VALID"),
    "causal window": lambda n: ([n], [1], [(n - 1, 0)]),
    "strided window": lambda n: ([n], [5], "SAME"),
    "stride": lambda n: ([3], [n], "SAME"),
    "pads": lambda n: ([3], [1], [(n - 6, 9 - n)]),
    "base dilation": lambda n: ([3], [1], "VALID", [n]),
    "window dilation": lambda n: ([3], [1], "SAME", [1], [n]),
}


@pytest.mark.parametrize(
    ("computation", "change"),
    [("max", name) for name in CHANGES]
    # A callable is called once per position, so its window is part of the graph.
    + [(horner, name) for name in ("stride", "pads")],
)
def test_changing_geometry_compiles_once_more(computation, change, compiled, device):
    def pool(x, n):
        return reduce_window(x, 1, computation, *CHANGES[change](n))

    x = Maker(device=device)(50)
    assert count_graphs(compiled, pool, [(x, n) for n in range(2, 13)], dynamic=None) == 2


def with_survivors(count, device):
    return torch.tensor([2.0, 1, 4, 3, 7, 5, 6, 8][:count] + [-1.0] * (8 - count), device=device)


@pytest.mark.parametrize("computation", [horner, "add", "max"])
def test_window_over_a_selection(computation, compiled, device):
    def pool(x):
        kept = x[x > 0]
        return [reduce_window(kept, 1, computation, *geometry) for geometry in GEOMETRIES]

    def total(function):
        return lambda x: torch.cat(function(x))

    compiled_pool = compiled(pool)
    for count in range(9):
        x = with_survivors(count, device).requires_grad_()
        assert_matches(compiled_pool(x), pool(x), Match.UP_TO_ROUNDING)
        # Without an element, a callable's result has no gradient in eager.
        if count > 0:
            actual, expected = gradient(total(compiled_pool), x), gradient(total(pool), x)
            assert_matches(actual, expected, Match.UP_TO_ROUNDING)


def test_tree_of_separate_selections(compiled, device):
    def pool(x, y):
        return reduce_window((x[x > 0], y[y > 0]), (0, 1), lambda a, b: (a[1] + b[0], b[1]), [2])

    compiled_pool = compiled(pool)
    for count in (0, 1, 5):
        x = with_survivors(count, device)
        assert_matches(compiled_pool(x, x.flip(0)), pool(x, x.flip(0)))
    with pytest.raises(RuntimeError, match="Runtime assertion failed"):
        compiled_pool(x, x.abs())


@for_each_function()
def test_rows_that_depend_on_data(op, compiled, device):
    rows = 7
    sample = op.samples.typical(Maker(op.default_dtype, device), rows, 4)

    def select(mask):
        (kept,) = mask.nonzero(as_tuple=True)
        selected = tree_map_only(torch.Tensor, lambda x: x[kept] if len(x) == rows else x, sample)
        return tree_map_only(int, lambda n: kept.shape[0] if n == rows else n, selected)

    compiled_call = compiled(lambda mask: tensors_in(op.function(*select(mask))))
    for count in (0, 1, 5):
        mask = torch.arange(rows, device=device) < count
        op.check(compiled_call(mask), select(mask))


def test_a_symbol_that_has_been_specialised_serves_as_a_constant(compiled, device):
    def twice(x, dim, width):
        # The first call fixes the dim, which the later ones then find to be static.
        sums = [reduce(x, "sum", dim), reduce(x, "sum", dim), nanmin(x, dim).values]
        torch._check(width == 2)
        return [*sums, rolling(x, "max", width, dim), reduce_window(x, 0, "max", (width, width, 1))]

    calls = [(Maker(device=device)(3, 4, 5), dim, 2) for dim in (2, -2)]
    assert count_graphs(compiled, twice, calls, dynamic=True) == len(calls)
