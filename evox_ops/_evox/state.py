"""An algorithm's attributes, which a module finds and checks for longer than an operator runs."""

from typing import Any

from torch import Tensor
from torch.compiler import is_compiling

from .._runtime.private import plain_tensors_of


def load(algorithm: Any, *names: str) -> list[Any]:
    buffers, parameters = ({}, {}) if is_compiling() else plain_tensors_of(algorithm)
    tensors = buffers | parameters
    return [tensors[name] if name in tensors else getattr(algorithm, name) for name in names]


def store(algorithm: Any, **state: Tensor) -> None:
    buffers = {} if is_compiling() else plain_tensors_of(algorithm)[0]
    for name, value in state.items():
        if name in buffers:
            buffers[name] = value
        else:
            setattr(algorithm, name, value)
