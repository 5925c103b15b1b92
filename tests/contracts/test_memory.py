"""Peak memory, and tensors of more than 2^31 elements."""

import functools
import itertools
import os

import pytest
import torch

import evox_ops
from tests.families.reduce import reference as reduce_reference
from tests.families.window.table import Geometry, window_sample
from tests.support.checks import Match, assert_matches, profile, tensors_in
from tests.support.table import for_each_operator
from tests.support.tensors import Maker, contiguous, gappy, sliced, transposed

HUGE = 2**31 + 67

DEMANDING_GEOMETRIES = {
    "small": Geometry([500, 500], [3, 3], padding="SAME"),
    "wide": Geometry([250_000], [4_000]),
    "wide_in_every_dim": Geometry([60, 60, 60], [40, 40, 40], padding="SAME"),
    "running": Geometry([250_000], [250_000], padding=[(249_999, 0)]),
    "vast_padding": Geometry([250_000], [10**9], [10**8], [(10**9, 10**9)]),
    "vast_holes": Geometry([250_000], [3_000], [1_000], base_dilation=[1_000]),
    "vast_dilation": Geometry([250_000], [50], padding="SAME", window_dilation=[10**6]),
    "rows_grow": Geometry([50, 5_000], [2, 5_000], padding=[(0, 0)] * 2, base_dilation=[100, 1]),
    "columns_grow": Geometry([5_000, 50], [5_000, 2], padding=[(0, 0)] * 2, base_dilation=[1, 100]),
}


def peak_bytes(function, device):
    """The most that `function` asks of torch's allocator at once, its result included."""
    if device == "cuda":
        # The blocks that it hands out can be a megabyte larger.
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_stats()["requested_bytes.all.current"]
        function()
        return torch.cuda.memory_stats()["requested_bytes.all.peak"] - before
    events = [e for e in profile(function, profile_memory=True) if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in events))


@pytest.fixture
def one_thread(set_num_threads):
    """The profiler sees only what the calling thread allocates."""
    set_num_threads(1)


@pytest.mark.kernels
@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize("layout", [contiguous, transposed, sliced])
@for_each_operator(lambda op: op.has_no_temporaries)
def test_no_temporary_of_the_inputs_size(op, layout, device):
    sample = op.samples.typical(Maker(op.default_dtype, device, layout=layout), 500, 500)
    output_bytes = sum(x.nbytes for x in tensors_in(op.function(*sample)))
    extra = peak_bytes(lambda: op.function(*sample), device) - output_bytes
    assert 0 <= extra < 500 * 500  # a byte for each element


SWITCH_VALUES = {
    "stack": lambda numbers: numbers,
    "list": torch.unbind,
    "one_large": lambda numbers: [*numbers[1:], numbers[0].expand(4_000)],
    "rows_and_columns": lambda numbers: [
        *numbers.expand(2, 1, -1).unbind(-1)[:50],
        *numbers.expand(4_000, -1).unbind(-1)[50:],
    ],
}


@pytest.mark.kernels
@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize("is_mapped", [False, True])
@pytest.mark.parametrize("spell", SWITCH_VALUES.values(), ids=SWITCH_VALUES)
def test_switch_holds_no_result_for_each_value(spell, is_mapped, device):
    label = torch.randint(100, (8, 2, 4_000), device=device)
    numbers = torch.zeros(100, device=device, requires_grad=True)
    function = torch.vmap(evox_ops.switch, (0, None)) if is_mapped else evox_ops.switch
    peak = peak_bytes(lambda: function(label, spell(numbers)).sum().backward(), device)
    assert peak <= 10 * label.nbytes


@pytest.mark.kernels
@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize("function", reduce_reference.FUNCTIONS)
def test_skipping_nan_takes_no_masked_copy(function, device):
    x = Maker(device=device, values=gappy(0.1))(500, 500)
    for dim in (0, 1):
        call = functools.partial(evox_ops.reduce, x, function, dim, skip_nan=True)
        assert peak_bytes(call, device) < x.numel()


@pytest.mark.kernels
@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize("computation", ["add", "mul", "max", "logaddexp"])
@pytest.mark.parametrize("geometry", DEMANDING_GEOMETRIES.values(), ids=DEMANDING_GEOMETRIES)
def test_window_memory_follows_input_plus_output(computation, geometry, device):
    operand, *rest = window_sample(Maker(device=device), computation, geometry)
    output = evox_ops.reduce_window(operand, *rest)
    data_bytes = operand.nbytes + output.nbytes
    forward = peak_bytes(lambda: evox_ops.reduce_window(operand, *rest), device)
    assert forward - output.nbytes <= 3 * data_bytes

    def forward_and_backward():
        evox_ops.reduce_window(operand.requires_grad_(), *rest).backward(output)

    assert peak_bytes(forward_and_backward, device) <= 16 * data_bytes


N = 250_000
LONG_WINDOWS = [
    *(Geometry([N], [int(N * share)]) for share in (1 / 40, 1 / 9, 1 / 8.6, 1 / 8, 1 / 3, 0.7, 1)),
    Geometry([N], [N // 9], padding="SAME"),
    Geometry([N], [N // 9], [3]),
    Geometry([N // 5, 5], [N // 45, 1]),
    Geometry([8, N // 8], [2, N // 70]),
    Geometry([500, 500], [499, 499]),
    DEMANDING_GEOMETRIES["running"],
    DEMANDING_GEOMETRIES["wide_in_every_dim"],
]


@pytest.mark.kernels
@pytest.mark.cpu_kernels
@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize(
    ("computation", "dtype"),
    [
        *itertools.product(["add", "max", "logaddexp"], [torch.float16, torch.float32]),
        *[("xor", torch.bool), ("add", torch.uint8), ("max", torch.uint16)],
    ],
    ids=str,
)
def test_long_windows_take_three_times_input_plus_output(computation, dtype):
    for geometry in LONG_WINDOWS:
        sample = window_sample(Maker(dtype), computation, geometry)
        output = evox_ops.reduce_window(*sample)
        extra = (
            peak_bytes(functools.partial(evox_ops.reduce_window, *sample), "cpu") - output.nbytes
        )
        assert extra <= max(3 * (sample[0].nbytes + output.nbytes), 2**20), geometry


@pytest.mark.kernels
@pytest.mark.parametrize("geometry", LONG_WINDOWS, ids=str)
@pytest.mark.parametrize("computation", ["add", "max", "logaddexp"])
def test_windows_that_are_cut_up_to_save_memory_keep_their_values(computation, geometry, device):
    """float64 needs no such cuts."""
    x, *rest = window_sample(Maker(torch.bfloat16, device), computation, geometry)
    if computation == "max":
        x.view(-1)[N // 3] = torch.nan

    def result_and_gradient(x):
        result = evox_ops.reduce_window(x.requires_grad_(), *rest)
        return result, *torch.autograd.grad(result.sum(), x)

    expected = [wide.bfloat16() for wide in result_and_gradient(x.double())]
    assert_matches(result_and_gradient(x), expected, Match.UP_TO_ROUNDING)


@pytest.mark.kernels
@pytest.mark.cpu_kernels
@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.uint8], ids=str)
@pytest.mark.parametrize("function", ["sum", "std", "argmax"])
def test_rolling_takes_three_times_input_plus_output(function, dtype):
    for shape, *options in [
        ([N], 100),
        ([N], N // 3),
        ([N], N, 0, 1, "VALID"),
        ([N], 10**9),
        ([500, 500], 200, 0),
        ([2, N], 2, 0),
        ([500, 500], [40, 40], [0, 1], 1, "SAME"),
        ([500, 500], [4, 4], [0, 1], 4, "VALID"),
    ]:
        call = functools.partial(evox_ops.rolling, x := Maker(dtype)(*shape), function, *options)
        output_bytes = call().nbytes
        extra = peak_bytes(call, "cpu") - output_bytes
        assert extra <= max(3 * (x.nbytes + output_bytes), 2**20), (shape, options)


@pytest.mark.kernels
@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        *itertools.product([(N // 2, 2), (5_000, 50)], [torch.float32, torch.float16]),
        *itertools.product([(N,), (50, 5_000)], [torch.float16, torch.uint8]),
        # On CUDA its rank is at the bound before CUB adds a workspace.
        pytest.param((N,), torch.float32, marks=pytest.mark.cpu_kernels),
    ],
    ids=str,
)
def test_rank_and_median_take_three_times_input_plus_output(shape, dtype, device):
    x = Maker(dtype, device)(*shape)
    for function in (evox_ops.rank, functools.partial(evox_ops.reduce, function="median")):
        call = functools.partial(function, x, dim=0)
        output_bytes = call().nbytes
        extra = peak_bytes(call, device) - output_bytes
        assert extra <= max(3 * (x.nbytes + output_bytes), 2**20), function


@pytest.mark.kernels
@pytest.mark.cpu_kernels
@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    "options",
    [([4 * N], 20), ([4 * N], 9_000), ([2_000, 500], 250, 0), ([2_000, 600], [3, 3], [0, 1])],
    ids=str,
)
def test_rolling_std_trains_in_six_times_the_input(options, dtype):
    x = Maker(dtype, values=gappy(0.05))(*options[0]).requires_grad_()

    def train():
        evox_ops.rolling(x, "std", *options[1:], min_count=2).sum().backward()

    assert peak_bytes(train, "cpu") <= 6 * x.nbytes


@pytest.fixture
def huge(device):
    """Zeros, but for a 9 at an index that 32 bits cannot hold."""
    if device == "cuda":
        memory = torch.cuda.mem_get_info()[0]
    else:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if memory < 7 * HUGE:
        pytest.skip("needs 15 GB of memory")
    x = torch.zeros(HUGE, dtype=torch.uint8, device=device)
    x[-2] = 9
    return x


@pytest.mark.cpu_kernels
def test_more_than_2_to_the_31_elements(huge):
    assert evox_ops.clamp(huge, 1, 5)[-3:].tolist() == [1, 5, 1]
    assert evox_ops.switch(huge, [huge, 7])[-3:].tolist() == [0, 7, 0]
    assert [x.item() for x in evox_ops.nanmax(huge)] == [9, HUGE - 2]
    assert evox_ops.reduce(huge, "argmax").item() == HUGE - 2
    assert evox_ops.reduce(huge, "sum").item() == 9
    assert evox_ops.reduce_window(huge, 0, "max", [2])[-3:].tolist() == [0, 9, 9]
    far_apart = huge[65 :: 2**30]
    assert evox_ops.lexsort([far_apart.flip(0), far_apart]).tolist() == [1, 0, 2]


@pytest.mark.cuda
def test_more_than_2_to_the_31_draws():
    draws = evox_ops.randint(1, 200, [HUGE], torch.uint8, "cuda")
    assert (draws[-10_000:].min(), draws[-10_000:].max()) == (1, 199)
    assert not torch.equal(draws[:67], draws[-67:])


@pytest.fixture
def memory_for_a_huge_sort():
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 34 * HUGE:
        pytest.skip("needs 73 GB of GPU memory")


@pytest.mark.cuda
@pytest.mark.usefixtures("memory_for_a_huge_sort")
def test_sort_of_more_than_2_to_the_31_elements_in_short_rows():
    key = torch.zeros(HUGE // 2, 2, dtype=torch.uint8, device="cuda")
    key[-1, 0] = 9
    assert evox_ops.lexsort([key])[-2:].tolist() == [[0, 1], [1, 0]]


@pytest.mark.cuda
@pytest.mark.usefixtures("memory_for_a_huge_sort")
def test_sort_of_more_than_2_to_the_31_elements_in_one_row():
    """Only this many make CUB sort 64-bit indices."""
    key = torch.ones(HUGE, dtype=torch.uint8, device="cuda")
    key[5], key[-2] = 9, 0
    order = evox_ops.lexsort([key])
    assert order[:3].tolist() == [HUGE - 2, 0, 1]
    assert order[-3:].tolist() == [HUGE - 3, HUGE - 1, 5]
