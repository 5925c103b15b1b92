"""Fails on what would stall a GPU or break a CUDA graph, with meta tensors in place of the GPU's.

They have no values, so a read raises an error by itself.
"""

import contextlib
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.support.checks import tensors_in

aten = torch.ops.aten
COPIES = {aten.to, aten._to_copy, aten.copy_, aten.type_as, aten.cat, aten.stack}


class NoHostCopies(TorchDispatchMode):
    """Follows each of our operators into its kernel, as far as the launch."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if op.namespace.startswith("evox_ops"):
            with self:
                return self.enter(op, args, kwargs)
        result = op(*args, **kwargs)
        if any(x.is_meta for x in tensors_in(result)):
            # Any other operator takes a 0-d tensor of the host as a number.
            is_copy = op.overloadpacket in COPIES
            for x in tensors_in(args):
                assert x.is_meta or (x.dim() == 0 and not is_copy), f"a host copy in {op}"
        return result

    def enter(self, op, args, kwargs):
        def run(key):
            return op.redispatch(torch.DispatchKeySet(key), *args, **kwargs)

        # The CPU and CUDA share one function, which picks its kernel last.
        if op.has_kernel_for_dispatch_key(torch.DispatchKey.CPU):
            try:
                run(torch.DispatchKey.CPU)
            except NotImplementedError as error:
                if "there is no kernel for device meta" not in str(error):
                    raise
        return run(torch.DispatchKey.Meta)


@contextlib.contextmanager
def no_host_copies():
    """Torch makes a meta tensor from a list without the copy that a GPU would need."""

    def by_way_of_the_host(make):
        return lambda *args, device=None, **kwargs: make(*args, **kwargs).to(device)

    makers = {name: by_way_of_the_host(getattr(torch, name)) for name in ("tensor", "as_tensor")}
    with mock.patch.multiple(torch, **makers), NoHostCopies():
        yield
