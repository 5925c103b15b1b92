"""The order statistics of `rolling`: median, quantile, rank and last."""

from math import inf, nan

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from evox_ops import rolling
from tests.contracts.test_memory import peak_bytes
from tests.families.rolling import reference
from tests.families.rolling.table import calls_for, rolling_sample
from tests.families.rolling.test_rolling import answer, doubles
from tests.support.checks import Match, assert_matches, gradient
from tests.support.known_answers import check_known_answers, floats, integers
from tests.support.table import check
from tests.support.tensors import DTYPES, Maker, gappy, special

for_each_function = pytest.mark.parametrize("function", reference.ORDER)

ANSWERS = {
    "median": answer(
        floats([1, nan, 5, 2, 9]), "median", 3, floats([nan, nan, 3, 3.5, 5]), min_count=2
    ),
    "rank": answer(floats([3, 1, 3, 2]), "rank", 3, floats([nan, nan, 2.5, 2])),
    "last": answer(floats([1, nan, nan, 4]), "last", 2, floats([1, 1, nan, 4]), min_count=1),
    "quantile": answer(integers([0, 10, 30]), "quantile", 2, floats([nan, 2.5, 15]), q=0.25),
    "large": answer(doubles([1e308, 1e308, -1e308]), "median", 2, doubles([nan, 1e308, 0])),
    "infinite": answer(floats([1, inf, inf, -inf]), "median", 2, floats([nan, inf, inf, nan])),
    "just below": answer(floats([-inf, 1]), "quantile", 2, floats([nan, -inf]), q=1 - 2**-40),
    "rank of a gap": answer(floats([1, nan, inf]), "rank", 2, floats([1, nan, 1]), min_count=1),
    "rank of padding": answer(
        floats([1, 2]), "rank", 3, floats([nan, nan]), padding=[(0, 2)], min_count=1
    ),
    "time stamps": answer(2**62 + integers([2, 1, 3]), "rank", 2, floats([nan, 1, 2])),
    "exact last": answer(
        2**62 + integers([2, 1]), "last", 2, 2**62 + integers([2, 1]), min_count=1
    ),
    "last of nothing": answer(
        integers([7]), "last", 1, doubles([nan, 7]), padding=[(1, 0)], min_count=0
    ),
}


@pytest.mark.quick
def test_known_answers(device):
    check_known_answers(ANSWERS, device)


def test_known_answers_compiled(compiled, device):
    check_known_answers(ANSWERS, device, compiled)


# For float64, the last three are too long for the lanes of a quantile, and the last for any. The
# first has slices.
CALLS = [
    ((2, 900, 3), 280, 1, 300, "VALID", 250),
    ((37, 90), 7, 1, 1, "CAUSAL", 2),
    ((130, 19), 20, 0, 3, "SAME", 1),
    ((21, 23), [3, 3], [0, 1], 1, "SAME", 1),
    ((2, 19, 3, 22), [17, 16], [1, 3], [5, 2], [(3, 20), (-1, 9)], 5),
    ((1_500,), 257, 0, 2, "CAUSAL", 20),
    ((400, 2), 1_100, 0, 9, [(1_150, 700)], 0),
]
SPOILS = {
    "gaps": lambda x: x.masked_fill(x.mul(99).frac().abs() < 0.9, nan),
    "no numbers": lambda x: x * nan,
    "ties": lambda x: x.round(),
    "constant": lambda x: x * 0 + 0.1,
    "infinities": lambda x: x.where(x.abs() < 0.3, x * inf),
    "sorted": lambda x: x.flatten().sort().values.view_as(x),
}


@for_each_function
@pytest.mark.parametrize("spoil", SPOILS)
def test_values_and_gradients_of_hard_data(spoil, function, device):
    for call in calls_for(function, CALLS):
        x, *options = rolling_sample(Maker(torch.float64, values=gappy(0.1)), function, *call)
        x = SPOILS[spoil](x)
        check(f"rolling.{function}", x.to(device), *options)
        if function != "rank":
            actual = gradient(lambda x, options=options: rolling(x, *options), x.to(device))
            expected = gradient(lambda x, options=options: reference.rolling(x, *options), x)
            assert_matches(actual, expected, Match.UP_TO_ROUNDING)


@for_each_function
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_long_windows_of_every_dtype(dtype, function, device):
    make = Maker(dtype, device, special)
    for call in [((1_200,), 1_100, 0, 31, "CAUSAL", 9), ((1_200, 2), 1_100, 0, 31, "SAME", 1)]:
        check(f"rolling.{function}", *rolling_sample(make, function, *call))


@pytest.mark.parametrize("function", ["median", "rank"])
@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.float16], ids=str)
def test_few_windows_too_long_to_sort(dtype, function, device):
    make = Maker(dtype, device, special)
    for call in calls_for(
        function,
        [
            ((130_000,), 100_000, 0, 29_000, [(99_000, 20_000)], 2_000),
            ((400, 2, 400), [390, 300], [0, 2], [10, 50], "VALID", 1),
        ],
    ):
        check(f"rolling.{function}", *rolling_sample(make, function, *call))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_last_counts_through_each_part_of_a_line(dtype, device):
    """The window fills, slides and empties, and its count hovers about the least."""
    make = Maker(dtype, device, gappy(0.5))
    for columns, stride in [(1, 1), (1, 70), (5, 1), (5, 3), (1_030, 50)]:
        for window, pads, least in [(40, (45, 47), 20), (40, (-3, 0), 1), (150, (149, 90), 48)]:
            call = (2, 101, columns), window, 1, stride, [pads], least
            x, *options = rolling_sample(make, "last", *call)
            check("rolling.last", x, *options)
            actual = gradient(lambda x, options=options: rolling(x, *options), x)
            expected = gradient(lambda x, options=options: reference.rolling(x, *options), x.cpu())
            assert_matches(actual, expected, Match.UP_TO_ROUNDING)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("window", [30, 100_000])
def test_last_of_one_line_on_several_threads(window, set_num_threads):
    set_num_threads(3)
    x = Maker(values=gappy(0.5))(200_003)
    is_number = x == x
    counts = torch.nn.functional.pad(is_number.cumsum(0), (window, 0))
    latest = x[(torch.arange(len(x)) * is_number).cummax(0).values]
    expected = latest.where(counts[window:] - counts[:-window] >= window // 2, nan)
    assert_matches(rolling(x, "last", window, min_count=window // 2), expected)


@pytest.mark.parametrize("q", [0, 0.5, 1])
def test_quantile_that_leaps_over_thousands_of_ranks(q, device):
    """The middle values come only after the extreme ones have left the window."""
    extremes = torch.arange(9_000.0).add(2) * torch.tensor([1, -1]).repeat(4_500)
    x = torch.cat([extremes, torch.linspace(-1, 1, 9_000), extremes])
    check("rolling.quantile", x.to(device), "quantile", 6_000, 0, 333, "CAUSAL", 1, 1, q)


@pytest.mark.parametrize(("window", "min_count"), [(5, None), (20, 3), (1100, 9)])
@pytest.mark.parametrize("dim", [0, 1])
def test_agrees_with_pandas(dim, window, min_count, device):
    pandas = pytest.importorskip("pandas")
    x = Maker(torch.float64, values=gappy(0.05))(1500, 2).mul(20).round()
    frame, x = pandas.DataFrame(x.numpy()), x.movedim(0, dim).contiguous().to(device)

    def ours(function, **options):
        options = {"min_count": min_count} | options
        return rolling(x, function, window, dim, **options).movedim(dim, 0).cpu().numpy()

    windows, centred = (frame.rolling(window, min_count, center) for center in (False, True))
    np.testing.assert_array_equal(ours("median"), windows.median())
    np.testing.assert_array_equal(ours("median", padding="SAME_LOWER"), centred.median())
    np.testing.assert_array_equal(ours("rank"), windows.rank())
    np.testing.assert_array_equal(ours("last", min_count=1), frame.ffill(limit=window - 1))
    for q in (0, 0.1, 1):
        np.testing.assert_allclose(ours("quantile", q=q), windows.quantile(q), atol=1e-12)


@pytest.mark.parametrize(
    ("function", "window", "dim", "q"), [("quantile", [2, 4], [0, 1], 0.8), ("last", 3, 1, None)]
)
def test_derivatives_pass_over_nan(function, window, dim, q, device):
    x = Maker(torch.float64, device, gappy(0.3))(4, 9).requires_grad_()

    def finite_part(x):
        return rolling(x, function, window, dim, min_count=2, q=q).nan_to_num(0).square()

    assert gradcheck(finite_part, x, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(finite_part, x, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("function", ["median", "last"])
def test_a_nan_result_passes_on_no_nan(function, device):
    x = floats([1, 2, nan, 4, 6]).to(device)
    assert gradient(lambda x: rolling(x, function, 2).square(), x).isfinite().all()


def test_ties_go_by_row_major_order_in_any_layout(device):
    def median(x):
        return rolling(x, "median", [2, 3], [1, 0], padding="VALID")

    for x in (torch.ones(3, 2, device=device), torch.ones(2, 3, device=device).T):
        assert gradient(median, x).tolist() == [[0, 0], [0.5, 0.5], [0, 0]]


def test_an_infinite_gradient_reaches_only_the_middle(device):
    x = floats([1, 3, 2]).to(device)
    assert gradient(lambda x: rolling(x, "median", 3) * inf, x).tolist() == [0, 0, inf]


def test_rank_has_no_gradient(device):
    assert not rolling(torch.ones(3, device=device, requires_grad=True), "rank", 2).requires_grad


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.uint8], ids=str)
@pytest.mark.parametrize("function", ["median", "rank", "last"])
def test_takes_three_times_input_plus_output(function, dtype, set_num_threads):
    set_num_threads(1)
    size = 250_000
    calls = [
        *(((size,), window) for window in (100, 512, 1024, size // 3, 10**9)),
        ((size,), size // 2, 0, 1_000, "VALID"),
        ((size,), size, 0, 1, "VALID"),
        ((500, 500), [490, 490], [0, 1], 1, "VALID"),
        ((500, 500), 200, 0),
        ((2, size // 2), 2, 0),
        ((500, 500), [20, 20], [0, 1], 2, "SAME"),
        ((500, 500), [4, 4], [0, 1], 4, "VALID"),
    ]
    for shape, *options in calls_for(function, calls):
        x = Maker(dtype)(*shape)
        output_bytes = rolling(x, function, *options).nbytes
        peak = peak_bytes(lambda x=x, options=options: rolling(x, function, *options), "cpu")
        assert peak - output_bytes <= max(3 * (x.nbytes + output_bytes), 2**20), (shape, options)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("window", [20, 10**9])
@pytest.mark.parametrize(
    ("function", "dtype"), [("median", torch.float32), ("last", torch.float16)], ids=str
)
def test_trains_in_six_times_input_plus_output(function, dtype, window, set_num_threads):
    set_num_threads(1)
    x = Maker(dtype, values=gappy(0.05))(250_000).requires_grad_()
    peak = peak_bytes(lambda: rolling(x, function, window, min_count=2).sum().backward(), "cpu")
    assert peak <= 6 * 2 * x.nbytes
