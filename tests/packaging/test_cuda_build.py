"""What a build with the CUDA kernels registers."""

import os

import pytest
import torch

import evox_ops
from tests.contracts.test_registration import registered_overloads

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


@with_kernels
def test_every_cpu_kernel_has_a_cuda_twin():
    def with_kernel(key):
        has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
        return {name for name in registered_overloads() if has_kernel(name, key)}

    assert with_kernel("CUDA") == with_kernel("CPU") != set()


@with_kernels
@pytest.mark.filterwarnings("error")
def test_cuda_key_leads_to_the_kernels():
    x = torch.tensor([2.0, -1.0])
    assert call_cuda_kernel(torch.ops.evox_ops.clip.default, x).tolist() == [1, 0]
    assert call_cuda_kernel(torch.ops.evox_ops._lexsort.default, [x], 0).tolist() == [1, 0]
