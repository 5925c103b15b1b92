import functools
import itertools
from fractions import Fraction
from math import inf, nan, sqrt

import pytest
import torch

from evox_ops import rolling, rolling_pair
from tests.contracts.test_memory import peak_bytes
from tests.families.pair import reference
from tests.families.pair.reference import FUNCTIONS
from tests.support.checks import Match, assert_matches, refuses
from tests.support.exact import HARD_SERIES
from tests.support.known_answers import KnownAnswer, check_known_answers, floats, integers
from tests.support.table import check
from tests.support.tensors import DTYPES, Maker, gappy

for_each_function = pytest.mark.parametrize("function", FUNCTIONS)


def answer(x, y, *options, gives):
    x, y = (z if torch.is_tensor(z) else floats(z) for z in (x, y))
    return KnownAnswer(rolling_pair, x, y, *options, gives=floats(gives))


KNOWN_ANSWERS = {
    "only pairs count": answer(
        [1, nan, 3, 5], [2, 9, 6, nan], "cov", 3, 0, 1, "CAUSAL", 2, gives=[nan, nan, 4, nan]
    ),
    "constant data has no covariance": answer([0.1] * 3, [1, 5, 2], "cov", 2, gives=[nan, 0, 0]),
    "nor a correlation": answer([1, 5, 2], [0.1, 0.1, 0], "corr", 2, gives=[nan, nan, 1]),
    "a slope needs x to vary": answer([1, 1, 2], [3, 4, 4], "slope", 2, gives=[nan, nan, 0]),
    "an infinity stays in its windows": answer(
        [1, 2, inf, 3, 5], [1, 3, 4, 0, 1], "cov", 2, gives=[nan, 1, nan, nan, 1]
    ),
    "an infinity without a partner is skipped": answer(
        [1, inf, 2], [1, nan, 3], "slope", 3, 0, 1, "VALID", 2, gives=[2]
    ),
    "timestamps keep their digits": answer(
        integers([2**62, 2**62 + 1, 2**62 + 3]), [0, 2, 3], "slope", 2, gives=[nan, 2, 0.5]
    ),
}


@pytest.mark.quick
def test_known_answers(device):
    check_known_answers(KNOWN_ANSWERS, device)


@pytest.mark.parametrize("function", ["cov", "corr", "slope"])
def test_distant_integers_spoil_no_other_window(function, device):
    """The levels lie on either side of each place where residues wrap."""
    steps, others = integers([-1, 0, 2]), integers([1, 3, 2])
    levels = integers([0, 2**60, 2**60 + 2**52, 1 - 2**63, 2**63 - 4, -(2**52)])
    x = (levels[:, None] + steps).flatten().to(device)
    y = (levels.flip(0)[:, None] + others).flatten().to(device)
    expected = rolling_pair(steps, others, function, 3)[-1].item()
    assert rolling_pair(x, y, function, 3)[2::3].tolist() == pytest.approx([expected] * 6)

    # A distant number that has no partner is not in the window.
    x, y = integers([0, *(steps + 2**60)]), floats([nan, *others])
    y = y.to(device).requires_grad_()
    result = rolling_pair(x.to(device), y, function, 4, min_count=3)[-1]
    near = rolling_pair(steps.to(device), y[1:], function, 3)[-1]
    assert result.item() == pytest.approx(expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, y) for each in (result, near)))


@pytest.mark.parametrize("window", [5, 300])
def test_agrees_with_pandas(window, device):
    pandas = pytest.importorskip("pandas")
    make = Maker(torch.float64, values=gappy(0.1))
    x, y = make(700, 9), make(700, 9)
    a, b = (pandas.DataFrame(z.numpy()) for z in (x + 0 * y, y))
    windows = a.rolling(window, min_periods=4)
    expected = windows.cov(b), windows.corr(b), windows.cov(b) / windows.var()
    for function, frame in zip(FUNCTIONS, expected, strict=True):
        actual = rolling_pair(x.to(device), y.to(device), function, window, 0, min_count=4)
        torch.testing.assert_close(actual.cpu(), torch.tensor(frame.to_numpy()), equal_nan=True)


def test_correlation_of_noisy_readings_is_that_of_the_centred_data(device):
    noise = torch.randn(2, 2_000, generator=torch.Generator().manual_seed(0)).to(device)
    x, y = 1000 + 0.1 * noise
    expected = reference.rolling_pair(x.cpu() - 1000, y.cpu() - 1000, "corr", 20)
    assert_matches(rolling_pair(x, y, "corr", 20), expected, Match.UP_TO_ROUNDING)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("window", [3, 20, 600])
def test_rounding_keeps_to_the_exact_limits(window, dtype, device):
    x = Maker(dtype, device)(2_000)
    constant = torch.full_like(x, 0.1)
    result = functools.partial(rolling_pair, window=window, padding="VALID")
    assert result(x, x * 0.3, "corr").max() == 1
    assert result(x, x * -0.3, "corr").min() == -1
    assert not result(x, constant, "cov").any()
    assert not result(x, constant, "slope").any()
    assert result(x, constant, "corr").isnan().all()
    assert result(constant, x, "slope").isnan().all()


def exact_results(x, y):
    """Of one window. Each comes with the size to which its error is in proportion."""
    x, y = ([Fraction(number) for number in z.tolist()] for z in (x, y))
    xx, yy, xy = (
        sum(p * q for p, q in zip(a, b, strict=True)) - sum(a) * sum(b) / len(a)
        for a, b in ((x, x), (y, y), (x, y))
    )
    norm, freedom = sqrt(xx * yy), len(x) - 1
    return [(xy / freedom, norm / freedom), (xy / norm, 1), (xy / xx, norm / xx)]


@pytest.mark.parametrize("series", HARD_SERIES)
@pytest.mark.parametrize(("window", "count"), [(7, 400), (200, 500), (900, 1_500)])
@pytest.mark.parametrize(
    ("dtype", "size", "tolerance"), [(torch.float32, 1e7, 2e-7), (torch.float64, 1e15, 2e-13)]
)
def test_agrees_with_exact_arithmetic(series, window, count, dtype, size, tolerance, device):
    generator = torch.Generator().manual_seed(0)
    x, y = (series(count, size, generator).to(dtype) for _ in range(2))
    results = [
        rolling_pair(x.to(device), y.to(device), function, window, padding="VALID").tolist()
        for function in FUNCTIONS
    ]
    for start in range(0, count - window + 1, window // 5):
        exact = exact_results(x[start : start + window], y[start : start + window])
        for result, (expected, unit) in zip(results, exact, strict=True):
            assert abs(result[start] - expected) <= tolerance * unit


@pytest.mark.parametrize("window", [4, 400])
@pytest.mark.parametrize(("dtype", "top"), [(torch.float32, 120), (torch.float64, 1015)], ids=str)
def test_ends_of_the_range(window, dtype, top, device):
    """Powers of two change no digit, and each line has its own."""
    x, y = Maker(dtype, device)(2, 500).mul(40).round()
    powers = [*itertools.product([-top - 25, -top // 2 - 20, 0, top // 2, top], repeat=2)]
    scaled = [
        torch.stack([z * 2.0 ** (p[i] // 2) * 2.0 ** (p[i] - p[i] // 2) for p in powers])
        for i, z in enumerate((x, y))
    ]
    for function, (by_x, by_y) in zip(FUNCTIONS, [(1, 1), (0, 0), (-1, 1)], strict=True):
        plain = rolling_pair(x, y, function, window).cpu().double()
        actual = rolling_pair(*scaled, function, window).cpu()
        for row, (of_x, of_y) in zip(actual, powers, strict=True):
            third, rest = divmod(by_x * of_x + by_y * of_y, 3)
            expected = (plain * 2.0**third * 2.0**third * 2.0 ** (third + rest)).to(dtype)
            info = torch.finfo(dtype)
            torch.testing.assert_close(
                row, expected, rtol=1e-6, atol=info.tiny * info.eps, equal_nan=True
            )


@for_each_function
@pytest.mark.parametrize("window", [5, 300])
@pytest.mark.parametrize("outlier", [1e300, inf])
def test_outlier_affects_only_its_windows(outlier, window, function, device):
    x, y = Maker(torch.float64, device)(2, 1_200)
    spoilt = rolling_pair(x.where(x != x[512], outlier), y, function, window)
    plain = rolling_pair(x, y, function, window)
    for part in (slice(512), slice(512 + window, None)):
        assert_matches(spoilt[part], plain[part], Match.UP_TO_ROUNDING)


def test_covariance_with_itself_is_the_variance(device):
    x = Maker(device=device, values=gappy(0.2))(9, 50)
    options = 7, 1, 2, "SAME", 1, 2.5
    expected = rolling(x, "var", *options)
    assert_matches(rolling_pair(x, x, "cov", *options), expected, Match.UP_TO_ROUNDING)


def test_dtypes_promote(device):
    for first, second in itertools.product(DTYPES, repeat=2):
        x, y = (Maker(device=device)(9).abs().mul(9).to(dtype) for dtype in (first, second))
        check("rolling_pair.cov", x, y.flip(0), "cov", 3)
        check("rolling_pair.cov", x, y[0].cpu(), "cov", 3)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize(
    ("shape", "window"), [([10**6], 20), ([10**6], 10**5), ([10**6], 10**9), ([2_000, 500], 250)]
)
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_memory_follows_input_plus_output(shape, window, dtype, set_num_threads):
    set_num_threads(1)
    x, y = (Maker(dtype, values=gappy(0.05), seed=seed)(*shape) for seed in range(2))
    call = functools.partial(rolling_pair, x, y, "corr", window, 0, min_count=2)
    assert peak_bytes(call, "cpu") <= 3 * 3 * x.nbytes
    if window <= x.numel() // 4:
        x.requires_grad_(), y.requires_grad_()
        assert peak_bytes(lambda: call().sum().backward(), "cpu") <= 6 * 3 * x.nbytes


def test_scripts_take_pairs_of_pads():
    def spellings(x, y):
        return (
            rolling_pair(x, y, "cov", 2, padding=[(1, 1)]),
            rolling_pair(x, y, "slope", 2, 0, 1, [[1, 0]], 1),
        )

    x, y = Maker()(2, 9)
    assert_matches(torch.jit.script(spellings)(x, y), spellings(x, y))


@pytest.mark.parametrize(
    ("error", "argument", "changed"),
    [
        (ValueError, "function", {"function": "var"}),
        (ValueError, "y", {"y": torch.ones(4)}),
        (ValueError, "window", {"window": 0}),
        (ValueError, "min_count", {"min_count": 3}),
        (TypeError, "window", {"window": [2, 2]}),
        (TypeError, "dim", {"dim": [0, 1]}),
        (IndexError, "dim", {"dim": 2}),
    ],
)
def test_bad_arguments_are_named(error, argument, changed):
    good = {"x": torch.ones(3, 3), "y": torch.ones(3), "function": "cov", "window": 2}
    with refuses("rolling_pair", error, argument):
        rolling_pair(**good | changed)
