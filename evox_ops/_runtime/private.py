"""Every private name of torch's that the package uses, and what it does without each.

Torch may drop any of them in any release. That must cost speed or one feature, never the import.
"""

import importlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

import torch


def _find(module: str, name: str, otherwise: Any) -> Any:
    try:
        return getattr(importlib.import_module(module), name, otherwise)
    except ImportError:
        return otherwise


def _needed(module: str, name: str, feature: str) -> Any:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise NotImplementedError(
            f"evox_ops: {feature} need {module}.{name}, which torch {torch.__version__} lacks"
        )

    return _find(module, name, refuse)


if TYPE_CHECKING:
    from torch._ops import OpOverload as OpOverload
    from torch._ops import OpOverloadPacket as OpOverloadPacket
else:
    OpOverloadPacket, OpOverload = type(torch.ops.aten.neg), type(torch.ops.aten.neg.default)

# Without it, no script can call the package's functions. They go by their `id`.
script_builtins: Callable[[], dict[int, str]] = _find(
    "torch.jit._builtins", "_get_builtin_table", dict
)

# Both may say yes in vain, which only costs time.
may_be_fx_tracing: Callable[[], bool] = _find(
    "torch.fx._symbolic_trace", "is_fx_symbolic_tracing", lambda: not torch.compiler.is_compiling()
)
may_be_transformed: Callable[[], bool] = _find(
    "torch._C", "_are_functorch_transforms_active", lambda: True
)

# Without it, vmap calls an operator with core dims once for each sample.
has_kernel: Callable[[str, str], bool] = _find(
    "torch._C", "_dispatch_has_kernel_for_dispatch_key", lambda *_: True
)

# Without it, ranks may disagree on the collectives of a compiled backward pass.
effect_types = _find("torch._library.effects", "EffectType", SimpleNamespace(ORDERED=None))

check_when_run = _needed("torch", "_check", "trees of tensors whose sizes depend on data")

# Without it, an exported program that returns the named tuple cannot be saved.
register_namedtuple = _find("torch.utils._pytree", "_register_namedtuple", lambda *_, **__: None)

_TREES = "trees of tensors, and fx graphs of reduce_window,"
tree_flatten = _needed("torch.utils._pytree", "tree_flatten", _TREES)
tree_unflatten = _needed("torch.utils._pytree", "tree_unflatten", _TREES)
tree_map = _needed("torch.utils._pytree", "tree_map", _TREES)
tree_map_with_path = _needed("torch.utils._pytree", "tree_map_with_path", _TREES)
key_get = _needed("torch.utils._pytree", "key_get", _TREES)


def has_forward_level() -> bool:
    """Without it, forward mode meets the variation operators' refusal in patched algorithms too."""
    return getattr(torch.autograd.forward_ad, "_current_level", -1) >= 0


def plain_tensors_of(module: torch.nn.Module) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its buffers and parameters, unless it watches assignments. Without them, access is slower."""
    own = vars(module) if type(module).__setattr__ is torch.nn.Module.__setattr__ else {}
    return own.get("_buffers", {}), own.get("_parameters", {})


def arguments_of(op: OpOverload) -> list[torch.Argument]:
    """Without them, the operator gets no rule for vmap or DTensor."""
    return list(getattr(op, "_schema", SimpleNamespace(arguments=[])).arguments)


def callee_of(packet: OpOverloadPacket) -> Any:
    """What calling `torch.ops.NAMESPACE.NAME` runs, or None."""
    return vars(packet).get("_op")


def set_callee(packet: OpOverloadPacket, callee: Any) -> None:
    """For a packet that has one."""
    packet._op = callee


def all_to_all_and_wait() -> tuple[OpOverload, OpOverload]:
    """The functional collective's two steps. Without them, no operator works across shards."""
    collectives = torch.ops._c10d_functional
    return collectives.all_to_all_single.default, collectives.wait_tensor.default


def replicates_implicitly(dtensor_class: type) -> bool:
    """Whether DTensor's `implicit_replication()` is in force."""
    dispatcher = getattr(dtensor_class, "_op_dispatcher", None)
    return getattr(dispatcher, "_allow_implicit_replication", False)
