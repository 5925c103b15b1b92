"""Sends calls that have a DTensor to `_sharded_call`, without importing DTensor.

`PythonTLSSnapshot` is the first dispatch key of every tensor subclass, and plain tensors never
reach it. It comes before autograd, so derivatives are computed on the local shards too. A rule
given to DTensor's `register_sharding` would come after autograd, and would need the import.
"""

import sys
from typing import Any

import torch

from .._runtime.library import ops
from .sharding_rules import RULES

_KEY = "PythonTLSSnapshot"

# These have no rule, but a function of their own in `_sharded_call`.
_SPECIAL = ("randint", "_randint", "_promote")

# Kernels last as long as the library object that holds them.
_LIBRARY = torch.library.Library("evox_ops", "FRAGMENT")


def is_dtensor(value: object) -> bool:
    if type(value) is torch.Tensor or not isinstance(value, torch.Tensor):
        return False
    # None can exist before its package has been imported.
    return isinstance(value, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def _holds_dtensor(argument: object) -> bool:
    return any(map(is_dtensor, argument)) if isinstance(argument, list) else is_dtensor(argument)


def _intercept(op: torch._ops.OpOverload) -> None:
    usual_kernel = torch.library.get_kernel(op, _KEY)

    def kernel(keys: torch.DispatchKeySet, *arguments: Any) -> Any:
        if not any(map(_holds_dtensor, arguments)):
            return usual_kernel.call_boxed(keys, *arguments)
        from .sharded_call import call

        return call(op, arguments)

    _LIBRARY.impl(op, kernel, _KEY, with_keyset=True)


def register_kernels() -> None:
    for name in (*RULES, *_SPECIAL):
        packet = getattr(ops, name)
        for overload in packet.overloads():
            _intercept(getattr(packet, overload))
