"""patch_evox."""

import importlib
import sys
from collections.abc import Callable, Sequence

from . import _elementwise, _pareto, _random, _reduce, _sort

_Function = Callable[..., object]

# Our functions, by the module that exports EvoX's of the same names.
_FUNCTIONS: dict[str, Sequence[_Function]] = {
    "evox.utils": (
        _elementwise.clamp,
        _elementwise.clamp_float,
        _elementwise.clamp_int,
        _elementwise.clip,
        _elementwise.maximum,
        _elementwise.maximum_float,
        _elementwise.maximum_int,
        _elementwise.minimum,
        _elementwise.minimum_float,
        _elementwise.minimum_int,
        _elementwise.switch,
        _random.randint,
        _reduce.nanmax,
        _reduce.nanmin,
        _sort.lexsort,
    ),
    "evox.operators.selection": (_pareto.crowding_distance, _pareto.non_dominate_rank),
}


class EvoxPatch:
    """What one call of `patch_evox` changed. As a context manager it undoes that on exit."""

    def __init__(self, replaced: Sequence[tuple[_Function, _Function]]) -> None:
        self._replaced = replaced

    def undo(self) -> None:
        """Give EvoX its own functions back. A second call changes nothing."""
        _rebind([(ours, theirs) for theirs, ours in self._replaced])
        self._replaced = []

    def __enter__(self) -> "EvoxPatch":
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def patch_evox() -> EvoxPatch:
    """Make EvoX use this package's functions in place of its own of the same names.

    It imports EvoX if need be, and changes only `evox.*` modules. So call it before your own
    `from evox.utils import ...`, and before building an algorithm. A second call changes nothing.

    Raises:
        ImportError: If EvoX is not installed, or lacks one of the functions.
    """
    pairs = [
        (_find_in_evox(module, ours.__name__), ours)
        for module, functions in _FUNCTIONS.items()
        for ours in functions
    ]
    replaced = [(theirs, ours) for theirs, ours in pairs if theirs is not ours]
    _rebind(replaced)
    return EvoxPatch(replaced)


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
