"""The ways into the operators: from the package's functions, from `torch.ops` and from scripts.

An entry (csrc/python/entry.cpp) runs a call whose arguments plainly fit a schema, and declines any
other. Dynamo cannot trace one, so a function asks `is_dynamo_compiling()` first.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from torch import Tensor
from torch.overrides import has_torch_function

from . import private
from .library import ops

try:
    from .._entry import make_entry
except ImportError:  # It was built for another Python, or without Python's headers.

    def make_entry(name: str, overloads: list[tuple[str, str]], otherwise: Any) -> Any:
        return otherwise or (lambda *_: None)


_Function = TypeVar("_Function", bound=Callable[..., object])
_Result = TypeVar("_Result")

Entry = Callable[..., _Result | None]

# Saved models need these operators as they are, so new calls go to another. A saved script looks
# the old one up in C++, and an exported program names its overload.
_SUPERSEDED = {"rolling": "_rolling_v2"}


def _overloads_of(name: str) -> list[tuple[str, str]]:
    overloads = getattr(ops, name).overloads()
    return [(f"evox_ops::{name}", "" if each == "default" else each) for each in overloads]


def entry_to(name: str, *, without: str | None = None) -> Entry[Any]:
    """A function that calls the operator, or declines by returning None.

    `without` names an overload whose spelling the Python function does not take.
    """
    overloads = [pair for pair in _overloads_of(name) if pair[1] != without]
    entry: Entry[Any] = make_entry(name, overloads, None)
    return entry


def serve_torch_ops(names: Iterable[str]) -> None:
    """Put an entry in front of `torch.ops.evox_ops.NAME`, for each name that is an operator's."""
    for name in names:
        if hasattr(ops, name):
            _serve(name, _SUPERSEDED.get(name, name))


def _serve(name: str, operator: str) -> None:
    usual = private.callee_of(getattr(ops, operator))
    if usual is None:
        return
    entry = usual
    # A script finds the operator by its packet's callee, so that stays unless it can be told.
    if id(usual) in private.script_builtins():
        entry = make_entry(operator, _overloads_of(operator), _minding_none(operator, usual))
        entry.__module__ = usual.__module__
        scripts_as(operator)(entry)
    private.set_callee(getattr(ops, name), entry)


def _minding_none(operator: str, usual: Callable[..., Any]) -> Callable[..., Any]:
    """Torch's parser takes None for any tensor, and so stops short of the overloads made for it."""
    packet = getattr(ops, operator)
    if "optional_Tensor" not in packet.overloads():
        return usual

    def call(*args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        # A `__torch_function__` comes first, and calls the packet again.
        if all(argument is not None for argument in given) or has_torch_function(given):
            return usual(*args, **kwargs)
        has_tensor_bound = sum(isinstance(argument, Tensor) for argument in given) > 1
        return (packet.optional_Tensor if has_tensor_bound else packet.optional_Scalar)(
            *args, **kwargs
        )

    return call


def scripts_as(operator: str) -> Callable[[_Function], _Function]:
    """Make TorchScript compile a call of a function as a call of this operator."""

    def register(function: _Function) -> _Function:
        private.script_builtins()[id(function)] = f"evox_ops::{operator}"
        return function

    return register


def scripts_as_operator(function: _Function) -> _Function:
    """`scripts_as` the operator of the function's own name."""
    return scripts_as(function.__name__)(function)


def scripts_as_function(twin: Callable[..., object]) -> Callable[[_Function], _Function]:
    """Make TorchScript compile `twin` in place of a function."""

    def register(function: _Function) -> _Function:
        vars(function)["__prepare_scriptable__"] = lambda: twin
        return function

    return register
