"""Inputs on either side of each choice that the CUDA launch plans make. They hold on any device."""

import pytest
import torch

import evox_ops

pytestmark = pytest.mark.cuda_plans


@pytest.mark.parametrize(("low", "high"), [([0, 3], [1, 2]), ([0, 0], [256, 257])])
def test_bad_tensor_bounds_stop_the_draw(low, high):
    """On a GPU that ends the process's use of CUDA, so test_cuda.py has a process for it."""
    with pytest.raises((ValueError, RuntimeError), match=r"evox_ops\.randint: "):
        evox_ops.randint(torch.tensor(low), torch.tensor(high), [2], torch.uint8)


@pytest.mark.quick
@pytest.mark.parametrize("count", [1000, 1001])
def test_a_thread_draws_two_elements_or_the_last_one(count, device):
    low = torch.arange(count, device=device) * 2**40
    draws = evox_ops.randint(low, low + 2**40, [count], device=device) - low
    assert 0 <= draws.min() <= draws.max() < 2**40
    assert len(draws.unique()) == count
