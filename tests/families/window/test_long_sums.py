"""However long a window is, its sum and its gradient are right to a few units of rounding."""

import pytest
import torch

from evox_ops import reduce_window, rolling
from tests.support.checks import gradient


def sum_by_window(x, window, stride):
    ones = [1] * (x.ndim - 1)
    padding = [(window - 1, 0), *[(0, 0)] * len(ones)]
    return reduce_window(x, 0, "add", [window, *ones], [stride, *ones], padding)


def sum_by_rolling(x, window, stride):
    return rolling(x, "sum", window, 0, stride, min_count=1)


@pytest.mark.parametrize("fold", [sum_by_window, sum_by_rolling])
@pytest.mark.parametrize(
    ("shape", "window", "stride"),
    [
        pytest.param([4_000_000], 4_000_000, 1, marks=pytest.mark.cpu_kernels),
        ([90_000], 30_000, 1),
        ([3_000], 500, 1),
        ([9_000, 3], 8_000, 1),
        pytest.param([2_000, 70], 1_000, 1, marks=pytest.mark.quick),
        ([2_000, 17], 500, 1),
        ([9_000, 17], 3_000, 2_000),
    ],
    ids=str,
)
def test_sum_of_tenths(fold, shape, window, stride, device):
    sums = fold(torch.full(shape, 0.1, device=device), window, stride).cpu().double()
    counts = torch.arange(1, shape[0] + 1, stride).clamp(max=window).double()
    errors = sums.movedim(0, -1) / (counts * torch.tensor(0.1).item()) - 1
    assert errors.abs().max() < 1e-6


@pytest.mark.parametrize(
    ("computation", "count"),
    [
        pytest.param("max", 3_000_000, marks=pytest.mark.cpu_kernels),
        ("max", 30_000),
        ("add", 30_000),
        ("mul", 30_000),
    ],
)
def test_gradient_of_an_element_that_every_window_holds(computation, count, device):
    x = torch.arange(count, 0.0, -1) if computation == "max" else torch.ones(count)

    def loss(x):
        return reduce_window(x, 1, computation, [count], padding=[(count - 1, 0)]).mean()

    for slopes in (gradient(loss, x.to(device)), torch.func.grad(loss)(x.to(device))):
        assert slopes[0].item() == pytest.approx(1, rel=1e-6)
