"""The operators as the dispatcher sees them."""

import re

import pytest
import torch
from torch.utils._pytree import tree_map_only

from tests.support.checks import as_function_of, describe, operators_called, refuses, tensors_in
from tests.support.table import OPERATORS, for_each_operator, for_each_operator_and_dtype
from tests.support.tensors import LAYOUTS, Maker

# What a kernel may ask of ATen: memory, views, numbers as 0-d tensors and back, and a random seed.
BOOKKEEPING = re.compile(
    r"aten::(\w*empty\w*|resize_"
    r"|as_strided|view|reshape|expand|permute|movedim|transpose|select|squeeze|unsqueeze|to"
    r"|scalar_tensor|fill_|item|_local_scalar_dense"
    r"|random_|randint)"
)


def registered_overloads():
    return [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("evox_ops::")]


def one_sample_per_overload(op, make):
    samples = [op.registered_args(*sample) for sample in op.samples.small(make)]
    return {op.overload(args): args for args in reversed(samples)}


def samples_of_every_overload(op, make):
    return [*op.samples.small(make), *(op.samples.overloads(make) if op.samples.overloads else ())]


@pytest.mark.quick
def test_table_covers_every_public_overload():
    covered = {
        op.overload(op.registered_args(*sample)).name()
        for op in OPERATORS
        for sample in samples_of_every_overload(op, Maker(op.default_dtype))
    }
    assert covered == {name for name in registered_overloads() if "::_" not in name}


@for_each_operator()
def test_registered_operator_matches_the_reference(op, device):
    packet = getattr(torch.ops.evox_ops, op.name)
    for sample in samples_of_every_overload(op, Maker(op.default_dtype, device)):
        args = op.registered_args(*sample)
        op.check(packet(*args), sample)
        op.check(op.overload(args)(*args), sample)


@for_each_operator()
def test_opcheck(op, device):
    for overload, args in one_sample_per_overload(op, Maker(op.default_dtype, device)).items():
        for x in tensors_in(args):
            x.requires_grad_(x.is_floating_point() and op.differentiable)
        assert set(torch.library.opcheck(overload, args).values()) == {"SUCCESS"}


@for_each_operator()
def test_schema_and_fake_tensors_hold_in_every_layout(op, device):
    for layout in LAYOUTS:
        make = Maker(op.default_dtype, device, layout=layout)
        args = op.registered_args(*op.samples.typical(make, 4, 5))
        checks = ["test_schema", "test_faketensor"]
        results = torch.library.opcheck(op.overload(args), args, test_utils=checks)
        assert set(results.values()) == {"SUCCESS"}


@for_each_operator_and_dtype()
def test_meta_tensors_give_the_real_shapes_and_dtypes(op, dtype):
    def signature(sample):
        return [(x.shape, x.dtype) for x in tensors_in(op.function(*sample))]

    real, meta = (op.samples.small(Maker(dtype, device)) for device in ("cpu", "meta"))
    for real_sample, meta_sample in zip(real, meta, strict=True):
        assert signature(meta_sample) == signature(real_sample), describe(real_sample)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@for_each_operator()
def test_eager_call_runs_the_kernel_and_not_the_composite(op, mode, device):
    sample = op.samples.typical(Maker(op.default_dtype, device), 4, 5)
    for x in tensors_in(sample):
        x.requires_grad_(x.is_floating_point() and mode is not torch.enable_grad)
    with mode():
        called = set(operators_called(lambda: op.function(*sample)))
    assert f"evox_ops::{op.name}" in called
    if str(op) == "reduce.count":
        called.remove("aten::copy_")  # Its kernel gives each count as a float.
    assert not {
        name for name in called if name.startswith("aten::") and not BOOKKEEPING.fullmatch(name)
    }


@pytest.mark.parametrize("kind", [torch.uint16, torch.float8_e5m2, torch.sparse_coo], ids=str)
@for_each_operator()
def test_unsupported_tensors_are_refused_by_name(op, kind, device):
    if kind in op.dtypes:
        pytest.skip("it is supported")

    def spoil(x):
        return x.to_sparse() if kind == torch.sparse_coo else x.to(kind)

    args = op.registered_args(*op.samples.typical(Maker(op.default_dtype, device), 4, 5))
    overload = op.overload(args)
    for position, parameter in enumerate(overload._schema.arguments[: len(args)]):
        if tensors_in(args[position]):
            spoiled = tree_map_only(torch.Tensor, spoil, args[position])
            with refuses(op.name, TypeError, parameter.name):
                overload(*args[:position], spoiled, *args[position + 1 :])


@for_each_operator(
    lambda op: len(tensors_in(op.samples.typical(Maker(op.default_dtype), 4, 5))) > 1
)
def test_mixed_devices_are_refused(op, device):
    sample = op.samples.typical(Maker(op.default_dtype, device), 4, 5)
    function, (*others, last) = as_function_of(op.function, sample)
    with refuses(op.name, RuntimeError, device):
        function(*others, last.to("meta" if device == "cpu" else "cpu"))
