"""clamp, clip, maximum, minimum and switch."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._runtime.entries import Entry, entry_to, scripts_as, scripts_as_operator
from ..._runtime.library import ops
from ..._transforms.fx import has_proxy, record
from ..._transforms.numpy_numbers import is_numpy
from ..arguments import Number, as_list, as_number, check_tensor
from . import rules
from .numbers import as_tensors

Bound = Tensor | Number | None


def _overloads(name: str, default: str, names: Sequence[str]) -> tuple[Callable[..., Tensor], ...]:
    return tuple(getattr(getattr(ops, name), "default" if n == default else n) for n in names)


# Indexed by which operands are numbers, read as a binary number. Those that take None follow.
_OVERLOADS = {
    name + suffix: _overloads(name + suffix, "Scalar" if suffix else "Tensor", overloads)
    for name, overloads in [
        ("clamp", ["Tensor", "Tensor_Scalar", "Scalar_Tensor", "Scalar", *rules.OPEN_CLAMPS]),
        ("maximum", ["Tensor", "Scalar"]),
        ("minimum", ["Tensor", "Scalar"]),
    ]
    for suffix in ["", "_float", "_int"]
}

_ENTRIES: dict[str, Entry[Tensor]] = {
    name: entry_to(name) for name in [*_OVERLOADS, "clip", "switch"]
}


def _promoted(op: str, names: Sequence[str], operands: Sequence[Any]) -> list[Tensor]:
    """Tensors and numbers as tensors of their common dtype, in which a number has the least say."""
    ranks = [operand.dim() if isinstance(operand, Tensor) else -1 for operand in operands]
    checked = [
        operand if rank >= 0 else as_number(op, name, operand, operands)
        for name, operand, rank in zip(names, operands, ranks, strict=True)
    ]
    return cast(list[Tensor], ops._promote.default(as_tensors(checked), ranks))


def _clamp(op: str, a: Tensor, lb: Bound, ub: Bound) -> Tensor:
    if has_proxy(a, lb, ub):
        return cast(Tensor, record(globals()[op], a, lb, ub))
    check_tensor(op, "a", a)
    if lb is None or ub is None:
        return _clamp_open(op, a, lb, ub)
    if is_dynamo_compiling() and (is_numpy(lb) or is_numpy(ub)):
        _, lb, ub = _promoted(op, ("a", "lb", "ub"), (a, lb, ub))
    lb = lb if isinstance(lb, Tensor) else as_number(op, "lb", lb, (a, ub))
    ub = ub if isinstance(ub, Tensor) else as_number(op, "ub", ub, (a, lb))
    overload = (0 if isinstance(lb, Tensor) else 2) + (0 if isinstance(ub, Tensor) else 1)
    return _OVERLOADS[op][overload](a, lb, ub)


def _as_operand(op: str, name: str, a: Tensor, other: Tensor | Number) -> Any:
    """The only operand besides `a`."""
    if is_dynamo_compiling() and is_numpy(other):
        return _promoted(op, ("a", name), (a, other))[1]
    return other if isinstance(other, Tensor) else as_number(op, name, other, (a,))


def _clamp_open(op: str, a: Tensor, lb: Bound, ub: Bound) -> Tensor:
    lb = None if lb is None else _as_operand(op, "lb", a, lb)
    ub = None if ub is None else _as_operand(op, "ub", a, ub)
    with_tensor, with_number = _OVERLOADS[op][4:]
    return (with_tensor if isinstance(lb, Tensor) or isinstance(ub, Tensor) else with_number)(
        a, lb, ub
    )


def _pick(op: str, a: Tensor, b: Tensor | Number) -> Tensor:
    if has_proxy(a, b):
        return cast(Tensor, record(globals()[op], a, b))
    check_tensor(op, "a", a)
    b = _as_operand(op, "b", a, b)
    with_tensor, with_number = _OVERLOADS[op]
    return (with_tensor if isinstance(b, Tensor) else with_number)(a, b)


@scripts_as_operator
def clamp(a: Tensor, lb: Bound, ub: Bound) -> Tensor:
    """Limit `a` to [lb, ub], exactly: `minimum(maximum(a, lb), ub)` in one pass.

    The operands broadcast to one shape and promote together. A number or 0-d tensor beyond the
    dtype's range saturates. NaN in any operand gives NaN, and `lb > ub` gives `ub`. The gradient
    goes to the operand picked, which is `a` when it equals a bound. A bound of None sets no limit.

    >>> clamp(torch.tensor([-5.0, 1.5, 1e8]), 1, torch.tensor([2.0, 1.0, 3.0]))
    tensor([1., 1., 3.])
    """
    if not is_dynamo_compiling() and (result := _ENTRIES["clamp"](a, lb, ub)) is not None:
        return result
    return _clamp("clamp", a, lb, ub)


@scripts_as_operator
def clamp_float(a: Tensor, lb: Bound, ub: Bound) -> Tensor:
    """`clamp`, under EvoX's name for float bounds. It broadcasts and promotes as `clamp` does.

    >>> clamp_float(torch.tensor([-5, 1, 9]), 0.0, 2.0)
    tensor([0., 1., 2.])
    """
    if not is_dynamo_compiling() and (result := _ENTRIES["clamp_float"](a, lb, ub)) is not None:
        return result
    return _clamp("clamp_float", a, lb, ub)


@scripts_as_operator
def clamp_int(a: Tensor, lb: Bound, ub: Bound) -> Tensor:
    """`clamp`, under EvoX's name for int bounds. It broadcasts and promotes as `clamp` does.

    >>> clamp_int(torch.tensor([-5, 1, 9]), 0, 2)
    tensor([0, 1, 2])
    """
    if not is_dynamo_compiling() and (result := _ENTRIES["clamp_int"](a, lb, ub)) is not None:
        return result
    return _clamp("clamp_int", a, lb, ub)


@scripts_as_operator
def clip(a: Tensor) -> Tensor:
    """Limit `a` to [0, 1], keeping its shape and dtype.

    >>> clip(torch.tensor([-5.0, 0.25, 9.0]))
    tensor([0.0000, 0.2500, 1.0000])
    """
    if not is_dynamo_compiling() and (result := _ENTRIES["clip"](a)) is not None:
        return result
    if has_proxy(a):
        return record(clip, a)
    check_tensor("clip", "a", a)
    return cast(Tensor, ops.clip.default(a))


@scripts_as_operator
def maximum(a: Tensor, b: Tensor | Number) -> Tensor:
    """The larger of `a` and `b`, with `clamp`'s rules for shapes, dtypes and NaN. `a` wins a tie.

    >>> maximum(torch.tensor([1, 5]), torch.tensor([[0], [3]])).tolist()
    [[1, 5], [3, 5]]
    """
    if not is_dynamo_compiling() and (result := _ENTRIES["maximum"](a, b)) is not None:
        return result
    return _pick("maximum", a, b)


@scripts_as_operator
def maximum_float(a: Tensor, b: Tensor | Number) -> Tensor:
    """`maximum`, under EvoX's name for a float `b`. It broadcasts and promotes as `maximum` does.

    >>> maximum_float(torch.tensor([1, 5]), 3.0)
    tensor([3., 5.])
    """
    if not is_dynamo_compiling() and (result := _ENTRIES["maximum_float"](a, b)) is not None:
        return result
    return _pick("maximum_float", a, b)


@scripts_as_operator
def maximum_int(a: Tensor, b: Tensor | Number) -> Tensor:
    """`maximum`, under EvoX's name for an int `b`. It broadcasts and promotes as `maximum` does.

    >>> maximum_int(torch.tensor([1, 5]), 3)
    tensor([3, 5])
    """
    if not is_dynamo_compiling() and (result := _ENTRIES["maximum_int"](a, b)) is not None:
        return result
    return _pick("maximum_int", a, b)


@scripts_as_operator
def minimum(a: Tensor, b: Tensor | Number) -> Tensor:
    """The smaller of `a` and `b`, with `clamp`'s rules for shapes, dtypes and NaN. `a` wins a tie.

    >>> minimum(torch.tensor([1, 5]), torch.tensor([[0], [3]])).tolist()
    [[0, 0], [1, 3]]
    """
    if not is_dynamo_compiling() and (result := _ENTRIES["minimum"](a, b)) is not None:
        return result
    return _pick("minimum", a, b)


@scripts_as_operator
def minimum_float(a: Tensor, b: Tensor | Number) -> Tensor:
    """`minimum`, under EvoX's name for a float `b`. It broadcasts and promotes as `minimum` does.

    >>> minimum_float(torch.tensor([1, 5]), 3.0)
    tensor([1., 3.])
    """
    if not is_dynamo_compiling() and (result := _ENTRIES["minimum_float"](a, b)) is not None:
        return result
    return _pick("minimum_float", a, b)


@scripts_as_operator
def minimum_int(a: Tensor, b: Tensor | Number) -> Tensor:
    """`minimum`, under EvoX's name for an int `b`. It broadcasts and promotes as `minimum` does.

    >>> minimum_int(torch.tensor([1, 5]), 3)
    tensor([1, 3])
    """
    if not is_dynamo_compiling() and (result := _ENTRIES["minimum_int"](a, b)) is not None:
        return result
    return _pick("minimum_int", a, b)


@scripts_as("_spelled_switch")
def switch(label: Tensor, values: Sequence[Tensor | Number | complex] | Tensor) -> Tensor:
    """Pick `values[clamp(ceil(label), 0, len(values) - 1)]` at each element, after broadcasting.

    Args:
        label: An integer, bool or floating-point tensor. NaN picks the last value.
        values: One or more tensors or numbers, or one tensor stacked along dim 0. They broadcast
            with `label` and promote together. What is not picked has no effect, NaN included.

    >>> switch(torch.tensor([0, 1, 7]), [10, torch.tensor([20, 21, 22])])
    tensor([10, 21, 22])
    """
    if not is_dynamo_compiling() and (result := _ENTRIES["switch"](label, values)) is not None:
        return result
    if has_proxy(label, values):
        return record(switch, label, values)
    check_tensor("switch", "label", label)
    if isinstance(values, Tensor):
        check_tensor("switch", "values", values)
        return cast(Tensor, ops.switch.stacked(label, values))
    items = as_list("switch", "values", values)
    if not all(isinstance(item, Tensor) for item in items):
        items = _promoted("switch", [f"values[{i}]" for i in range(len(items))], items)
    return cast(Tensor, ops.switch.default(label, items))


rules.register()
