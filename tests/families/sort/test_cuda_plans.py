"""Inputs on either side of each choice that the CUDA launch plans make. They hold on any device."""

import pytest
import torch

from tests.support.table import check
from tests.support.tensors import Maker, ordinary, special, transposed

pytestmark = pytest.mark.cuda_plans


@pytest.mark.quick
@pytest.mark.parametrize("shape", [(700, 1), (300, 2), (17, 65), (3, 512), (2, 513), (1, 2048)])
def test_rows_in_a_block(shape, device):
    make = Maker(device=device, values=special)
    check("lexsort", [make(*shape, dtype=torch.int64), make(*shape)], 1)


# The host run numbers more than 10,000 elements with 64 bits.
@pytest.mark.parametrize("shape", [(17, 65), (2, 2048), (1, 2049), (4, 2049), (5, 2049)])
@pytest.mark.parametrize(
    "dtypes",
    [
        pytest.param([torch.float32], id="row_beside_the_key"),
        pytest.param([torch.float32, torch.int16, torch.int8], id="8_bits_left_for_the_row"),
        pytest.param([torch.float32, torch.int32], id="row_in_its_own_word"),
        pytest.param([torch.int8, torch.float64, torch.bfloat16], id="three_words"),
        pytest.param([torch.bool] * 13, id="many_keys"),
    ],
)
def test_keys_and_rows_across_words(shape, dtypes, device):
    make = Maker(device=device, values=special)
    keys = [make(*shape, dtype=dtype) for dtype in dtypes]
    check("lexsort", keys, 1)
    check("lexsort", [key.T for key in keys], 0)


def test_more_loops_than_one_launch_takes(device):
    """No two of these dims merge, so a few keys fill a kernel's table of loops."""
    make = Maker(torch.int8, device, special, transposed)
    check("lexsort", [make(*(2,) * 11) for _ in range(9)], 5)


@pytest.mark.parametrize("shape", [(17, 65), (2, 2048), (2, 2049), (5, 2049)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.bool], ids=str)
def test_places_and_quantiles_of_short_and_long_rows(shape, dtype, device):
    x = Maker(dtype, device, (ordinary, special))(*shape)
    check("rank", x, 1)
    check("rank", x.T, 0)
    check("reduce.quantile", x.T, "quantile", 0, False, 1, True, 0.3)


def test_rows_in_batches_that_cut_two_dims(device):
    """The sort of any two rows would take more than 1 MB."""
    x = Maker(torch.int8, device)(2, 21_000, 2)
    check("rank", x, 1)
    check("reduce.quantile", x, "quantile", 1, False, 1, True, 0.3)


@pytest.mark.parametrize("dtype", [torch.int8, torch.float16], ids=str)
def test_rows_too_long_to_sort(dtype, device):
    x = Maker(dtype, device, special)(43_000, 1)
    check("rank", x, 0)
    check("reduce.quantile", x.expand(-1, 2), "quantile", 0, False, 1, True, 0.3)
