"""`max` and `min` over long rows, on data where each window's extent shows in its result."""

from math import inf, nan

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

from evox_ops import padtype_to_pads, reduce_window
from tests.families.window.table import Geometry, morphology_geometries

DTYPES = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES += [torch.float32, torch.float64]


def dilate(image, geometry):
    """In float64, one dim after another."""
    pads = geometry.padding
    if isinstance(pads, str):
        pads = padtype_to_pads(image.shape, geometry.window, [1] * image.ndim, pads)
    result = image.double().numpy()
    result = np.pad(result, np.maximum(pads, 0), constant_values=-inf)
    for dim, (width, (low, high)) in enumerate(zip(geometry.window, pads, strict=True)):
        result = result.take(range(max(-low, 0), result.shape[dim] + min(high, 0)), dim)
        result = sliding_window_view(result, width, dim).max(-1)
    return torch.from_numpy(result)


def check(image, geometry, computation, device):
    sign = 1 if computation == "max" else -1
    operand = (60 + sign * image).to(device)
    result = reduce_window(operand, 60 - sign, computation, *geometry[1:])
    expected = 60 + sign * dilate(image, geometry).clamp(min=-1)
    torch.testing.assert_close(
        result.cpu().double(), expected, rtol=0, atol=0, equal_nan=True, msg=str(geometry)
    )


def wide_geometries(itemsize):
    widest = 2_048 // itemsize
    for width in (384, 385, widest, widest + 1):
        yield Geometry([5 * widest + 3], [width], padding=[(width - 1, width - 1)])
    yield Geometry([40, 3 * widest + 1], [31, 31], padding="SAME")
    yield Geometry([9, widest], [40, 17], padding=[(39, 39), (16, 0)])
    # Several tiles, the last of which is too short.
    yield Geometry([2**16 + 40], [16])


@pytest.mark.parametrize("computation", ["max", "min"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_rare_peaks_spread_over_exactly_their_windows(dtype, computation, device):
    generator = torch.Generator().manual_seed(0)
    for geometry in (*morphology_geometries(dtype.itemsize), *wide_geometries(dtype.itemsize)):
        is_peak = torch.rand(geometry.shape, generator=generator) < 1 / np.prod(geometry.window)
        heights = torch.randint(1, 60, geometry.shape, generator=generator)
        check((is_peak * heights).to(dtype), geometry, computation, device)


@pytest.mark.parametrize("height", [1, 3, 9])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_lone_nan_is_found_in_every_row_and_lane(dtype, height, device):
    """The image has several tiles, and only those with the NaN take the slower route."""
    geometry = Geometry([40, 1_037], [height, 9], padding="SAME")
    for row in range(40):
        for column in (row, 1_036 - row):
            image = torch.zeros(geometry.shape, dtype=dtype)
            image[row, column] = nan
            check(image, geometry, "max", device)
