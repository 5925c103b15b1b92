"""rolling_pair on both sides of each threshold of its CUDA plan. These hold on any device."""

import pytest
import torch

from tests.support.table import check
from tests.support.tensors import Maker, gappy

pytestmark = pytest.mark.cuda_plans


@pytest.mark.parametrize(
    ("function", "dtype"),
    [("cov", torch.float16), ("corr", torch.float32), ("slope", torch.float64)],
    ids=str,
)
@pytest.mark.parametrize(
    ("size", "window"),
    [(99, 64), pytest.param(99, 65, marks=pytest.mark.quick), (64, 99), (300, 127), (300, 128)],
)
def test_rolling_pair_directly_and_from_a_tree(size, window, function, dtype, device):
    make = Maker(dtype, device, gappy(0.3))
    x, y = make(2, size, 3), make(size, 1)
    check(f"rolling_pair.{function}", x, y, function, window, 1, 1, [(window, window)], 3)
