"""Inputs on either side of each choice that the CUDA launch plans make. They hold on any device."""

import pytest
import torch

from tests.families.elementwise.table import labels
from tests.support.table import check
from tests.support.tensors import DTYPES, Maker, special, transposed

pytestmark = pytest.mark.cuda_plans


ONE_OF_EACH_SIZE = [torch.int8, torch.float16, torch.float32, torch.int64]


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
