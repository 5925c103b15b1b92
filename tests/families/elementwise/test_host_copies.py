"""Numbers reach a device without a copy from the host, which CUDA graphs forbid."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from evox_ops import clamp, maximum, switch
from tests.support.checks import tensors_in

NUMBERS = [float(i) for i in range(9)]
CALLS = {
    "switch among many": lambda label, w: switch(label, [w, *NUMBERS]),
    "switch among few": lambda label, w: switch(label, [w, *NUMBERS[:3]]),
    "switch among numbers alone": lambda label, w: switch(label, NUMBERS) * w,
    "switch with a large value": lambda label, w: switch(label, [w * label, *NUMBERS]),
    "switch by a CPU scalar": lambda label, w: switch(torch.tensor(3), [w, *NUMBERS]),
    "clamp": lambda label, w: clamp(w * label, 0.0, torch.tensor(1.0)),
    "vmap": lambda label, w: torch.vmap(maximum, (0, None))(w * label, 0.5),
}


class HostCopies(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.count = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "evox_ops":
            with self:
                return op.decompose(*args, **kwargs or {})
        result = op(*args, **kwargs or {})
        if op.overloadpacket in (torch.ops.aten._to_copy, torch.ops.aten.copy_):
            self.count += result.is_meta and any(x.is_cpu for x in tensors_in(args))
        return result


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", CALLS)
def test_no_copy_forward_or_backward(name, dtype):
    label = torch.empty(5_000, dtype=torch.int64, device="meta")
    w = torch.empty((), dtype=dtype, device="meta", requires_grad=True)
    with HostCopies() as copies:
        CALLS[name](label, w).sum().backward()
    assert copies.count == 0
    assert w.grad.is_meta


@pytest.mark.filterwarnings("ignore:evox_ops has no kernels")
@pytest.mark.parametrize("name", [name for name in CALLS if name != "vmap"])
def test_numbers_arrive(name, lazy_device):
    def outcome(device):
        w = torch.tensor(0.25).to(device).requires_grad_()
        result = CALLS[name](torch.arange(10).to(device), w)
        return result.tolist(), torch.autograd.grad(result.sum(), w)[0].item()

    assert outcome(lazy_device) == outcome("cpu")
