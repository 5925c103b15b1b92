"""Inputs on either side of each choice that the CUDA launch plans make. They hold on any device."""

import math

import pytest
import torch

import evox_ops
from tests.families.reduce.reference import FUNCTIONS
from tests.families.reduce.table import input_for
from tests.support.cuda_host import model
from tests.support.table import check
from tests.support.tensors import Maker, contiguous, cropped, gappy, special, transposed

pytestmark = pytest.mark.cuda_plans


def check_reduce(function, make, shape, dim):
    check(f"reduce.{function}", input_for(function, make, shape), function, dim)


@pytest.mark.parametrize("function", ["sum", "log_sum_exp", "argmin", "std"])
@pytest.mark.parametrize("layout", [contiguous, transposed, cropped])
def test_each_size_of_a_team_and_one_or_two_passes(function, layout, device):
    make = Maker(device=device, layout=layout)
    for length in (7, 8, 9, 17, 33, 65, 129, 256, 257, 513, 1025, 2048, 2049, 8192, 8193):
        check_reduce(function, make, (3, length), 1)
    for lines in (1, 2, 9, 32, 33):
        check_reduce(function, make, (lines, 257), 1)


@pytest.mark.quick
@pytest.mark.parametrize("dim", [0, 1])
def test_first_of_tied_picks_across_warps_and_blocks(dim, device):
    make = Maker(device=device, values=special)
    for shape in [(3, 8300), (300, 37)]:
        check_reduce("argmax", make, shape, dim)
        check_reduce("sum", Maker(torch.int32, device), shape, dim)


@pytest.mark.parametrize("function", ["sum", "argmax"])
def test_reduced_dims_that_do_not_merge(function, device):
    check_reduce(function, Maker(device=device, values=special), (67, 3, 71), [0, 2])
    check_reduce(function, Maker(device=device, values=special), (71, 3, 2), [0, 2])
    make = Maker(torch.int8, device, special, transposed)
    check_reduce(function, make, (2,) * 13, list(range(0, 13, 2)))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((2**21 + 5,), torch.int32),
        ((2**22 + 21,), torch.uint8),
        ((2**17, 17), torch.uint8),
        ((17, 2**17), torch.uint8),
    ],
)
def test_several_batches_or_runs_for_each_thread(shape, dtype, device):
    x = torch.randint(100, shape, dtype=dtype)
    assert torch.equal(evox_ops.reduce(x.to(device), "sum", 0).cpu(), x.sum(0))


def test_three_passes(device):
    """No loops merge, so the first pass leaves the 2^15 states that a block takes, or more."""
    x = torch.randint(100, (9,) * 5 + (10,), dtype=torch.uint8)
    for inside in [(slice(8),) * 6, (slice(9),) + (slice(8),) * 4 + (slice(9),)]:
        assert evox_ops.reduce(x.to(device)[inside], "sum") == x[inside].sum()


@pytest.mark.parametrize("layout", [contiguous, transposed])
@pytest.mark.parametrize("length", [3, 8193])
def test_only_some_results_are_rescaled(length, layout, device):
    scales = torch.tensor([1, 2.0**100, 2.0**-100, 0, 1], dtype=torch.float64)
    x = torch.rand(5, length, dtype=torch.float64).float() * scales.float()[:, None]
    result = evox_ops.reduce(Maker(device=device, layout=layout).place(x), "l2", 1)
    torch.testing.assert_close(result.cpu(), x.double().norm(dim=1).float(), rtol=1e-6, atol=0)


NARROW = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.float16, torch.bfloat16]


@pytest.mark.skipif(not model.IS_LOADED, reason="needs the host model")
@pytest.mark.parametrize("dtype", NARROW, ids=str)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_long_dense_lines_of_narrow_elements_are_read_in_runs(function, dtype):
    if function == "count" and not dtype.is_floating_point:
        pytest.skip("integers are counted without reading them")

    def reads_runs(x, dim):
        # A kernel's last template argument is the length of its runs.
        return model.trace(lambda: evox_ops.reduce(x, function, dim)).threads_in(", 16>") > 0

    x = torch.empty(64, 128, dtype=dtype)
    assert reads_runs(x[:, 1:65], 1)
    assert reads_runs(x, None)
    assert not reads_runs(x[:, :63], 1)
    assert not reads_runs(x[:, ::2], 1)
    assert not reads_runs(x, 0)


@pytest.mark.parametrize("dtype", NARROW, ids=str)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_single_elements_or_runs(function, dtype, device):
    for length in (63, 64, 527):
        check_reduce(function, Maker(dtype, device, layout=cropped), (2, length), 1)
    if dtype.is_floating_point:
        x = input_for(function, Maker(dtype, device, gappy(0.3)), (2, 527))
        check(f"reduce.{function}", x, function, 1, False, 1, True)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16], ids=str)
@pytest.mark.parametrize("length", [64, 78, 79, 80, 256, 272, 543, 8207, 8208, 12_288])
def test_every_loose_element_and_run_counts_once(length, dtype, device):
    """The lines start at each place in a run. From 8208 on they have parts, some of them empty."""
    x = torch.randint(1, 100, (16, length + 1 + length % 2), dtype=dtype, device=device)
    lines = x[:, 1 : length + 1]
    assert torch.equal(evox_ops.reduce(lines, "sum", 1), lines.sum(1))
    for place in (0, 7, 15, length - 16, length - 8, length - 1)[:: 1 if length < 8192 else 5]:
        lines[:, place] = lines.max() + 1
        assert (evox_ops.reduce(lines, "argmax", 1) == place).all()


def test_any_byte_of_a_run_but_0_is_true(device):
    x = torch.randint(3, (2, 99), dtype=torch.uint8, device=device) * 127
    assert torch.equal(evox_ops.reduce(x.view(torch.bool), "sum", 1), x.count_nonzero(1))


@pytest.mark.quick
@pytest.mark.parametrize("dtype", [torch.int8, torch.uint16, torch.float16], ids=str)
def test_first_of_tied_picks_in_runs(dtype, device):
    make = Maker(dtype, device, special, cropped)
    check_reduce("argmax", make, (3, 2, 601), [0, 2])
    check("nanmin", make(5, 601), 1)
    # The dense dim is not the one whose index moves by 1.
    check_reduce("argmin", Maker(dtype, device, special, transposed), (601, 3), [0, 1])


@pytest.mark.parametrize("skip_nan", [False, True])
@pytest.mark.parametrize("layout", [contiguous, transposed])
@pytest.mark.parametrize("length", [3, pytest.param(70, marks=pytest.mark.quick), 8193])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_spreads_merge_states_of_any_magnitudes(dtype, length, layout, skip_nan, device):
    """Each line rises or falls through the powers of two, or is 0 but for its last element."""
    info = torch.finfo(dtype)
    low, high = math.frexp(info.tiny)[1], math.frexp(info.max)[1] - 2
    ends = [(low, high), (high, low), (low - 20, low + 8), (-3, 3), (0, high // 2), (low, low // 2)]
    powers = torch.stack([torch.linspace(*each, length, dtype=torch.float64) for each in ends])
    x = (powers.exp2() * (torch.randint(2, powers.shape) * 2 - 1)).to(dtype)
    x[-1, :-1] = 0
    x[:, 1 : length // 2] *= math.nan if skip_nan else 1
    numbers = x[:, ~x[0].isnan()].double()
    peaks = numbers.abs().amax(1)
    expected = (numbers / peaks[:, None]).std(1) * peaks
    x = Maker(device=device, layout=layout).place(x)
    for function, power in [("std", 1), ("var", 2)]:
        torch.testing.assert_close(
            evox_ops.reduce(x, function, 1, skip_nan=skip_nan).cpu(),
            (expected**power).to(dtype),
            rtol=info.eps * (1 if dtype == torch.bfloat16 else 16),
            atol=2 * info.tiny * info.eps,
        )
