"""What a build with the CUDA kernels registers."""

import os
import random
import warnings

import pytest
import torch

import evox_ops
from tests.support.bad_input.targets import find_target, registered_overloads
from tests.support.bad_input.verdict import draw_arguments
from tools.cuda_toolkit import architectures, prepare

pytestmark = pytest.mark.quick

HAS_KERNELS = evox_ops.build_info()["cuda"] is not None
with_kernels = pytest.mark.skipif(not HAS_KERNELS, reason="needs a build with CUDA")


def call_cuda_kernel(overload, *args):
    """Takes the route of CUDA tensors, whatever the arguments' device."""
    return overload.redispatch(torch.DispatchKeySet(torch.DispatchKey.CUDA), *args)


@pytest.mark.skipif("EVOX_OPS_CUDA" not in os.environ, reason="the build chose for itself")
def test_build_obeys_the_switch():
    assert (os.environ["EVOX_OPS_CUDA"] == "1") == HAS_KERNELS


@with_kernels
def test_kernels_are_for_torchs_cuda():
    assert evox_ops.build_info()["cuda"].split(".")[0] == torch.version.cuda.split(".")[0]


def overloads_with_a_cpu_kernel():
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return [name for name, op in registered_overloads().items() if has_kernel(op.name(), "CPU")]


@pytest.fixture
def falls_back(recwarn):
    """The fallback is registered on the CUDA key too, so only its warning tells it apart."""

    def call(name):
        target = find_target(f"torch.ops.evox_ops.{name}")
        arguments = draw_arguments(target, random.Random(0), changes=0)
        recwarn.clear()
        with torch.no_grad():
            call_cuda_kernel(target.function, *arguments.values())
        return any("evox_ops has no kernels" in str(each.message) for each in recwarn)

    warnings.simplefilter("always")
    previous = torch.is_warn_always_enabled()
    torch.set_warn_always(True)
    yield call
    torch.set_warn_always(previous)


@with_kernels
def test_every_cpu_kernel_has_a_cuda_twin(falls_back):
    assert list(filter(falls_back, overloads_with_a_cpu_kernel())) == []


@pytest.mark.skipif(HAS_KERNELS, reason="needs a build without CUDA")
def test_every_missing_twin_would_show(falls_back):
    names = overloads_with_a_cpu_kernel()
    assert "_window_picks" in names
    assert list(filter(falls_back, names)) == names


@with_kernels
def test_cuda_key_gives_the_answers():
    x = torch.tensor([2.0, -1.0])
    assert call_cuda_kernel(torch.ops.evox_ops.clip.default, x).tolist() == [1, 0]
    assert call_cuda_kernel(torch.ops.evox_ops._lexsort.default, [x], 0).tolist() == [1, 0]


def test_default_architectures_are_those_of_torch_that_nvcc_knows():
    of_torch = "sm_75 sm_80 sm_86 sm_90a sm_100 sm_120 compute_120"
    assert architectures(of_torch, "sm_70\nsm_75\nsm_90\nsm_100") == "7.5;9.0;10.0+PTX"


@with_kernels
def test_build_without_a_gpu_serves_the_oldest_one_that_torch_does(monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    prepare()
    chosen = os.environ["TORCH_CUDA_ARCH_LIST"].replace(".", "").split(";")
    assert f"sm_{chosen[0]}" == torch._C._cuda_getArchFlags().split()[0]
