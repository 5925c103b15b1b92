"""Keeps the names that pickles hold working, wherever the code moves."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch

# The modules of 0.1.0, and where their contents are now. Later pickles name the package itself.
_MOVED = {
    "_arguments": "_ops.arguments",
    "_dtensor": "_transforms.dtensor",
    "_elementwise": "_ops.elementwise",
    "_library": "_runtime.library",
    "_onnx": "_ops.translations",
    "_pareto": "_ops.pareto",
    "_patch": "_evox.patch",
    "_random": "_ops.random",
    "_rebuild": "_runtime.rebuild",
    "_reduce": "_ops.reduce",
    "_sharded_call": "_transforms.sharded_call",
    "_sharding_rules": "_transforms.dtensor",
    "_shards": "_transforms.shards",
    "_sort": "_ops.sort",
    "_vmap": "_transforms.vmap",
    "_window": "_ops.window",
    "_window_general": "_ops.window.general",
}


def _forwarder(name: str, target: str) -> ModuleType:
    """A module that imports `target` only when it is asked for something."""

    def forward(attribute: str) -> Any:
        # Tools ask every module in `sys.modules` for `__file__` and the like.
        if attribute.startswith("__"):
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        return getattr(importlib.import_module(target), attribute)

    module = ModuleType(name)
    vars(module).update(__getattr__=forward, __spec__=ModuleSpec(name, loader=None))
    return module


def publish(name: str) -> None:
    """Make the package the module of its public objects, and give it back its released modules."""
    package = sys.modules[name]
    for public in (getattr(package, item) for item in package.__all__):
        if not isinstance(public, ModuleType):
            public.__module__ = name
    # `torch.load` looks a name up among those that it trusts, where a class has only its new one.
    torch.serialization.add_safe_globals(
        [
            (getattr(package, kind), f"{name}._reduce.{kind}")
            for kind in ("ReduceFunction", "ValuesAndIndices")
        ]
    )
    for old, new in _MOVED.items():
        module = sys.modules[f"{name}.{old}"] = _forwarder(f"{name}.{old}", f"{name}.{new}")
        setattr(package, old, module)
