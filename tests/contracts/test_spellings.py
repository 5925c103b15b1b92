"""NumPy's scalars and arrays stand for Python's numbers and lists."""

from math import inf, nan

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils._pytree import tree_leaves, tree_map

import evox_ops
from tests.support.checks import assert_matches
from tests.support.table import for_each_function, for_each_operator
from tests.support.tensors import Maker, special


def test_numpy_numbers():
    x = torch.tensor([-1, 0, 2])
    assert evox_ops.clamp(x, np.int8(0), np.True_).tolist() == [0, 0, 1]
    assert evox_ops.maximum(x, np.float32(0.5)).tolist() == [0.5, 0.5, 2]
    assert evox_ops.switch(x, [np.complex64(1j), 2]).tolist() == [1j, 1j, 2]
    assert evox_ops.reduce_window(x, np.array(10), "add", (2,)).tolist() == [9, 12]


def test_numpy_sequences():
    x = torch.ones(2, 3)
    assert evox_ops.reduce(x, "sum", np.array([0, 1])) == 6
    assert evox_ops.randint(0, 5, np.array([2, 3])).shape == (2, 3)
    pads = np.array([[0, 0], [1, 0]])
    sums = evox_ops.reduce_window(x, 0, "add", np.array([2, 2]), padding=pads)
    assert sums.tolist() == [[2, 4, 4]]


def test_refusal_tells_numpys_types_from_pythons():
    with pytest.raises(TypeError, match=r"keepdim has type numpy\.int64, expected a bool"):
        evox_ops.nanmin(torch.ones(2), 0, np.int64(1))
    with pytest.raises(TypeError, match=r"lb has type numpy\.ndarray, expected a tensor"):
        evox_ops.clamp(torch.ones(2), np.zeros(2), 1)


def as_numpy(leaf):
    if isinstance(leaf, bool):
        return np.bool_(leaf)
    if isinstance(leaf, int):
        return np.int16(leaf) if abs(leaf) < 2**15 else np.int64(leaf)
    return np.float64(leaf) if isinstance(leaf, float) else leaf


def as_numpy_input(leaf):
    """Among NumPy's ints and bools, the compiler sees the value of an int64 input alone."""
    if type(leaf) in (int, float):
        return np.int64(leaf) if type(leaf) is int else np.float64(leaf)
    return leaf


@for_each_operator()
def test_every_small_sample_in_numpy_numbers(op):
    for sample in op.samples.small(Maker(op.default_dtype, values=special)):
        op.check(op.function(*tree_map(as_numpy, sample)), sample)


@for_each_function()
def test_numpy_numbers_compile(op, compiled, device):
    def call_each(inputs, samples):
        made_inside = tree_map(as_numpy, samples)
        return [op.function(*sample) for sample in inputs + made_inside]

    def count_numbers(sample):
        return sum(isinstance(leaf, (int, float)) for leaf in tree_leaves(sample))

    small = op.samples.small(Maker(op.default_dtype, device, special))
    samples = sorted(small, key=count_numbers)[-2:]
    results = compiled(call_each)(tree_map(as_numpy_input, samples), samples)
    for result, sample in zip(results, samples * 2, strict=True):
        op.check(result, sample)


def with_values(x, number):
    """Every place that takes any number. A 0-d operand shows if `number` promotes as a tensor."""
    return [
        evox_ops.clamp_float(x, number, 100),
        evox_ops.clamp(x[0], x[1], number),
        evox_ops.minimum_int(x[0], number),
        evox_ops.maximum(x > 0, number),
        evox_ops.switch(x, [number, x[0]]),
        evox_ops.switch(x, [number, 2**70]),
        evox_ops.reduce_window(x.half(), number, "max", [2]),
        evox_ops.reduce_window(x.half(), number, lambda a, b: a - b, [1]),
    ]


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (np.bool_, [True, False]),
        (np.uint32, [1, 2**32 - 1]),
        (np.float16, [0.1, -inf, nan]),
        (np.float64, [0.1, 1e300]),
    ],
)
def test_one_graph_serves_every_value(kind, values, compiled, device):
    counter = CompileCounterWithBackend("aot_eager")
    function = compiled(lambda x: with_values(x, number), counter)
    x = torch.tensor([-1, 0, 2], dtype=torch.int8, device=device)
    counts = set()
    for number in map(kind, values):
        assert_matches(function(x), with_values(x, number.item()))
        counts.add(counter.frame_count)
    # A float64 input makes Dynamo start its first compilation over.
    assert len(counts) == 1


def test_int64_input_may_change_as_a_dim_or_a_callables_window(compiled):
    def function(x, n):
        window = evox_ops.reduce_window(x, 0, torch.sub, [1, 1, n], [1, n, 1], "SAME")
        return evox_ops.reduce(window, "max", n), evox_ops.lexsort([x], n)

    x, compiled_function = torch.arange(12).view(1, 4, 3), compiled(function)
    for n in (1, 2):
        assert_matches(compiled_function(x, np.int64(n)), function(x, n))


def test_complex_numbers_and_uint64_compile(compiled):
    def function(x, imaginary):
        return (
            evox_ops.switch(x, [imaginary, 2]),
            evox_ops.reduce_window(x * 1j, imaginary, "add", [2]),
            evox_ops.maximum(x, np.uint64(2)),
        )

    x = torch.tensor([0, 1, 3])
    assert_matches(compiled(function)(x, np.complex128(1j)), function(x, 1j))


@pytest.mark.inductor
def test_int64_input_under_inductor(compiled):
    draw = compiled(lambda n: evox_ops.randint(n, n + 1, [n]), "inductor")
    assert [draw(np.int64(n)).tolist() for n in (2, 3)] == [[2, 2], [3, 3, 3]]


def test_inputs_compile_as_sizes_and_geometry(compiled):
    def function(x, n, pads):
        return (
            evox_ops.randint(n, n + 1, [n, 2]),
            evox_ops.reduce_window(x, 0, "add", [n], [n], "SAME", [n], [n]),
            evox_ops.reduce_window(x, 0, lambda a, b: 3 * a + b, [2], [n], pads, [n], [n]),
            evox_ops.reduce_window(x, 0, lambda a, b: 3 * a + b, [2], [n]),
        )

    x, compiled_function = torch.arange(5), compiled(function)
    for n, pads in [(2, [[1, 0]]), (1, [[-1, 2]]), (3, [[-9, -9]])]:
        actual = compiled_function(x, np.int32(n), np.array(pads))
        assert_matches(actual, function(x, n, pads))


@pytest.mark.parametrize(
    ("function", "number", "argument"),
    [
        (lambda x, n: evox_ops.nanmin(x, n), np.int32(0), "nanmin: dim"),
        (lambda x, n: evox_ops.lexsort([x], n), np.uint8(0), "lexsort: dim"),
        (lambda x, n: evox_ops.reduce(x, "sum", n), np.array([0]), "reduce: dim"),
        (lambda x, n: evox_ops.reduce(x, "sum", 0, n), np.True_, "reduce: keepdim"),
        (lambda x, n: evox_ops.compat.ReduceSum(x, n), np.int8(1), "compat.ReduceSum: axis"),
        (
            lambda x, n: evox_ops.reduce_window(x, 0, torch.sub, [n]),
            np.int32(2),
            "reduce_window: window_dimensions",
        ),
    ],
)
def test_input_that_shapes_the_graph_is_refused_in_a_full_graph(
    function, number, argument, compiled
):
    x = torch.arange(3.0)
    with pytest.raises(RuntimeError, match=rf"evox_ops\.{argument} is a number that torch.compile"):
        compiled(function)(x, number)


def test_narrow_dim_and_flag_work_with_a_graph_break():
    function = torch.compile(lambda x, *options: evox_ops.nanmin(x, *options), backend="eager")
    assert function(torch.arange(3), np.int32(0), np.True_).values.tolist() == [0]
