"""Keeps the names that pickles hold working, wherever the code moves."""

import sys
from types import ModuleType

import torch

# Pickles of 0.1.0 find public objects in these modules. Later ones name the package itself.
_PICKLED_MODULES = (
    *("_elementwise", "_library", "_onnx", "_pareto", "_patch"),
    *("_random", "_reduce", "_sort", "_window"),
)


def publish(name: str) -> None:
    """Make the package the module of its public objects, for new pickles and for old ones."""
    package = sys.modules[name]
    for public in (getattr(package, item) for item in package.__all__):
        if not isinstance(public, ModuleType):
            public.__module__ = name
    sys.modules.update({f"{name}.{old}": package for old in _PICKLED_MODULES})
    # `torch.load` looks a name up among those that it trusts, where a class has only its new one.
    torch.serialization.add_safe_globals(
        [
            (getattr(package, kind), f"{name}._reduce.{kind}")
            for kind in ("ReduceFunction", "ValuesAndIndices")
        ]
    )
