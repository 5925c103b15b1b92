"""Every operator against its reference. `test_cpu.py` runs this file on each instruction set."""

import pytest
import torch
from torch.utils._pytree import tree_map_only

from tests.support.checks import assert_same_bits, describe, tensors_in
from tests.support.table import first_row, for_each_operator, for_each_operator_and_dtype
from tests.support.tensors import (
    LAYOUTS,
    VALUES,
    Maker,
    any_true_bytes,
    arbitrary_bits,
    contiguous,
    sparse,
    special,
)

pytestmark = pytest.mark.kernels


@for_each_operator_and_dtype()
def test_small_samples_with_every_kind_of_values(op, dtype, device):
    for values in VALUES if op.accumulates else (*VALUES, arbitrary_bits):
        for sample in op.samples.small(Maker(dtype, device, values)):
            op.check(op.function(*sample), sample)


@for_each_operator_and_dtype()
def test_small_samples_in_every_layout(op, dtype, device):
    for seed, layout in enumerate([*LAYOUTS, LAYOUTS]):
        for sample in op.samples.small(Maker(dtype, device, VALUES, layout, seed)):
            op.check(op.function(*sample), sample)


@for_each_operator_and_dtype(
    lambda op: not op.is_alias, is_quick=lambda op: op.is_representative or op is first_row(op.name)
)
def test_large_samples(op, dtype, device):
    for sample in op.samples.large(Maker(dtype, device)):
        op.check(op.function(*sample), sample)


@for_each_operator_and_dtype(lambda op: not op.is_alias, is_quick=lambda op: op.is_representative)
def test_large_samples_with_special_values_in_mixed_layouts(op, dtype, device):
    # Contiguous tensors reach the vector loops, so they get half of the turns.
    layouts = LAYOUTS + (contiguous,) * (len(LAYOUTS) - 2)
    make = Maker(dtype, device, (special, sparse), layouts, seed=op.dtypes.index(dtype))
    for sample in op.samples.large(make):
        op.check(op.function(*sample), sample)


@for_each_operator(lambda op: torch.bool in op.dtypes and not op.is_alias)
def test_any_byte_but_0_is_true(op, device):
    make = Maker(torch.bool, device, layout=(contiguous, contiguous, *LAYOUTS))
    # In the float samples, bools are labels and masks.
    others = op.samples.small(Maker(op.default_dtype, device))
    for sample in (*op.samples.small(make), *op.samples.large(make), *others):
        op.check(op.function(*tree_map_only(torch.Tensor, any_true_bytes, sample)), sample)


@pytest.mark.parametrize("layout", LAYOUTS[1:])
@for_each_operator(lambda op: not op.is_alias)
def test_typical_call_in_every_layout(op, layout, device):
    sample = op.samples.typical(Maker(op.default_dtype, device, layout=layout), 263, 271)
    op.check(op.function(*sample), sample)


@for_each_operator()
def test_inputs_are_neither_changed_nor_aliased(op, device):
    samples = list(op.samples.small(Maker(op.default_dtype, device)))
    untouched = [x.clone() for x in tensors_in(samples)]
    for sample in samples:
        storages = {x.untyped_storage().data_ptr() for x in tensors_in(sample) if x.numel()}
        for output in tensors_in(op.function(*sample)):
            assert output.device.type == device, describe(sample)
            assert output.untyped_storage().data_ptr() not in storages, describe(sample)
    assert_same_bits(tensors_in(samples), untouched)


@for_each_operator(lambda op: torch.float32 in op.dtypes)
def test_lazily_negated_views_are_read_as_negated(op, device):
    def negate_twice(x):
        return torch._neg_view(-x) if x.is_floating_point() else x

    sample = op.samples.typical(Maker(device=device), 5, 19)
    op.check(op.function(*tree_map_only(torch.Tensor, negate_twice, sample)), sample)
