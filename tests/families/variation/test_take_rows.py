"""`_take_rows`, which keeps a generation's survivors. The fuzzer has its refusals."""

import pytest
import torch

from tests.families.variation.reference import take_rows as expected
from tests.support.checks import assert_same_bits, refuses
from tests.support.tensors import LAYOUTS, Maker, arbitrary_bits

take_rows = torch.ops.evox_ops._take_rows


@pytest.mark.quick
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32, torch.int64], ids=str)
def test_rows_of_every_short_length(dtype, device):
    make = Maker(dtype, device, arbitrary_bits, LAYOUTS)
    rows = torch.tensor([7, 0, -1, 2, 3, -8, 3], device=device)
    for columns in range(70 // dtype.itemsize + 1):
        parts = [make(3, columns), make(4, columns), make(1, columns)]
        assert_same_bits(take_rows(parts, rows), expected(parts, rows))


@pytest.mark.parametrize("sizes", [[40_000], [0, 40_000], [40_000, 0], [1, 0, 39_999]], ids=str)
def test_many_rows_from_parts_of_any_size_and_dtype(sizes, device):
    make = Maker(device=device)
    dtypes = [torch.int16, torch.float32, torch.float16]
    parts = [make(n, 3, dtype=dtype) for n, dtype in zip(sizes, dtypes, strict=False)]
    rows = torch.randperm(40_000)  # They may stay on the CPU.
    assert_same_bits(take_rows(parts, rows), expected(parts, rows))


@pytest.mark.cpu_kernels  # CUDA's kernel refuses it with a device assert.
@pytest.mark.parametrize("row", [5, -6, 2**63 - 1, -(2**63)])
def test_row_that_is_not_there(row):
    for part in (torch.ones(3, 2), torch.ones(3, 2, requires_grad=True), torch.ones(3, 0)):
        with refuses("_take_rows", IndexError, "rows"):
            take_rows([part[:2], part], torch.tensor([0, row]))


def test_rows_on_another_device():
    with refuses("_take_rows", RuntimeError, "rows"):
        take_rows([torch.ones(2)], torch.tensor([0], device="meta"))


def test_derivatives_vmap_and_compiling(compiled, device):
    make, rows = Maker(torch.float64, device), torch.tensor([4, 0, 4, -2], device=device)

    def take(*parts):
        return take_rows(parts, rows)

    parts = make(2, 3).requires_grad_(), make(3, 3).requires_grad_()
    assert torch.autograd.gradcheck(take, parts, check_forward_ad=True)
    assert_same_bits(compiled(take, dynamic=True)(*parts).detach(), expected(parts, rows).detach())
    stacks = make(4, 2, 3), make(4, 3, 3)
    assert_same_bits(torch.vmap(take)(*stacks), torch.cat(stacks, 1)[:, rows])
