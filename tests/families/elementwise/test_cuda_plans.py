"""Inputs on either side of each choice that the CUDA launch plans make. They hold on any device."""

import itertools

import pytest
import torch

import evox_ops
from tests.families.elementwise import reference
from tests.families.elementwise.table import labels
from tests.support.checks import assert_matches
from tests.support.cuda_host import model
from tests.support.table import check
from tests.support.tensors import (
    DTYPES,
    FLOATS,
    LAYOUTS,
    Maker,
    any_true_bytes,
    arbitrary_bits,
    special,
    transposed,
)

pytestmark = pytest.mark.cuda_plans


ONE_OF_EACH_SIZE = [torch.int8, torch.float16, torch.float32, torch.int64]
needs_model = pytest.mark.skipif(not model.IS_LOADED, reason="needs the host model")


def kernels_of(function, *arguments):
    return [launch.kernel for launch in model.trace(lambda: function(*arguments)).launches]


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_16_byte_accesses_only_where_every_one_is_aligned(dtype, device):
    make = Maker(dtype, device)
    for start in (0, 1, 2, 16):
        for width, pitch in [(32, 32), (32, 48), (32, 33), (31, 48), (33, 33)]:
            x = make(start + 5 * pitch)[start:].view(5, pitch)[:, :width]
            check("clamp", x, make(width), make(5, 1))
            check("switch", labels(make, (5, width), 2), [x, make(width)])
            check("switch", x, [make(5, width), make(1)])


@pytest.mark.quick
@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_rows_and_columns_of_a_matrix(dtype, device):
    """The host run numbers more than 10,000 elements with 64 bits."""
    make = Maker(dtype, device, special)
    for rows, width in [(1, 37), (37, 1), (37, 2), (37, 3), (5, 17), (3333, 3), (3334, 3)]:
        x, row, column = make(rows, width), make(2 * width)[::2], make(rows, 2)[:, :1]
        check("clamp", x, row, column)
        check("clamp", column, make(), row)
        check("minimum", row, x)
        check("maximum", x, make(rows, width))
        check("switch", labels(make, (rows, width), 3), [x, make(), make(rows, width)])


@pytest.mark.parametrize(
    "dtype", [torch.bool, pytest.param(torch.bfloat16, marks=pytest.mark.quick), torch.float32]
)
def test_packs_that_keep_to_their_lines(dtype, device):
    make = Maker(dtype, device, special)
    for start, width, pitch in [(0, 16, 32), (0, 8, 16), (0, 12, 16), (0, 16, 20), (4, 16, 32)]:
        x = any_true_bytes(make(start + 6 * pitch))[start:].view(2, 3, pitch)[..., :width]
        for shape in [(width,), (2, 3, 1), (1,), (2, 1, width), (3, 1)]:
            check("clamp", x, make(*shape), make())
            check("switch", labels(make, shape, 3), [x, make(), make(*shape)])
    # The host run numbers these with 64 bits.
    for count in (10_016, 10_017):
        check("clamp", make(count), make(1), make(count))
        check("switch", labels(make, (count,), 2), [make(count), make(1)])


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.float16])
@pytest.mark.parametrize("count", [1, 8, 9])
def test_narrow_values_are_blended_if_few_and_aligned(count, dtype, device):
    make = Maker(dtype, device, arbitrary_bits)
    mixed, runs = torch.arange(133) * 5 % 11 - 1, torch.arange(133) // 13
    others = [make(2)[1:], make(), *(make(133) for _ in range(count))][: count - 1]
    for label_start, value_start in [(0, 0), (8, 0), (0, 1)]:
        values = [any_true_bytes(make(value_start + 133))[value_start:], *others]
        for label, label_dtype in [(runs, torch.uint8), *((mixed, each) for each in DTYPES)]:
            padded = make.place(torch.cat([label[:label_start], label]).to(label_dtype))
            check("switch", padded[label_start:], values)


@needs_model
@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_dense_lines_reach_the_kernels_that_load_only_packs(dtype):
    x = torch.empty(9, 64, dtype=dtype)
    for bound, is_wide in [(x[0], True), (x[:, :1], True), (x.view(-1)[1:65], False)]:
        (kernel,) = kernels_of(evox_ops.clamp, x, bound, 1)
        assert ("Vectors)0" in kernel) == is_wide
    for values, is_wide in [(x[:8], True), (x, False), (x[:8, 1:], False)]:
        (kernel,) = kernels_of(evox_ops.switch, x[0, : values.shape[1]], values.unbind())
        assert kernel.endswith(", true>") == (is_wide and dtype.itemsize < 4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_16_bit_float_compares_as_it_is(dtype, device):
    bits = torch.arange(-(2**15), 2**15, device=device).short()
    x, y = bits.view(dtype), bits.roll(1).view(dtype)
    check("maximum", x, y)
    check("minimum", x, y)


def check_gradients(name, operands, wanted, make):
    leaves = [x.detach().requires_grad_(want) for x, want in zip(operands, wanted, strict=True)]
    result = getattr(evox_ops, name)(*leaves)
    grad = make(*result.shape)
    if any(x.shape != result.shape for x in leaves):
        grad = grad.nan_to_num(2, 3, -2)  # Whole numbers add up exactly.
    inputs = [x for x in leaves if x.requires_grad]
    wide = [x.detach().cpu().double().requires_grad_() for x in leaves]
    expected = torch.autograd.grad(getattr(reference, name)(*wide), wide, grad.cpu().double())
    expected = [x.to(result.dtype) + 0 for x in itertools.compress(expected, wanted)]
    actual = [x + 0 for x in torch.autograd.grad(result, inputs, grad)]
    assert_matches(actual, expected, sample=leaves)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("name", "bounds"), [("clamp", 2), ("maximum", 1), ("minimum", 1)])
def test_gradients_in_any_layout(name, bounds, dtype, device):
    for make in (Maker(dtype, device, special), Maker(dtype, device, special, LAYOUTS)):
        for width in (7, 16):
            for shape in [(2, 3, width), (), (1,), (width,), (2, 3, 1), (2, 1, width)]:
                operands = [make(2, 3, width), *(make(*shape) for _ in range(bounds))]
                check_gradients(name, operands, [True] * len(operands), make)


@pytest.mark.quick
@pytest.mark.parametrize("count", [203, 10_003])
def test_any_of_the_gradients_at_once(count, device):
    make = Maker(device=device, values=special)
    for wanted in filter(any, itertools.product([True, False], repeat=3)):
        check_gradients("clamp", [make(count) for _ in wanted], wanted, make)


@pytest.mark.parametrize("rank", [0, 24, 25])
def test_gradients_with_the_most_dims_that_one_launch_takes(rank, device):
    make = Maker(device=device, values=special)
    shape = ((3, 2) + (1,) * rank)[:rank]
    check_gradients("clamp", [make(*shape) for _ in range(3)], [True] * 3, make)


@needs_model
@pytest.mark.parametrize(("rank", "is_split"), [(1, True), (24, True), (25, False)])
def test_all_gradients_take_one_launch(rank, is_split):
    leaves = [torch.ones((5,) + (1,) * (rank - 1), requires_grad=True) for _ in range(3)]
    result = evox_ops.clamp(*leaves)
    kernels = kernels_of(torch.autograd.grad, result, leaves, result)
    assert (["Split" in kernel for kernel in kernels] == [True]) == is_split


def test_every_conversion_of_an_operand(device):
    make = Maker(device=device, values=special)
    for first in DTYPES:
        for second in DTYPES:
            check("clamp", make(19, dtype=first), make(19, dtype=second), make(1, dtype=first))


@pytest.mark.parametrize(("count", "step"), [(24, 2), (25, 2), (49, 2), (64, 1), (65, 1)])
def test_more_values_than_one_launch_takes(count, step, device):
    make = Maker(device=device)
    label = make.place(torch.arange(7 * count) % count)
    check("switch", label, [make(7 * count * step)[::step] for _ in range(count)])


def test_more_loops_than_one_launch_takes(device):
    """No two of these dims merge, so a few operands fill a kernel's table of loops."""
    shape = (2,) * 13
    make = Maker(torch.int8, device, special, transposed)
    label = labels(Maker(torch.int8, device), shape, 20)
    check("switch", label, [make(*shape) for _ in range(20)])
