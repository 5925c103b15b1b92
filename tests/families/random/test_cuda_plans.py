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


@pytest.mark.parametrize(("low", "high"), [(-3, 100), (-(2**63), 2**63 - 1)])
def test_bounds_in_the_parameters_draw_what_those_in_memory_do(low, high, device):
    def draw(*bounds):
        generator = torch.Generator(device).manual_seed(0)
        return evox_ops.randint(*bounds, [33], None, device, generator)

    lows, highs = (torch.full([33], bound, device=device) for bound in (low, high))
    expected = draw(lows, highs)
    for bounds in [(low, high), (lows, high), (low, highs)]:
        assert torch.equal(draw(*bounds), expected)
