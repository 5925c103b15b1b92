"""Turns the spellings that Python allows into those that the registered operators take.

Values are checked in C++. Everything here can be traced by Dynamo.
"""

import math
import numbers
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_dynamo_compiling

from .._transforms.numpy_numbers import from_numpy, is_numpy, items_of
from .._transforms.symbolic import has_value, is_jit_tracing

Number = bool | int | float

INT64_MIN = -(2**63)
INT64_MAX = 2**63 - 1

# Halfway from the largest float64 to 2^1024.
_ROUNDS_TO_INFINITY = 2**1024 - 2**970

# A range can stand for more items than a list could hold.
_MAX_ITEMS = 2**24

_HELD_AS_THEY_ARE = (float, bool, complex, torch.SymInt, torch.SymFloat, torch.SymBool)


def refuse_type(op: str, name: str, value: object, expected: str) -> NoReturn:
    kind = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
    raise TypeError(f"evox_ops.{op}: {name} has type {kind}, expected {expected}")


def check_tensor(op: str, name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        refuse_type(op, name, value, "a tensor")
    # It has no shape to ask for, and a jagged one never reaches the operator's own check.
    if value.is_nested:
        raise TypeError(f"evox_ops.{op}: {name} is a nested tensor, expected a strided one")


def check_generator(op: str, value: object) -> None:
    if value is not None and not isinstance(value, torch.Generator):
        refuse_type(op, "generator", value, "a torch.Generator")


def as_constant(op: str, name: str, value: Any) -> Any:
    """Make Dynamo specialise on ints or bools that decide what the graph is, such as dims."""
    if not is_dynamo_compiling():
        return value
    if is_numpy(value):
        value = items_of(torch.as_tensor(value))
    if isinstance(value, (list, tuple)):
        return [as_constant(op, name, item) for item in value]
    if not isinstance(value, int):
        return value
    if not has_value(value):
        raise TypeError(
            f"evox_ops.{op}: {name} is a number that torch.compile treats as data, expected a "
            "constant. Convert it with int() or bool() outside the compiled function"
        )
    return torch.fx.experimental.symbolic_shapes.guard_scalar(value)


def as_bool(op: str, name: str, value: Any) -> bool:
    if isinstance(value, bool):
        return value
    flag = from_numpy(as_constant(op, name, value))
    if not isinstance(flag, bool):
        refuse_type(op, name, value, "a bool")
    return flag


def exceeds_int64(value: int) -> bool:
    if not is_compiling():
        return not INT64_MIN <= value <= INT64_MAX
    # A symbolic int always fits, and asking it would add a guard.
    is_known = torch.fx.experimental.symbolic_shapes.statically_known_true
    return is_known(value < INT64_MIN) or is_known(value > INT64_MAX)


def as_int(op: str, name: str, value: Any, expected: str = "an int") -> int:
    """Accept ints, symbolic ones and NumPy's, but no bool."""
    if type(value) is int and not exceeds_int64(value):
        return value
    if isinstance(value, torch.SymInt):
        return value  # type: ignore[return-value]
    number = from_numpy(value)
    if isinstance(number, bool) or not isinstance(number, int | numbers.Integral):
        refuse_type(op, name, value, expected)
    result = number if isinstance(number, int) else int(number)
    if exceeds_int64(result):
        raise ValueError(f"evox_ops.{op}: {name} is {result}, expected an int that fits int64")
    return result


def as_dim(op: str, name: str, value: Any, expected: str = "an int") -> int:
    return as_int(op, name, as_constant(op, name, value), expected)


def as_ints(op: str, name: str, values: Any) -> list[int]:
    if not isinstance(values, (list, tuple, range)):
        values = from_numpy(values)
        if not isinstance(values, list):
            refuse_type(op, name, values, "a sequence of ints")
    if isinstance(values, range) and len(values[_MAX_ITEMS : _MAX_ITEMS + 1]) > 0:
        raise ValueError(f"evox_ops.{op}: {name} is {values}, expected at most 2^24 ints")
    return [as_int(op, f"{name}[{i}]", value) for i, value in enumerate(values)]


def as_one_or_more_ints(op: str, name: str, value: Any, expected: str) -> list[int]:
    if not isinstance(value, (int, list, tuple, range)):
        value = from_numpy(value)
    if isinstance(value, (list, tuple, range)):
        return as_ints(op, name, value)
    return [as_int(op, name, value, expected)]


def as_flat_pads(op: str, padding: Any, count: int) -> list[int]:
    """From a (low, high) pair for each of so many dims."""
    if not isinstance(padding, (list, tuple)):
        padding = from_numpy(padding)
    if not isinstance(padding, (list, tuple)):
        refuse_type(op, "padding", padding, "a string or a sequence of (low, high) pairs")
    pairs = [as_ints(op, f"padding[{dim}]", pair) for dim, pair in enumerate(padding)]
    if len(pairs) != count or any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"evox_ops.{op}: padding is {pairs}, expected {count} (low, high) pairs")
    return [pad for pair in pairs for pad in pair]


def as_real(op: str, name: str, value: Any) -> float:
    number = from_numpy(as_constant(op, name, value))
    return number if isinstance(number, float) else as_int(op, name, number, "a number")


def as_correction(op: str, value: Any) -> float:
    return as_real(op, "correction", value)


def as_list(op: str, name: str, items: object) -> list[Any]:
    """For an argument that may also be a stacked tensor, but is not."""
    if not isinstance(items, (list, tuple)):
        refuse_type(op, name, items, "a list, a tuple or a stacked tensor")
    return list(items)


def as_device(op: str, value: Any) -> torch.device:
    if isinstance(value, torch.device):
        return value
    if not isinstance(value, str):
        value = as_int(op, "device", value, "a torch.device, a string or an int")
    try:
        return torch.device(value)
    except RuntimeError as error:
        raise ValueError(
            f"evox_ops.{op}: device is {value!r}, expected one such as 'cpu' or 'cuda:0'. {error}"
        ) from None


def as_number(op: str, name: str, value: Any, peers: Sequence[object]) -> Any:
    """A number that torch can hold. Its `peers` decide how an int beyond int64 saturates.

    Under Dynamo a NumPy number stays a 0-d tensor, so that one graph serves all its values.
    """
    if type(value) is bool and is_jit_tracing():  # To TorchScript, a bool is no number.
        return torch.scalar_tensor(int(value), dtype=torch.bool, device="cpu")
    # An int goes first, since `isinstance` is slow to say no.
    if (type(value) is int and not exceeds_int64(value)) or isinstance(value, _HELD_AS_THEY_ARE):
        return value
    if not isinstance(value, int):
        if is_dynamo_compiling() and is_numpy(value) and value.ndim == 0:
            tensor = torch.as_tensor(value, device="cpu")
            # Only a uint64 may be beyond int64.
            if tensor.dtype != torch.uint64:
                return tensor.to(_widest_like(tensor))
        given, value = value, from_numpy(value)
        if not isinstance(value, (int, float, complex)):
            refuse_type(op, name, given, "a tensor or a number")
    if not isinstance(value, int) or not exceeds_int64(value):
        return value
    if not any(_is_inexact(peer) for peer in peers):
        return INT64_MAX if value > 0 else INT64_MIN
    if abs(value) >= _ROUNDS_TO_INFINITY:
        return math.inf if value > 0 else -math.inf
    return float(value)


def _is_inexact(operand: object) -> bool:
    if is_dynamo_compiling() and is_numpy(operand):
        operand = torch.as_tensor(operand)
    if isinstance(operand, Tensor):
        return operand.is_floating_point() or operand.is_complex()
    return isinstance(operand, numbers.Complex) and not isinstance(operand, numbers.Integral)


def _widest_like(number: Tensor) -> torch.dtype:
    if number.is_complex():
        return torch.complex128
    if number.is_floating_point():
        return torch.float64
    return torch.bool if number.dtype == torch.bool else torch.int64


def number_as_tensor(number: Any) -> Tensor:
    """A 0-d CPU tensor that holds what `as_number` gave, exactly."""
    if isinstance(number, Tensor):
        return number
    if isinstance(number, (bool, torch.SymBool)):
        dtype = torch.bool
    elif isinstance(number, (int, torch.SymInt)):
        dtype = torch.int64
    else:
        dtype = torch.complex128 if isinstance(number, complex) else torch.float64
    return torch.scalar_tensor(number, dtype=dtype, device="cpu")
