"""A call of a registered operator, as the rules for vmap and DTensor see it."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._runtime.private import OpOverload, OpOverloadPacket, arguments_of

# `torch.ops.evox_ops.NAME`, which stands for all its overloads, or one of those.
Operator = OpOverloadPacket | OpOverload


def overloads(operators: Sequence[Operator]) -> list[OpOverload]:
    """Those that a rule can be given for."""
    found: list[OpOverload] = []
    for op in operators:
        found += [op] if isinstance(op, OpOverload) else [getattr(op, n) for n in op.overloads()]
    return [op for op in found if parameters(op)]


@functools.cache
def library_of(namespace: str) -> torch.library.Library:
    """Kernels last as long as the library object that holds them."""
    return torch.library.Library(namespace, "FRAGMENT")


@functools.cache
def parameters(op: OpOverload) -> dict[str, torch.Argument]:
    return {parameter.name: parameter for parameter in arguments_of(op)}


@functools.cache
def operand_names(op: OpOverload) -> list[str]:
    """The parameters that take a tensor, an optional one or a list of them."""
    return [name for name, parameter in parameters(op).items() if "Tensor" in str(parameter.type)]


def tensors_in(argument: object) -> list[Tensor]:
    items = argument if isinstance(argument, (list, tuple)) else [argument]
    return [item for item in items if isinstance(item, Tensor)]


class Call:
    """Arguments go by their names in the schema, so a rule passes on those that it never heard of.

    They have not been checked yet. A rule must put up with bad ones, for the operator to refuse.
    """

    def __init__(self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.op = op
        # The dispatcher leaves out trailing arguments that have their defaults.
        self.given = dict(zip(parameters(op), args, strict=False), **kwargs)

    def __getitem__(self, name: str) -> Any:
        return self.given[name] if name in self.given else parameters(self.op)[name].default_value

    def has(self, name: str) -> bool:
        return name in parameters(self.op)

    def operands(self) -> list[Tensor]:
        """Every tensor, in the schema's order."""
        return [tensor for name in operand_names(self.op) for tensor in tensors_in(self[name])]

    def with_operands(self, tensors: Sequence[Tensor]) -> dict[str, Any]:
        """The arguments that hold `operands()`, with these in their place."""
        rest = iter(tensors)

        def replace(argument: Any) -> Any:
            if isinstance(argument, (list, tuple)):
                return [replace(item) for item in argument]
            return next(rest) if isinstance(argument, Tensor) else argument

        return {name: replace(self[name]) for name in operand_names(self.op) if name in self.given}

    def run(self, /, **changed: Any) -> Any:
        return self.op(**(self.given | changed))

    def run_on_shapes(self) -> Any:
        """Refuses what the operator would, and gives meta results. It reads no element."""
        shapes = [torch.empty(x.shape, dtype=x.dtype, device="meta") for x in self.operands()]
        return self.run(**self.with_operands(shapes))
