"""The private operators that keep a generation's survivors. The fuzzer has their refusals."""

from math import inf, nan

import pytest
import torch

from tests.families.variation import reference
from tests.support.checks import Match, assert_matches, assert_same_bits, on_cpu, refuses
from tests.support.tensors import DTYPES, LAYOUTS, Maker, arbitrary_bits, gappy, special

take_rows = torch.ops.evox_ops._take_rows
keep_better = torch.ops.evox_ops._keep_better
crowded_selection = torch.ops.evox_ops._crowded_selection


@pytest.mark.quick
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32, torch.int64], ids=str)
def test_rows_of_every_short_length(dtype, device):
    make = Maker(dtype, device, arbitrary_bits, LAYOUTS)
    rows = torch.tensor([7, 0, -1, 2, 3, -8, 3], device=device)
    for columns in range(70 // dtype.itemsize + 1):
        parts = [make(3, columns), make(4, columns), make(1, columns)]
        assert_same_bits(take_rows(parts, rows), reference.take_rows(parts, rows))


@pytest.mark.parametrize("sizes", [[40_000], [0, 40_000], [40_000, 0], [1, 0, 39_999]], ids=str)
def test_many_rows_from_parts_of_any_size_and_dtype(sizes, device):
    make = Maker(device=device)
    dtypes = [torch.int16, torch.float32, torch.float16]
    parts = [make(n, 3, dtype=dtype) for n, dtype in zip(sizes, dtypes, strict=False)]
    rows = torch.randperm(40_000)  # They may stay on the CPU.
    assert_same_bits(take_rows(parts, rows), reference.take_rows(parts, rows))


@pytest.mark.quick
@pytest.mark.parametrize("shape", [(), (2, 3), (3, 1, 2), (2, 0)], ids=str)
@pytest.mark.parametrize("row_shape", [(), (4,), (2, 3)], ids=str)
def test_rows_of_any_shape(shape, row_shape, device):
    make = Maker(device=device, layout=LAYOUTS)
    parts, rows = (
        [make(3, *row_shape), make(4, *row_shape)],
        make.place(torch.randint(-7, 7, shape)),
    )
    assert_same_bits(take_rows(parts, rows), reference.take_rows(parts, rows))


@pytest.mark.cpu_kernels  # CUDA's kernel refuses it with a device assert.
@pytest.mark.parametrize("row", [5, -6, 2**63 - 1, -(2**63)])
def test_row_that_is_not_there(row):
    for part in (torch.ones(3, 2), torch.ones(3, 2, requires_grad=True), torch.ones(3, 0)):
        with refuses("_take_rows", IndexError, "rows"):
            take_rows([part[:2], part], torch.tensor([0, row]))


def test_rows_on_another_device():
    with refuses("_take_rows", RuntimeError, "rows"):
        take_rows([torch.ones(2)], torch.tensor([0], device="meta"))


def test_taking_with_derivatives_vmap_and_compiling(compiled, device):
    make, rows = Maker(torch.float64, device), torch.tensor([4, 0, 4, -2], device=device)

    def take(*parts):
        return take_rows(parts, rows)

    parts = make(2, 3).requires_grad_(), make(3, 3).requires_grad_()
    assert torch.autograd.gradcheck(take, parts, check_forward_ad=True)
    assert_same_bits(
        compiled(take, dynamic=True)(*parts).detach(), reference.take_rows(parts, rows).detach()
    )
    stacks = make(4, 2, 3), make(4, 3, 3)
    assert_same_bits(torch.vmap(take)(*stacks), torch.cat(stacks, 1)[:, rows])


@pytest.mark.quick
def test_only_a_lower_cost_replaces_a_point(device):
    costs = torch.tensor([2, 2, 2, nan, 2, inf, 0.0], device=device)
    trial_costs = torch.tensor([1, 2, 3, 1, nan, 9, -0.0], device=device)
    points = torch.arange(1, 8, device=device)[:, None]
    kept, kept_costs, has_won = keep_better(points, costs, -points, trial_costs)
    assert kept.view(-1).tolist() == [-1, 2, 3, 4, 5, -6, 7]
    assert_matches(kept_costs, torch.tensor([1, 2, 2, nan, 2, 9, 0.0]))
    assert has_won.nonzero().view(-1).tolist() == [0, 5]


@pytest.mark.quick
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_contests_in_every_dtype(dtype, device):
    make = Maker(dtype, device, special, LAYOUTS)
    for count, other in [(0, dtype), (1, dtype), (67, dtype), (67, torch.float32)]:
        sample = make(count, 3), make(count), make(count, 3, dtype=other), make(count, dtype=other)
        assert_matches(keep_better(*sample), reference.keep_better(*on_cpu(sample)), sample=sample)


def test_many_contests(device):
    make = Maker(device=device)
    sample = make(70_001, 2), make(70_001), make(70_001, 2), make(70_001)
    assert_matches(keep_better(*sample), reference.keep_better(*on_cpu(sample)))


@pytest.mark.quick
def test_crowded_selection_keeps_whole_fronts_and_then_the_least_crowded(device):
    costs = torch.tensor([[9, 9], [1, 5], [2, 4], [nan, 0], [4, 2], [5, 1], [0, 0], [2.5, 3.5]])
    rows = torch.arange(8, device=device)
    chosen, kept, rank, crowding = crowded_selection(rows.split(5), costs.to(device), 4)
    assert (chosen.tolist(), rank.tolist()) == ([6, 1, 5, 4], [0, 1, 1, 1])
    assert_matches(kept, costs[[6, 1, 5, 4]])
    assert crowding.tolist() == [-inf, inf, inf, 1.25]


@pytest.mark.parametrize("objectives", [2, 3, 5])
@pytest.mark.parametrize("count", [1, 100, 199, 200])
def test_crowded_selection_with_failures(objectives, count, device):
    make = Maker(torch.float64, device)
    sample = [make(120, 4), make(80, 4)], make(200, objectives, values=gappy(0.02)), count
    expected = reference.crowded_selection(*on_cpu(sample))
    assert_matches(crowded_selection(*sample), expected, Match.UP_TO_ROUNDING)


@pytest.mark.parametrize("count", [0, -1, 5])
def test_count_that_cannot_survive(count):
    with refuses("_crowded_selection", ValueError, "count"):
        crowded_selection([torch.ones(4, 2)], torch.ones(4, 2), count)


SELECTIONS = {
    "keep_better": (keep_better, [(6, 3), (6,), (6, 3), (6,)]),
    "crowded_selection": (
        lambda first, second, costs: crowded_selection([first, second], costs, 4),
        [(6, 3), (3, 3), (9, 2)],
    ),
}


@pytest.mark.parametrize("name", SELECTIONS)
def test_selecting_with_derivatives_vmap_and_compiling(name, compiled, device):
    make, (select, shapes) = Maker(torch.float64, device), SELECTIONS[name]
    stacks = [make(3, *shape) for shape in shapes]
    each = [select(*sample) for sample in zip(*stacks, strict=True)]
    assert_matches(torch.vmap(select)(*stacks), [*map(torch.stack, zip(*each, strict=True))])
    sample = [stack[0].requires_grad_() for stack in stacks]
    assert torch.autograd.gradcheck(lambda *x: select(*x)[:2], sample, check_forward_ad=True)
    assert_matches(compiled(lambda *x: select(*x), dynamic=True)(*sample), each[0])
