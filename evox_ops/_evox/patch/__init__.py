"""patch_evox, which puts the replacements in place, and its handle."""

from collections.abc import Sequence
from typing import Any

from .bindings import Change, assign, rebind
from .redirect import redirect, restore


class EvoxPatch:
    """What one call of `patch_evox` changed. As a context manager it undoes that on exit.

    Its `repr` lists what was replaced, and what was left and why.

    Example:
        >>> patch = evox_ops.patch_evox()
        >>> patch.undo()
        >>> patch
        <EvoxPatch: replaced nothing>
    """

    def __init__(
        self, functions: Sequence[Change], internals: Sequence[Change] = (), left: str = ""
    ) -> None:
        self._functions, self._internals, self._left = functions, internals, left

    def undo(self) -> None:
        """Give both libraries their own functions back. A second call changes nothing."""
        for change in self._internals:
            assign(change.path, change.theirs)
        for change in self._functions:
            restore(change.theirs)
        rebind([(change.ours, change.theirs) for change in self._functions])
        self._functions, self._internals, self._left = (), (), ""

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_replaced" in state:  # Pickled by 0.1.0.
            functions = [
                Change(f"{theirs.__module__}.{theirs.__name__}", theirs, ours)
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

    Example:
        >>> from evox.utils import clamp_float
        >>> with evox_ops.patch_evox():
        ...     clamp_float(torch.tensor(1e8), 1, 2)  # EvoX's own misses the bounds.
        tensor(2.)
    """
    from .plan import plan

    functions, imports, left = plan()
    for change in functions:
        redirect(change.theirs, change.ours)
    # Under the libraries' names, an operator is the very one that scripts and tracers know.
    rebind([(theirs, ours) for _, theirs, ours in functions if ours.__module__ == "evox_ops"])
    for change in imports:
        assign(change.path, change.ours)
    return EvoxPatch(functions, imports, "".join(f"; left {what}" for what in left))
