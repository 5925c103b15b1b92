"""Registers vmap rules, each of which folds the batch into one call.

They are in Python because torch does not ship all the headers that C++ rules need. Public operators
that have none run their composite under vmap, which checks the arguments as one sample sees them
and then calls a private operator.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor

from .._runtime.private import OpOverload, has_kernel
from .call import Call, Operator, library_of, operand_names, overloads, parameters

# The result, and the batch dim of each tensor in it.
Batched = tuple[Any, int]


class Samples(NamedTuple):
    """An operand under vmap. With no batch dim, every sample is the whole tensor."""

    tensor: Tensor
    batch_dim: int | None
    batch_size: int

    @property
    def rank(self) -> int:
        """That of one sample."""
        return self.tensor.dim() - (self.batch_dim is not None)

    def stacked(self) -> Tensor:
        """The samples along dim 0."""
        if self.batch_dim is None:
            return self.tensor.expand(self.batch_size, *self.tensor.shape)
        return self.tensor.movedim(self.batch_dim, 0)

    def broadcastable(self, rank: int) -> Tensor:
        """Ready to broadcast to a stack of samples of this rank."""
        if self.batch_dim is None:
            return self.tensor
        return self.stacked()[(slice(None), *[None] * (rank - self.rank))]

    def stand_in(self) -> Tensor:
        """A tensor like one sample, which even an empty batch can give."""
        if self.batch_dim is None:
            return self.tensor
        return self.tensor.new_empty(self.stacked().shape[1:])


class BatchedCall(Call):
    def __init__(
        self,
        op: OpOverload,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        batch_dims: Sequence[Any],
        batch_size: int,
    ) -> None:
        super().__init__(op, args, kwargs)
        self.batch_dims = dict(zip(parameters(op), batch_dims, strict=False))
        self.batch_size = batch_size

    def samples(self, name: str) -> Samples:
        return Samples(self[name], self.batch_dims[name], self.batch_size)

    def samples_in(self, *names: str) -> list[Samples]:
        """Those of each tensor in these arguments, which may be lists or None."""
        pairs: list[tuple[Any, Any]] = []
        for name in names:
            argument, dim = self[name], self.batch_dims.get(name)
            pairs += zip(argument, dim, strict=True) if isinstance(dim, list) else [(argument, dim)]
        return [Samples(x, dim, self.batch_size) for x, dim in pairs if isinstance(x, Tensor)]

    def all_samples(self) -> list[Samples]:
        """Those of each of `operands()`."""
        return self.samples_in(*operand_names(self.op))

    def check_one_sample(self) -> None:
        """Raise the error that one sample gets, if any."""
        self.run(**self.with_operands([samples.stand_in() for samples in self.all_samples()]))

    def refuse(self) -> NoReturn:
        """For a bad call, where the batch dim would hide what is wrong."""
        self.check_one_sample()
        raise AssertionError(f"{self.op} accepted what its vmap rule does not")


Rule = Callable[[BatchedCall], Batched]


def has_rule(op: OpOverload) -> bool:
    return has_kernel(op.name(), "FuncTorchBatched")


def _apply(rule: Rule, op: OpOverload, info: Any, dims: Any, /, *args: Any, **kwargs: Any) -> Any:
    return rule(BatchedCall(op, args, kwargs, dims, info.batch_size))


def register(rule: Rule, *operators: Operator) -> None:
    for op in overloads(operators):
        kernel = functools.partial(_apply, rule, op)
        torch.library.register_vmap(op.name(), kernel, lib=library_of(op.namespace))
