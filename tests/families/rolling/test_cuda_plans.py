"""The states of statistics in each CUDA kernel. These tests hold on any device."""

import pytest
import torch

from tests.families.rolling.table import rolling_sample
from tests.support.table import check
from tests.support.tensors import Maker, gappy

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
