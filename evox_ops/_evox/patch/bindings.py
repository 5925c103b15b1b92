"""The names by which the modules of EvoX and EvoMO hold functions."""

import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

LIBRARIES = ("evox", "evomo")

_Function = Callable[..., object]


class Change(NamedTuple):
    path: str
    theirs: _Function
    ours: _Function


def assign(path: str, function: _Function) -> None:
    owner, _, name = path.rpartition(".")
    setattr(pkgutil.resolve_name(owner), name, function)


def rebind(pairs: Sequence[tuple[_Function, _Function]]) -> None:
    """Replace each pair's first function with its second, in every module of EvoX and EvoMO.

    The modules import functions by name, so each has its own binding. One that is imported later
    copies the binding that it finds, which is why undoing searches again. A function keeps its
    name in the module that defines it, where `pickle` looks it up.
    """
    replacements = {id(old): new for old, new in pairs}
    for module_name, module in list(sys.modules.items()):
        if module is not None and module_name.partition(".")[0] in LIBRARIES:
            for name, value in list(vars(module).items()):
                if id(value) in replacements and value.__module__ != module_name:
                    setattr(module, name, replacements[id(value)])
