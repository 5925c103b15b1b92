"""Binders that time a function's backward pass, or its compiled form."""

import warnings
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .rows import Binder, Call, Function, Inputs


def _tracked(inputs: Inputs, learns_all: bool = False) -> tuple[list[Tensor], list[Tensor]]:
    """The operands, and those that get a gradient: a bound per column is rarely learned."""
    operands = [
        x.detach().requires_grad_(
            x.is_floating_point() and (learns_all or x.shape == inputs[0].shape)
        )
        for x in inputs
    ]
    return operands, [x for x in operands if x.requires_grad]


def _values(output: Any) -> Tensor:
    values: Tensor = output[0] if isinstance(output, tuple) else output
    return values


def backward_of(function: Function) -> Binder:
    def bind(inputs: Inputs) -> Call:
        operands, leaves = _tracked(inputs)
        values = _values(function(*operands))
        return partial(
            torch.autograd.grad, values, leaves, torch.ones_like(values), retain_graph=True
        )

    return bind


def forward_and_backward_of(function: Function, learns_all: bool = False) -> Binder:
    def bind(inputs: Inputs) -> Call:
        operands, leaves = _tracked(inputs, learns_all)
        ones = torch.ones_like(_values(function(*operands)))
        return lambda: torch.autograd.grad(_values(function(*operands)), leaves, ones)

    return bind


def compiled(function: Function) -> Function:
    from torch._inductor.cpu_vec_isa import pick_vec_isa  # Slow to import.

    # Inductor's probe for vector instructions can fail silently.
    if not pick_vec_isa():
        warnings.warn("Inductor does not vectorise here: compiled rows mislead", stacklevel=1)
    torch.compiler.reset()  # Rows share code objects, and would hit the limit on recompiles.
    return torch.compile(function, fullgraph=True, dynamic=False)


def compiling(function: Function) -> Binder:
    return lambda inputs: partial(compiled(function), *inputs)
