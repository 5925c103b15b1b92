"""What a build with the CUDA kernels registers."""

import os
import random
import warnings

import pytest
import torch

import evox_ops
from tests.support.bad_input.targets import find_target, registered_overloads
from tests.support.bad_input.verdict import draw_arguments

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


@pytest.fixture
def warn_always():
    """The fallback otherwise warns once in a process."""
    previous = torch.is_warn_always_enabled()
    torch.set_warn_always(True)
    yield
    torch.set_warn_always(previous)


def overloads_with_a_cpu_kernel():
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return [name for name, op in registered_overloads().items() if has_kernel(op.name(), "CPU")]


def falls_back(name):
    """The fallback is registered on the CUDA key too, so only a call tells it from a kernel."""
    target = find_target(f"torch.ops.evox_ops.{name}")
    arguments = draw_arguments(target, random.Random(0), changes=0)
    with warnings.catch_warnings(record=True) as caught, torch.no_grad():
        warnings.simplefilter("always")
        call_cuda_kernel(target.function, *arguments.values())
    return any("evox_ops has no kernels" in str(warning.message) for warning in caught)


@with_kernels
@pytest.mark.usefixtures("warn_always")
def test_every_cpu_kernel_has_a_cuda_twin():
    assert list(filter(falls_back, overloads_with_a_cpu_kernel())) == []


@pytest.mark.skipif(HAS_KERNELS, reason="needs a build without CUDA")
@pytest.mark.usefixtures("warn_always")
def test_every_missing_twin_would_show():
    names = overloads_with_a_cpu_kernel()
    assert "_window_picks" in names
    assert list(filter(falls_back, names)) == names


@with_kernels
@pytest.mark.usefixtures("warn_always")
@pytest.mark.filterwarnings("error")
def test_cuda_key_leads_to_the_kernels():
    x = torch.tensor([2.0, -1.0])
    assert call_cuda_kernel(torch.ops.evox_ops.clip.default, x).tolist() == [1, 0]
    assert call_cuda_kernel(torch.ops.evox_ops._lexsort.default, [x], 0).tolist() == [1, 0]
