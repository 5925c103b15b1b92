"""Inputs on either side of each choice that a CUDA launch plan makes.

They hold on any device. `make test-cuda-host` runs the CUDA kernels on the "cpu" ones.
"""

import pytest
import torch

import evox_ops
from tests.families.elementwise.table import labels
from tests.families.reduce.table import input_for
from tests.families.window.table import Geometry, window_sample
from tests.support.table import BY_NAME
from tests.support.tensors import DTYPES, Maker, contiguous, cropped, sparse, special, transposed

pytestmark = pytest.mark.kernels

ONE_OF_EACH_SIZE = [torch.int8, torch.float16, torch.float32, torch.int64]


def check(name, *sample):
    op = BY_NAME[name]
    op.check(op.function(*sample), sample)


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_16_byte_accesses_only_where_every_one_is_aligned(dtype, device):
    make = Maker(dtype, device)
    for start in (0, 1, 2, 16):
        for width, pitch in [(32, 32), (32, 48), (32, 33), (31, 48), (33, 33)]:
            x = make(start + 5 * pitch)[start:].view(5, pitch)[:, :width]
            check("clamp", x, make(width), make(5, 1))
            check("switch", labels(make, (5, width), 2), [x, make(width)])
            check("switch", x, [make(5, width), make(1)])


def test_every_conversion_of_an_operand(device):
    make = Maker(device=device, values=special)
    for first in DTYPES:
        for second in DTYPES:
            check("clamp", make(19, dtype=first), make(19, dtype=second), make(1, dtype=first))


@pytest.mark.parametrize("count", [24, 25, 48, 49])
def test_more_values_than_one_launch_takes(count, device):
    make = Maker(device=device)
    label = make.place(torch.arange(7 * count) % count)
    check("switch", label, [make(7 * count) for _ in range(count)])


def test_more_loops_than_one_launch_takes(device):
    """No two of these dims merge, so a few operands fill a kernel's table of loops."""
    shape = (2,) * 13
    make = Maker(torch.int8, device, special, transposed)
    dense = Maker(torch.int8, device)
    check("switch", labels(dense, shape, 20), [make(*shape) for _ in range(20)])
    check("lexsort", [make(*shape) for _ in range(9)], 5)
    for function in ("sum", "argmax"):
        check(f"reduce.{function}", make(*shape), function, list(range(0, 13, 2)))


@pytest.mark.parametrize("function", ["sum", "log_sum_exp", "argmin"])
@pytest.mark.parametrize("layout", [contiguous, transposed, cropped])
def test_one_two_and_three_passes_of_a_reduction(function, layout, device):
    make = Maker(device=device, layout=layout)
    for length in (7, 8, 9, 31, 32, 64, 65, 513, 4096, 4097):
        check(f"reduce.{function}", input_for(function, make, (3, length)), function, 1)
    check(f"reduce.{function}", input_for(function, make, (67, 3, 71)), function, [0, 2])


@pytest.mark.parametrize("layout", [contiguous, transposed])
@pytest.mark.parametrize("length", [3, 4097])
def test_only_some_results_are_rescaled(length, layout, device):
    scales = torch.tensor([1, 2.0**100, 2.0**-100, 0, 1], dtype=torch.float64)
    x = torch.rand(5, length, dtype=torch.float64).float() * scales.float()[:, None]
    result = evox_ops.reduce(Maker(device=device, layout=layout).place(x), "l2", 1)
    torch.testing.assert_close(result.cpu(), x.double().norm(dim=1).float(), rtol=1e-6, atol=0)


# The host run numbers more than 1000 elements with 64 bits.
@pytest.mark.parametrize("shape", [(3, 64), (3, 65), (1, 65), (17, 64), (17, 65), (257, 65)])
@pytest.mark.parametrize(
    "dtypes",
    [
        pytest.param([torch.float32], id="row_beside_the_key"),
        pytest.param([torch.float32, torch.int16, torch.int8], id="8_bits_left_for_the_row"),
        pytest.param([torch.float32, torch.int32], id="row_in_its_own_word"),
        pytest.param([torch.int8, torch.float64, torch.bfloat16], id="three_words"),
        pytest.param([torch.bool] * 9, id="many_keys"),
    ],
)
def test_keys_and_rows_across_words(shape, dtypes, device):
    make = Maker(device=device, values=special)
    keys = [make(*shape, dtype=dtype) for dtype in dtypes]
    check("lexsort", keys, 1)
    check("lexsort", [key.T for key in keys], 0)


@pytest.mark.parametrize("width", [12, 13, 51, 52, 208])
@pytest.mark.parametrize(("base_dilation", "dilation"), [(1, 1), (1, 3), (2, 1), (4, 6)])
def test_each_height_of_a_window_pyramid(width, base_dilation, dilation, device):
    """Integer sums show any element that is missed or taken twice."""
    for size in range(width * dilation + 9, width * dilation + 13):
        padding = [(0, 0), (width, width), (0, 0)]
        dilations = [1, base_dilation, 1], [1, dilation, 1]
        geometry = Geometry([2, size, 2], [1, width, 1], [1, 5, 1], padding, *dilations)
        check("reduce_window.add", *window_sample(Maker(torch.int32, device), "add", geometry))


def test_wide_windows_over_the_states_of_an_earlier_pass(device):
    geometry = Geometry([19, 23], [14, 15], padding="SAME")
    check("reduce_window.max", *window_sample(Maker(device=device, values=sparse), "max", geometry))
    check("reduce_window.logaddexp", *window_sample(Maker(device=device), "logaddexp", geometry))


@pytest.mark.parametrize(
    "geometry",
    [
        pytest.param(Geometry([9], [9]), id="one_chunk"),
        pytest.param(Geometry([2, 40, 3], [1, 5, 1], [1, 2, 1]), id="even_and_odd_chunks"),
        pytest.param(Geometry([41], [4], [2], [(5, 5)], [2], [3]), id="several_lines"),
        pytest.param(Geometry([9], [9], [9], [(90, 90)]), id="more_chunks_than_workers"),
    ],
)
def test_chunks_of_a_window_products_gradient(geometry, device):
    x, *rest = window_sample(Maker(torch.float64, device), "mul", geometry)
    op = BY_NAME["reduce_window.mul"]

    def gradient(function, operand):
        out = function(operand.requires_grad_(), *rest)
        weights = torch.arange(out.numel(), dtype=out.dtype, device=out.device).view_as(out) + 1
        return torch.autograd.grad(out, operand, weights)[0].cpu()

    torch.testing.assert_close(gradient(op.function, x), gradient(op.reference, x.detach().cpu()))


@pytest.mark.parametrize(("low", "high"), [([0, 3], [1, 2]), ([0, 0], [256, 257])])
def test_bad_tensor_bounds_stop_the_draw(low, high):
    """On a GPU that ends the process's use of CUDA, so test_cuda.py has a process for it."""
    with pytest.raises((ValueError, RuntimeError), match=r"evox_ops\.randint: "):
        evox_ops.randint(torch.tensor(low), torch.tensor(high), [2], torch.uint8)
