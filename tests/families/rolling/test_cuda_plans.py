"""The states of statistics in each CUDA kernel. Most of these tests hold on any device."""

from math import inf, nan

import pytest
import torch

from evox_ops import rolling
from tests.families.rolling import reference
from tests.families.rolling.table import calls_for, rolling_sample
from tests.support.cuda_host import model
from tests.support.table import check
from tests.support.tensors import Maker, gappy, special

pytestmark = pytest.mark.cuda_plans


@pytest.mark.parametrize(
    "function", ["sum", "max", pytest.param("std", marks=pytest.mark.quick), "argmin"]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(("inner", "window"), [(1, 16), (1, 17), (9, 33), (9, 161), (1, 700)])
def test_direct_windows_strips_and_gaps(inner, window, dtype, function, device):
    make, shape = Maker(dtype, device, gappy(0.3)), (2 * window + 9, inner)
    sample = rolling_sample(make, function, shape, window, 0, 1 + window // 99, "SAME", window // 2)
    check(f"rolling.{function}", *sample)


@pytest.mark.parametrize("function", reference.ORDER)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int8], ids=str)
def test_order_statistics_take_a_thread_a_window(dtype, function, device):
    """One block, and more. The windows lie inside, across an end, and in the padding."""
    make = Maker(dtype, device, special)
    calls = [
        *(((size,), 9, 0, 1, "SAME", 4) for size in (256, 257)),
        ((2, 30, 5), 40, 1, 3, [(45, 50)], 1),
        ((2, 9, 3, 8, 2), [3, 5], [1, 3], [2, 1], "SAME", 6),
    ]
    for call in calls_for(function, calls):
        check(f"rolling.{function}", *rolling_sample(make, function, *call))


DIRECT, RAW, WIDE = "FoldMomentsDirectly", "FoldRawStrips", "double"
DENSE, COLUMNS = "DenseStrips", "ColumnStrips"
# The input's shape, the window down it and its stride, and a part of the last kernel's name.
MOMENT_PLANS = [
    ((99, 3), 16, 1, DIRECT),
    *(((99, 3), window, 1, RAW) for window in (17, 31, 32, 33, 47, 48, 64, 255)),
    ((300, 3), 20, 39, RAW),  # many windows to a strip, and one
    ((300, 3), 20, 40, RAW),
    ((4077,), 20, 1, "::Strips"),  # half a block's rows, a whole one's, and more
    *(((size,), 20, 1, DENSE) for size in (4078, 8173, 8174)),
    ((493, 5), 20, 1, "::Strips"),  # the same for a sector of columns
    ((1006, 4), 20, 1, "::Strips"),
    *((shape, 20, 1, COLUMNS) for shape in [(494, 5), (1005, 8), (1006, 9)]),
    *(((1100, 9), window, 31, RAW) for window in (512, 513, 527, 528, 1100, 2100)),  # fewer columns
    ((4500,), 4111, 120, RAW),  # the longest window with no gap
    ((4500,), 4112, 120, WIDE),
]


@pytest.mark.parametrize("function", ["mean", "std"])
@pytest.mark.parametrize("plan", MOMENT_PLANS, ids=str)
def test_moments_in_float32(plan, function, device):
    shape, window, stride, kernel = plan
    x = Maker(device=device, values=gappy(0.1))(*shape)
    sample = x, function, window, 0, stride, "CAUSAL", 3
    check(f"rolling.{function}", *sample)
    if model.IS_LOADED:
        assert kernel in model.trace(lambda: rolling(*sample)).launches[-1].kernel


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("function", ["mean", "var"])
def test_moments_of_16_bit_floats(function, dtype, device):
    make = Maker(dtype, device, gappy(0.1))
    for shape, window in [((99, 3), 5), ((99, 3), 40), ((4100,), 40), ((500, 5), 40)]:
        check(f"rolling.{function}", make(*shape), function, window, 0, 1, "SAME", 3)


@pytest.mark.parametrize("window", [3, 20])
@pytest.mark.parametrize(
    "correction", [0, 2.5, -0.5, 1 - 2**-24, 0.1, -(2**20), -(2**20) - 1, -1e30, 2**20, 1e30]
)
def test_corrections_that_float32_holds_or_not(correction, window, device):
    x = Maker(device=device)(60) * 2.0**45
    sample = x, "std", window, 0, 1, "CAUSAL", 1, correction
    assert_close_in_ratio(rolling(*sample), reference.rolling(x.cpu(), *sample[1:]))


def assert_close_in_ratio(actual, expected):
    """To 16 units of rounding. So a 0 must be exact."""
    torch.testing.assert_close(actual.cpu(), expected, rtol=1e-6, atol=2.0**-149, equal_nan=True)
    assert (actual.cpu()[expected == 0] == 0).all()


def hard_stretches(length):
    """Each leaves the windows again. All are positive, so that no mean cancels."""
    noise = Maker(torch.float64)(length).abs() + 1

    def with_first(*numbers):
        return torch.cat([torch.tensor(numbers, dtype=noise.dtype), noise[len(numbers) :]])

    stretches = [
        *(noise * 2.0**power for power in (125, 63, 50, 47, -47, -52, -70, -127, -147)),
        *(noise + offset for offset in (1e4, 1e7)),
        *(torch.full_like(noise, value) for value in (0.1, 3e38, 0, 1e-44, nan, inf)),
        *(with_first(outlier) for outlier in (1e6, 1e14, 1e30, 3e38, inf, -inf, nan)),
        with_first(inf, -inf),
        with_first(3e38, 3e38, -inf),
        with_first(torch.finfo().max, 2.0**102, 2.0**102),
    ]
    return torch.cat(stretches).float()


@pytest.mark.parametrize("function", ["mean", "var", "std"])
@pytest.mark.parametrize(
    ("window", "columns", "stride", "padding"),
    [
        (5, 1, 1, "SAME"),
        pytest.param(50, 1, 3, "VALID", marks=pytest.mark.quick),
        (150, 1, 1, "CAUSAL"),
        (35, 5, 1, [(40, 50)]),
    ],
    ids=str,
)
def test_moments_of_hard_data(window, columns, stride, padding, function, device):
    line = hard_stretches(window + 21)
    x = torch.stack([line.roll(7 * column) for column in range(columns)], 1)
    options = function, window, 0, stride, padding, 2
    assert_close_in_ratio(rolling(x.to(device), *options), reference.rolling(x, *options))


@pytest.mark.parametrize("function", ["mean", "std"])
def test_moments_of_a_long_window_keep_their_digits(function, device):
    x = torch.tensor([0.1, 0.7, 0.7]).repeat(3000)
    options = function, 4000, 0, 499, "VALID"
    assert_close_in_ratio(rolling(x.to(device), *options), reference.rolling(x, *options))


@pytest.mark.parametrize("window", [5, 55])
def test_means_have_twice_the_digits_of_float32(window, device):
    """One dwarfs the spread, and in the other large terms cancel. Odd windows leave no ties."""
    x = Maker(device=device)(150, 2).mul(8).round()
    if not (x.is_cuda or model.IS_LOADED):
        pytest.skip("the CPU's kernels round their sums to float32")
    x[:, 0] += 1e7
    x[::5, 1], x[2::5, 1] = 2**30, -(2**30)
    options = "mean", window, 0, 1, "VALID"
    actual, expected = rolling(x, *options), reference.rolling(x.cpu(), *options)
    assert actual[:, 0].cpu().equal(expected[:, 0])
    assert_close_in_ratio(actual, expected)


@pytest.mark.parametrize("function", ["sum", "min", "max", "count"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_other_statistics_down_long_columns(dtype, function, device):
    """Neither a count nor one of two passes takes raw strips."""
    make = Maker(dtype, device, gappy(0.3))
    for size in (473, 474, 1100):
        check(f"rolling.{function}", make(size, 5), function, 40, 0, 1, "CAUSAL", 28)
    check(f"rolling.{function}", make(520, 5), function, [17, 2], [0, 1], 1, "CAUSAL", 1)
