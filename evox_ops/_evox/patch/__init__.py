"""patch_evox."""

import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .redirect import redirect, restore

LIBRARIES = ("evox", "evomo")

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
        """Give both libraries their own functions back. A second call changes nothing."""
        for change in self._internals:
            _assign(change.path, change.theirs)
        for change in self._functions:
            restore(change.theirs)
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
    """Make EvoX, and EvoMO if it is installed, use this package's operators and selections.

    It also reaches the names that were imported, and the algorithms that were built or compiled,
    before the call. It imports both libraries if need be. A second call changes nothing. A spawned
    process needs its own call, for example as a pool's `initializer`.

    Raises:
        ImportError: If EvoX is not installed, or lacks one of the functions.
    """
    from .plan import plan

    functions, imports, left = plan()
    for change in functions:
        redirect(change.theirs, change.ours)
    # Under the libraries' names, an operator is the very one that scripts and tracers know.
    _rebind([(theirs, ours) for _, theirs, ours in functions if ours.__module__ == "evox_ops"])
    for change in imports:
        _assign(change.path, change.ours)
    return EvoxPatch(functions, imports, "".join(f"; left {what}" for what in left))


def _assign(path: str, function: _Function) -> None:
    owner, _, name = path.rpartition(".")
    setattr(pkgutil.resolve_name(owner), name, function)


def _rebind(pairs: Sequence[tuple[_Function, _Function]]) -> None:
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
