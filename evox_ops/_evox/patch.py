"""patch_evox."""

import importlib
import pkgutil
import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any, NamedTuple

_Function = Callable[..., object]


class _Change(NamedTuple):
    path: str
    theirs: _Function
    ours: _Function


class EvoxPatch:
    """What one call of `patch_evox` changed. As a context manager it undoes that on exit.

    Its `repr` lists what was replaced, and what was left and why.
    """

    def __init__(
        self, functions: Sequence[_Change], internals: Sequence[_Change] = (), left: str = ""
    ) -> None:
        self._functions, self._internals, self._left = functions, internals, left

    def undo(self) -> None:
        """Give EvoX its own functions back. A second call changes nothing."""
        for change in self._internals:
            _assign(change.path, change.theirs)
        _rebind([(change.ours, change.theirs) for change in self._functions])
        self._functions, self._internals, self._left = (), (), ""

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_replaced" in state:  # Pickled by 0.1.0.
            functions = [
                _Change(f"{theirs.__module__}.{theirs.__name__}", theirs, ours)
                for theirs, ours in state["_replaced"]
            ]
            state = vars(EvoxPatch(functions))
        vars(self).update(state)

    def __repr__(self) -> str:
        replaced = ", ".join(change.path for change in (*self._functions, *self._internals))
        return f"<EvoxPatch: replaced {replaced or 'nothing'}{self._left}>"

    def __enter__(self) -> "EvoxPatch":
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def patch_evox() -> EvoxPatch:
    """Make EvoX use this package's functions in place of its own of the same names.

    The algorithms then rank with `nan_last`, and those that rank withstand failed evaluations. It
    imports EvoX if need be, and changes only `evox.*` modules. So call it before your own
    `from evox.utils import ...`, and before building an algorithm. A second call changes nothing.

    Raises:
        ImportError: If EvoX is not installed, or lacks one of the functions.
    """
    from .replacements import FUNCTIONS, INTERNALS, TESTED_RELEASES

    found = [
        _Change(f"{module}.{ours.__name__}", _find_in_evox(module, ours.__name__), ours)
        for module, functions in FUNCTIONS.items()
        for ours in functions
    ]
    functions = [change for change in found if change.theirs is not change.ours]
    if not functions:
        return EvoxPatch((), left=", since EvoX is patched already")
    version = metadata.version("evox")
    is_tested = ".".join(version.split(".")[:2]) in TESTED_RELEASES
    _rebind([(change.theirs, change.ours) for change in functions])
    if not is_tested:
        left = f"; left {', '.join(INTERNALS)}, since they are not tested with EvoX {version}"
        return EvoxPatch(functions, left=left)
    internals = []
    for path, replace in INTERNALS.items():
        theirs = pkgutil.resolve_name(path)
        internals.append(_Change(path, theirs, replace(theirs)))
        _assign(path, internals[-1].ours)
    return EvoxPatch(functions, internals)


def _assign(path: str, function: _Function) -> None:
    owner, _, name = path.rpartition(".")
    setattr(pkgutil.resolve_name(owner), name, function)


def _find_in_evox(module: str, name: str) -> _Function:
    try:
        function: _Function = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"evox_ops.patch_evox: needs EvoX 1.3 or later (`pip install evox`), but could not "
            f"import {module}.{name}: {error}"
        ) from error
    return function


def _rebind(pairs: Sequence[tuple[_Function, _Function]]) -> None:
    """Replace each pair's first function with its second, wherever a module of EvoX holds it.

    The modules import functions by name, so each has its own binding. One that is imported later
    copies the binding that it finds, which is why undoing searches again.
    """
    replacements = {id(old): new for old, new in pairs}
    for module_name, module in list(sys.modules.items()):
        if module is not None and module_name.partition(".")[0] == "evox":
            for name, value in list(vars(module).items()):
                if id(value) in replacements:
                    setattr(module, name, replacements[id(value)])
