"""Floats with more than 2^31 stored elements, and answers that lie beyond index 2^31.

Each test takes up to 9 GB. `test_memory.py` has a smaller check that runs by default.
"""

from math import inf, nan

import pytest
import torch

import evox_ops

pytestmark = pytest.mark.slow

# The last rows start beyond 2^31.
ROWS, COLUMNS = 2**16 + 3, 2**15
COUNT = ROWS * COLUMNS
# The flat index of [-2, 5].
FAR = COUNT - 2 * COLUMNS + 5


def haystack(ground, needle, dtype, device):
    x = torch.full((ROWS, COLUMNS), ground, dtype=dtype, device=device)
    x[-2, 5] = needle
    return x


def differences(x, ground):
    """Each element that is not `ground`, by flat index. No temporary is of the input's size."""
    found = {}
    for number, chunk in enumerate(x.view(-1).split(2**20)):
        if not all(extreme == ground for extreme in chunk.aminmax()):
            places = (chunk != ground).nonzero()[:10, 0].tolist()
            found |= {number * 2**20 + place: chunk[place].item() for place in places}
    return found


def test_elementwise(device):
    x = haystack(-1, 9, torch.float16, device)
    upper = torch.arange(COLUMNS, device=device).clamp(2, 7).half()
    assert differences(evox_ops.clamp(x, 1, upper), 1) == {FAR: 5}
    assert differences(evox_ops.maximum(x.T, upper[:1]).T, 2) == {FAR: 9}
    assert differences(evox_ops.switch(x, [3, x]), 3) == {FAR: 9}


def test_reduce(device):
    x = haystack(0, 9, torch.float32, device)
    x[-1, -1] = -12
    assert evox_ops.reduce(x, "sum") == -3
    assert evox_ops.reduce(x, "l2") == 15
    assert evox_ops.reduce(x, "argmax") == FAR
    assert evox_ops.reduce(x.T, "argmin") == COUNT - 1
    assert differences(evox_ops.reduce(x, "sum", 1), 0) == {ROWS - 2: 9, ROWS - 1: -12}
    assert differences(evox_ops.reduce(x, "max", 0), 0) == {5: 9}


def test_reduce_to_more_than_2_to_the_31_results(device):
    x = torch.zeros(2, COUNT, dtype=torch.int8, device=device)
    x[1, FAR] = 9
    assert differences(evox_ops.reduce(x, "max", 0), 0) == {FAR: 9}


def test_nanmin(device):
    x = haystack(nan, 9, torch.float32, device)
    assert [result.item() for result in evox_ops.nanmin(x.view(-1))] == [9, FAR]
    for dim, (slice_number, index) in enumerate([(5, ROWS - 2), (ROWS - 2, 5)]):
        values, indices = evox_ops.nanmin(x, dim)
        assert differences(values, inf) == {slice_number: 9}
        assert differences(indices, 0) == {slice_number: index}


def test_reduce_window(device):
    x = haystack(0, 9, torch.float16, device)
    around = [FAR + row * COLUMNS + column for row in (-1, 0, 1) for column in (-1, 0, 1)]
    pooled = differences(evox_ops.reduce_window(x, -inf, "max", [3, 3], padding="SAME"), 0)
    assert pooled == dict.fromkeys(around, 9)
    sums = evox_ops.reduce_window(x.view(-1), 0, "add", [1000], [250], [(0, 999)])
    assert differences(sums, 0) == dict.fromkeys(range(FAR // 250 - 3, FAR // 250 + 1), 9)


def test_window_picks_that_a_gradient_would_follow(device):
    x = haystack(0, 9, torch.float16, device)
    one_window_per_row = [1, 1, 0, 0, 1, 1, COLUMNS, 1, 0, 0, 1, 1]
    picks = torch.ops.evox_ops._window_picks(x, x.new_ones(()), "max", one_window_per_row)
    assert differences(picks, -1) == {ROWS - 2: FAR}
