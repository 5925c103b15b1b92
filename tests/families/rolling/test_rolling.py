"""The values of `rolling`, and its errors."""

import statistics
from fractions import Fraction
from math import inf, nan

import numpy as np
import pytest
import torch

from evox_ops import ReduceFunction, rolling
from tests.families.rolling.reference import FUNCTIONS
from tests.families.rolling.table import HEAVY_CALLS, LARGE_CALLS, rolling_sample
from tests.support.checks import Match, accepted_names, assert_matches, refuses
from tests.support.known_answers import KnownAnswer, check_known_answers, floats, integers
from tests.support.table import check
from tests.support.tensors import Maker, gappy


def answer(x, function, window, gives, **options):
    def call(x):
        return rolling(x, function, window, **options)

    return KnownAnswer(call, x, gives=gives, match=Match.UP_TO_ROUNDING)


def doubles(values):
    return floats(values, torch.float64)


ANSWERS = {
    "mean": answer(floats([1, nan, 3, 5]), "mean", 2, floats([1, 1, 3, 4]), min_count=1),
    "argmax": answer(floats([1, 5, 2, 4, 4]), "argmax", 2, integers([-1, 1, 1, 3, 3])),
    "outlier": answer(doubles([1e16, 1, 0, 0]), "mean", 2, doubles([nan, 5e15, 0.5, 0])),
    "infinity": answer(floats([inf, 1, 2]), "sum", 2, floats([nan, inf, 3])),
    "lowest number": answer(floats([nan, -inf]), "argmax", 2, integers([-1, 1]), min_count=1),
    "sum of nothing": answer(floats([nan, 2]), "sum", 1, floats([0, 2]), min_count=0),
    "max of nothing": answer(floats([nan, 2]), "max", 1, floats([nan, 2]), min_count=0),
    "count": answer(floats([1, nan, inf]), "count", 2, integers([1, 1, 1]), min_count=9),
    "short": answer(integers([200, 200], torch.uint8), "sum", 2, integers([200, 400]), min_count=1),
    "too short": answer(integers([9, 6, 7, 2]), "sum", 3, doubles([nan, nan, 22, 15])),
    "bools": answer(integers([1, 1, 0], torch.bool), "mean", 2, floats([1, 0.5]), padding="VALID"),
    "halves": answer(
        floats([4e4, 4e4], torch.half), ReduceFunction.AVERAGE, 2, floats([nan, 4e4], torch.half)
    ),
    "large mean": answer(floats([3e38, 3e38]), "mean", 2, floats([nan, 3e38])),
    "large spread": answer(floats([1e30, 2e30, 3e30]), "std", 3, floats([nan, nan, 1e30])),
    "time stamps": answer(2**62 + integers([1, 2, 3]), "var", 3, floats([nan, nan, 1])),
    "small integers": answer(
        integers([-(2**62), 1, 2]), "std", 2, floats([0.5]), padding=[(-1, 0)], correction=0
    ),
}


@pytest.mark.quick
def test_known_answers(device):
    check_known_answers(ANSWERS, device)


def test_known_answers_compiled(compiled, device):
    check_known_answers(ANSWERS, device, compiled)


@pytest.mark.parametrize("share", [0.05, 0.9, 1])
@pytest.mark.parametrize("function", ["mean", "var", "min", "argmax", "count"])
def test_any_share_of_nan(function, share, device):
    make = Maker(torch.float64, device, gappy(share))
    for call in LARGE_CALLS[:-1] + HEAVY_CALLS * (share == 0.9):
        check(f"rolling.{function}", *rolling_sample(make, function, *call))


@pytest.mark.parametrize("min_count", [None, 5])
@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("window", [20, 701])
def test_agrees_with_pandas_and_bottleneck(window, dim, min_count, device):
    pandas, bottleneck = pytest.importorskip("pandas"), pytest.importorskip("bottleneck")
    x = Maker(torch.float64, values=gappy(0.002))(5000, 17).movedim(0, dim).contiguous()

    def ours(function, **options):
        options = {"min_count": min_count} | options
        return rolling(x.to(device), function, window, dim, **options).movedim(dim, 0).cpu()

    frame = pandas.DataFrame(x.movedim(dim, 0).numpy())
    for function in ("sum", "mean", "var", "std", "min", "max"):
        for center, padding in [(False, "CAUSAL"), (True, "SAME_LOWER")]:
            theirs = getattr(frame.rolling(window, min_count, center), function)()
            np.testing.assert_allclose(ours(function, padding=padding), theirs, atol=1e-9)
        theirs = getattr(bottleneck, f"move_{function}")(frame.to_numpy(), window, min_count, 0)
        np.testing.assert_allclose(ours(function, correction=0), theirs, atol=1e-9)
    np.testing.assert_equal(ours("count").numpy(), frame.rolling(window, 0).count().to_numpy())
    for function in ("argmin", "argmax"):
        ago = getattr(bottleneck, f"move_{function}")(frame.to_numpy(), window, min_count, 0)
        np.testing.assert_equal(
            ours(function).numpy(), np.nan_to_num(np.arange(5000)[:, None] - ago, nan=-1)
        )


def after_an_outlier(x):
    return x.index_fill(0, torch.tensor([97, 700]), 1e15)


def with_constant_stretches(x):
    x[50:900], x[900:1600] = 1e8, 0.1
    return x


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("window", [3, 50, 600])
@pytest.mark.parametrize(
    "spoil", [after_an_outlier, lambda x: x * 999 + 1e9, with_constant_stretches]
)
def test_equals_exact_arithmetic(spoil, window, dtype, device):
    x = spoil(Maker(dtype)(1600).abs())
    exact, step = [Fraction(number) for number in x.tolist()], 7 if window < 100 else 99
    for function, of_list in [("mean", statistics.mean), ("var", statistics.variance)]:
        expected = [float(of_list(exact[i : i + window])) for i in range(0, 1601 - window, step)]
        actual = rolling(x.to(device), function, window, padding="VALID")[::step]
        np.testing.assert_allclose(actual.cpu(), expected, rtol=60 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("base", [-(2**63), -(2**53) - 3, 2**52 - 3, 2**60 - 3, 17 * 10**17])
def test_spread_of_int64_is_exact_beside_distant_values(base, device):
    numbers = [2**63 - 1, 0, *(base + step for step in (0, 1, 3, 6, 10, 2**51, 2**53, 2**55))]
    expected = [statistics.stdev(numbers[i : i + 3]) for i in range(len(numbers) - 2)]
    actual = rolling(torch.tensor(numbers, device=device), "std", 3, padding="VALID")
    np.testing.assert_allclose(actual.cpu(), expected, rtol=1e-6)


def test_spread_of_a_constant_window_is_exactly_0(device):
    assert rolling(floats([1e8, 7, 7, 7]).to(device), "std", 3)[3] == 0


@pytest.mark.parametrize("scale", [2.0**90, 2.0**-90])
@pytest.mark.parametrize("shape", [(9,), (200_000,), (3, 40_000)])
def test_spread_of_float32_whose_squares_leave_its_range(shape, scale, device):
    """They come last, where another thread than the caller's meets them."""
    x, dims = Maker(device=device)(*shape), range(len(shape))
    x[..., -5:] *= scale
    actual, expected = (rolling(y, "std", [3] * x.ndim, dims) for y in (x, x.double()))
    torch.testing.assert_close(actual, expected.float(), atol=0, rtol=1e-5, equal_nan=True)


def test_window_far_longer_than_a_tile(device):
    x = torch.randint(9, (300_000,), device=device).float()
    totals = torch.nn.functional.pad(x.cumsum(0), (100_003, 0))
    assert rolling(x, "sum", 100_003, min_count=0).equal(totals[100_003:] - totals[:-100_003])
    for window in (len(x), 2**60):
        assert rolling(x, "sum", window, min_count=0).equal(x.cumsum(0))


def test_gather_takes_the_indices(device):
    x = Maker(device=device, values=gappy(0.3))(60, 70)
    for dim in (0, 1):
        indices = rolling(x, "argmin", 9, dim, min_count=1)
        values = x.gather(dim, indices.clamp(min=0)).masked_fill(indices < 0, nan)
        assert_matches(values, rolling(x, "min", 9, dim, min_count=1))


def test_every_function_has_a_row():
    assert accepted_names(lambda name: rolling(torch.ones(2), name, 1)) == {
        *FUNCTIONS,
        "average",
        "add",
    }


@pytest.mark.parametrize(
    ("error", "argument", "options"),
    [
        (ValueError, "function", {"function": "mode"}),
        (TypeError, "function", {"function": torch.mean}),
        (ValueError, "window", {"window": 0}),
        (ValueError, "window", {"window": 2**62}),
        (TypeError, "window", {"window": 2.0}),
        (ValueError, "window", {"dim": [0, 1]}),
        (IndexError, "dim", {"dim": 2}),
        (ValueError, "dim", {"window": [2, 2], "dim": [1, -1]}),
        (ValueError, "stride", {"stride": 0, "padding": "SAME"}),
        (ValueError, "stride", {"stride": [1, 1]}),
        (ValueError, "padding", {"padding": "FULL"}),
        (ValueError, "padding", {"padding": [(1, 1), (1, 1)]}),
        (ValueError, "padding", {"input": torch.tensor(1.0), "padding": "VALID"}),
        (ValueError, "min_count", {"min_count": -1}),
        (ValueError, "min_count", {"min_count": 3}),
        (ValueError, "correction", {"correction": nan}),
        (ValueError, "q", {"q": 0.5}),
        (ValueError, "q", {"function": "median", "q": 0.5}),
        *((ValueError, "q", {"function": "quantile", "q": q}) for q in (None, -0.1, 1.5, nan)),
        (TypeError, "q", {"function": "quantile", "q": [0.5]}),
        (ValueError, "dim", {"function": "rank", "window": [2, 2], "dim": [0, 1]}),
        (ValueError, "dim", {"function": "last", "window": [], "dim": []}),
        (TypeError, "input", {"input": torch.ones(3, dtype=torch.uint16)}),
    ],
)
def test_bad_argument(error, argument, options):
    with refuses("rolling", error, argument):
        rolling(**{"input": torch.ones(2, 3), "function": "sum", "window": 2} | options)
