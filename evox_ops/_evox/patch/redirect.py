"""Makes a function call another, for everyone who holds it, by swapping its code."""

import inspect
from collections.abc import Callable
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from ..._runtime.private import script_builtins
from ..branches import REDIRECTED_FILE


def can_redirect(function: object) -> bool:
    """A closure's cells cannot be swapped, and a decorator needs its `__wrapped__`."""
    is_plain = isinstance(function, FunctionType) and not function.__closure__
    return is_plain and not hasattr(function, "__wrapped__")


def is_redirected(function: Any) -> bool:
    return isinstance(function, FunctionType) and _target_name(function) in function.__globals__


def copy_of(function: Any) -> FunctionType:
    """It goes on as before when `function` is redirected."""
    copy = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    copy.__kwdefaults__, copy.__annotations__ = function.__kwdefaults__, function.__annotations__
    return copy


def redirect(function: Any, replacement: Callable[..., object]) -> None:
    code = _forwarding_code(function)
    function.__wrapped__ = copy_of(function)  # Also where `inspect` looks for the source.
    function.__globals__[_target_name(function)] = replacement
    function.__code__ = code
    # TorchScript would read the function's own source.
    function.__prepare_scriptable__ = lambda: replacement
    if operator := script_builtins().get(id(replacement)):
        script_builtins()[id(function)] = operator


def restore(function: Any) -> None:
    if is_redirected(function):
        function.__code__ = function.__wrapped__.__code__
        script_builtins().pop(id(function), None)
        del function.__wrapped__, function.__prepare_scriptable__
        del function.__globals__[_target_name(function)]


def _target_name(function: Any) -> str:
    return f"_evox_ops_{function.__qualname__.replace('.', '_')}"


@cache
def _forwarding_code(function: FunctionType) -> CodeType:
    """Dynamo remembers a function's parameters, so they stay. It compiles anew for new code."""
    bare = [
        parameter.replace(default=parameter.empty, annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
    ]
    arguments = ", ".join(f"{p}={p}" if p.kind is p.KEYWORD_ONLY else str(p) for p in bare)
    head = f"def {function.__name__}{inspect.Signature(bare)}"
    module = compile(
        f"{head}: return {_target_name(function)}({arguments})", REDIRECTED_FILE, "exec"
    )
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))
