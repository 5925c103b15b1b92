"""No pass copies from the host or reads a value."""

import pytest
import torch
from torch.utils._pytree import tree_map_only

from evox_ops import clamp, maximum, switch
from tests.support.checks import as_function_of, tensors_in
from tests.support.host_copies import no_host_copies
from tests.support.table import for_each_operator
from tests.support.tensors import Maker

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


def on_meta(sample):
    sample = tree_map_only(torch.device, lambda _: torch.device("meta"), sample)
    return tree_map_only(torch.Tensor, lambda x: x.to("meta"), sample)


def run_both_passes(op, sample):
    function, inputs = as_function_of(op.function, sample, torch.is_floating_point)
    with no_host_copies():
        assert all(result.is_meta for result in tensors_in(function(*inputs)))
        if op.differentiable and inputs:
            result = tensors_in(function(*(x.requires_grad_() for x in inputs)))[0]
            if result.requires_grad:
                torch.autograd.grad(result, inputs, torch.ones_like(result), allow_unused=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)
@for_each_operator(lambda op: not op.is_alias)
def test_every_row_forward_and_backward(op, dtype):
    make = Maker(dtype if dtype in op.dtypes else op.default_dtype)
    for sample in [op.samples.typical(make, 263, 271), *op.samples.small(make)]:
        run_both_passes(op, on_meta(sample))


FAULTS = {
    "a copy": (lambda x: x + torch.ones(3).to(x.device), "a host copy"),
    "a number": (lambda x: x + torch.ones(()).to(x.device), "a host copy"),
    "an index": (lambda x: x[torch.arange(3)], "a host copy"),
    "a list": (lambda x: x + torch.tensor([1, 2, 3], device=x.device), "a host copy"),
    "a read": (lambda x: x * x.sum().item(), "meta tensors"),
    "a mask": (lambda x: x[x > 0], "nonzero"),
}


@pytest.mark.parametrize(("call", "message"), FAULTS.values(), ids=FAULTS)
def test_planted_fault_shows_even_inside_a_kernel(call, message):
    with torch.library._scoped_library("evox_ops_faults", "FRAGMENT") as library:
        library.define("fault(Tensor x) -> Tensor")
        library.impl("fault", call, "CPU")
        library.impl("fault", torch.empty_like, "Meta")
        for function in (call, torch.ops.evox_ops_faults.fault):
            with pytest.raises((AssertionError, RuntimeError), match=message), no_host_copies():
                function(torch.empty(3, device="meta"))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", CALLS)
def test_numbers_take_no_copy(name, dtype):
    label = torch.empty(5_000, dtype=torch.int64, device="meta")
    w = torch.empty((), dtype=dtype, device="meta", requires_grad=True)
    with no_host_copies():
        CALLS[name](label, w).sum().backward()
    assert w.grad.is_meta


@pytest.mark.filterwarnings("ignore:evox_ops has no kernels")
@pytest.mark.parametrize("name", [name for name in CALLS if name != "vmap"])
def test_numbers_arrive(name, lazy_device):
    def outcome(device):
        w = torch.tensor(0.25).to(device).requires_grad_()
        result = CALLS[name](torch.arange(10).to(device), w)
        return result.tolist(), torch.autograd.grad(result.sum(), w)[0].item()

    assert outcome(lazy_device) == outcome("cpu")
