"""Known answers, pandas, and refusals."""

from math import inf, nan

import pytest
import torch

from evox_ops import ReduceFunction, ewm
from tests.families.ewm.reference import FUNCTIONS
from tests.support.checks import Match, assert_matches, assert_same_bits, refuses
from tests.support.tensors import FLOATS, Maker, gappy, transposed

for_each_function = pytest.mark.parametrize("function", FUNCTIONS)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("numbers", "options", "expected"),
    [
        ([1, nan, 3], ("mean", 0.5), [1, 1, 2.6]),
        ([nan, 1, nan, 3, nan], ("mean", 0.5, 0, 2), [nan, nan, nan, 2.6, 2.6]),
        ([nan, 1], (ReduceFunction("average"), 0.5, 0, 0), [nan, 1]),
        ([1, nan, 3, nan], ("var", 0.5), [nan, nan, 2, 2]),
        ([1, inf, 2, -inf, 3], ("mean", 0.5), [1, inf, inf, nan, nan]),
        ([1, 3, inf, 2], ("var", 0.5), [nan, 2, nan, nan]),
        ([1e30, 1, nan, inf, nan, -inf, 2], ("mean", 1), [1e30, 1, 1, inf, inf, -inf, 2]),
        ([1, 2, 3], ("std", 1), [nan, nan, nan]),
        ([1, 2, 6], ("var", 5e-324), [nan, 0.5, 7]),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_known_answers(numbers, options, expected, dtype, device):
    result = ewm(torch.tensor(numbers, dtype=dtype, device=device), *options)
    assert_matches(result, torch.tensor(expected, dtype=dtype), Match.UP_TO_ROUNDING)


@for_each_function
@pytest.mark.parametrize(
    ("shape", "share"), [((300, 21), 0.05), ((300, 21), 0.9), ((9_000, 1), 0.3)]
)
def test_pandas_agrees_on_ordinary_data(function, shape, share, device):
    pandas = pytest.importorskip("pandas")
    x = Maker(torch.float64, device, gappy(share))(*shape)
    # From rounding, pandas can give one number a variance.
    for alpha, min_count in [(0.1, 1 if function == "mean" else 2), (0.002, 10), (1, 0)]:
        window = pandas.DataFrame(x.cpu().numpy()).ewm(alpha=alpha, min_periods=min_count)
        expected = torch.tensor(getattr(window, function)().to_numpy())
        actual = ewm(x, function, alpha, 0, min_count).cpu()
        torch.testing.assert_close(actual, expected, rtol=1e-8, atol=1e-10, equal_nan=True)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(9, 200), (2_500,)], ids=str)
def test_constant_data_gives_itself_and_no_spread(dtype, shape, device):
    gaps = Maker(dtype, device, gappy(0.3))(*shape) * 0
    gaps[..., :2] = 0
    limits = torch.finfo(dtype)
    for level in (0.1, -limits.max, limits.tiny * limits.eps):
        assert (ewm(gaps + level, "mean", 0.03) == gaps[..., :1] + level).all()
        assert (ewm(gaps + level, "var", 0.03)[..., 1:] == 0).all()


@pytest.mark.parametrize("lines", [1, 8])
def test_an_infinity_is_never_forgotten(lines, device):
    x = torch.ones(lines, 3_000, device=device)
    x[:, 1], x[:, 500:2_000] = -inf, nan
    assert (ewm(x, "mean", 0.99)[:, 1:] == -inf).all()
    assert ewm(x, "std", 0.99).isnan().all()
    assert (ewm(x, "mean", 1)[:, 2:] == 1).all()


@pytest.mark.cpu_kernels
@for_each_function
@pytest.mark.parametrize(("shape", "dim"), [((200_003,), 0), ((301, 1_003), 0), ((1_003, 301), 1)])
def test_threads_do_not_change_the_bits(function, shape, dim, set_num_threads):
    x = Maker(torch.float64, values=gappy(0.1))(*shape)
    if len(shape) > 1:
        x[7, 7] = 1e300
    results = []
    for threads in (1, 2, 5):
        set_num_threads(threads)
        results.append(ewm(x, function, 0.01, dim))
    assert_same_bits(results[1:], results[:-1])


def test_result_keeps_the_order_of_dims_in_memory(device):
    x = Maker(device=device, layout=transposed)(5, 7)
    assert ewm(x, "mean", 0.5).stride() == x.stride()


@pytest.mark.quick
@pytest.mark.parametrize(
    ("error", "argument", "options"),
    [
        *((ValueError, "alpha", ("mean", alpha)) for alpha in (0, -0.5, 1.5, nan, inf)),
        *((TypeError, "alpha", ("mean", alpha)) for alpha in (None, 0.5j, torch.tensor(0.5))),
        *((ValueError, "function", (name, 0.5)) for name in ("sum", "old_share")),
        (TypeError, "function", (torch.mean, 0.5)),
        (IndexError, "dim", ("mean", 0.5, 1)),
        (ValueError, "min_count", ("mean", 0.5, 0, -1)),
        (TypeError, "min_count", ("mean", 0.5, 0, 1.5)),
    ],
)
def test_bad_arguments_are_refused(error, argument, options):
    with refuses("ewm", error, argument):
        ewm(torch.ones(3), *options)
