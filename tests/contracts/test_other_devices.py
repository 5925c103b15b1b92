"""Devices for which the build has no kernels. Torch's `lazy` is one that every machine has."""

import pytest
import torch
from torch.utils._pytree import tree_map_only

import evox_ops
from tests.contracts.test_registration import registered_overloads
from tests.support.checks import (
    Match,
    as_function_of,
    assert_matches,
    refuses,
    run_python,
    tensors_in,
)
from tests.support.table import for_each_operator
from tests.support.tensors import Maker

pytestmark = pytest.mark.filterwarnings("ignore:evox_ops has no kernels")


def to_lazy(tree):
    return tree_map_only(torch.Tensor, lambda x: x.to("lazy"), tree)


@for_each_operator(lambda op: not op.is_alias)
def test_results_and_gradients_stay_on_the_device(op, lazy_device):
    sample = op.samples.typical(Maker(op.default_dtype), 5, 19)
    result = op.function(*to_lazy(sample))
    assert {x.device.type for x in tensors_in(result)} == {lazy_device}
    op.check(result, sample)
    if not op.differentiable:
        return

    def gradients(sample):
        function, inputs = as_function_of(op.function, sample, torch.is_floating_point)
        output = tensors_in(function(*(x.requires_grad_() for x in inputs)))[0]
        return torch.autograd.grad(output.sum(), inputs)

    assert_matches(gradients(to_lazy(sample)), gradients(sample), Match.UP_TO_ROUNDING)


def test_mixed_devices_are_refused(lazy_device):
    x = torch.ones(3)
    with refuses("_lexsort", RuntimeError, "keys"):
        torch.ops.evox_ops._lexsort([x.to(lazy_device), x], 0)


@pytest.mark.quick
@pytest.mark.parametrize("key", ["CUDA", "MPS", "XPU", "XLA", "PrivateUse1"])
def test_every_kernel_serves_every_device(key):
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    with_kernels = [name for name in registered_overloads() if has_kernel(name, "CPU")]
    assert "evox_ops::_window_picks" in with_kernels
    assert [name for name in with_kernels if not has_kernel(name, key)] == []


@pytest.mark.quick
@pytest.mark.parametrize(("key", "first"), [("MPS", "sort"), ("CUDA", "sort"), ("CUDA", "clip")])
def test_one_warning_which_for_cuda_says_how_to_rebuild(key, first):
    if key == "CUDA" and evox_ops.build_info()["cuda"]:
        pytest.skip("this build has kernels for it")
    script = f"""
import os, torch, evox_ops
os.dup2(1, 2)
ops, x = torch.ops.evox_ops, torch.tensor([2, -1])
keys = torch.DispatchKeySet(torch.DispatchKey.{key})
def clip():
    return torch.library.get_kernel(ops.clip.default, "{key}").call_boxed(keys, x).tolist()
def sort():
    return torch.library.get_kernel(ops._lexsort.default, "{key}").call_boxed(keys, [x], 0).tolist()
print("first:", {first}(), flush=True)
print(clip(), sort())
"""
    before, after = run_python("-c", script).split("first:")
    assert after == " [1, 0]\n[1, 0] [1, 0]\n"
    assert before.count("evox_ops has no kernels") == 1
    assert ("EVOX_OPS_CUDA=1" in before) == (key == "CUDA")


def test_the_warning_is_one_of_pythons(lazy_device):
    torch.set_warn_always(True)
    try:
        with pytest.warns(UserWarning, match="evox_ops has no kernels"):
            evox_ops.reduce(torch.ones(3, device=lazy_device), "sum")
    finally:
        torch.set_warn_always(False)
