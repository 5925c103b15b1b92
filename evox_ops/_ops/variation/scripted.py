"""The functions for TorchScript, where their operators would not do.

swarm_step's returns a plain tuple, without the names. And a schema can have no default before a
tensor, so `dis_c=tensor` would find no overload unless `pro_c` came with it.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..._runtime import private


class XAndVelocity(NamedTuple):
    """What `swarm_step` returns."""

    x: Tensor
    velocity: Tensor


# Saved programs hold this name, so it must never change.
private.register_namedtuple(XAndVelocity, serialized_type_name="evox_ops.XAndVelocity")


def _as_tensor(value: Tensor | int | float) -> Tensor:
    if isinstance(value, Tensor):
        return value
    number = float(value) if isinstance(value, int) else value
    return torch.scalar_tensor(number, dtype=torch.float64)


def simulated_binary(
    x: Tensor,
    pro_c: Tensor | int | float = 1.0,
    dis_c: Tensor | int | float = 20.0,
    generator: torch.Generator | None = None,
) -> Tensor:
    children: Tensor = torch.ops.evox_ops.simulated_binary(
        x, _as_tensor(pro_c), _as_tensor(dis_c), generator
    )
    return children


def polynomial_mutation(
    x: Tensor,
    lb: Tensor | int | float,
    ub: Tensor | int | float,
    pro_m: Tensor | int | float = 1.0,
    dis_m: Tensor | int | float = 20.0,
    generator: torch.Generator | None = None,
) -> Tensor:
    mutated: Tensor = torch.ops.evox_ops.polynomial_mutation(
        x, _as_tensor(lb), _as_tensor(ub), _as_tensor(pro_m), _as_tensor(dis_m), generator
    )
    return mutated


def swarm_step(
    x: Tensor,
    velocity: Tensor,
    personal_best: Tensor,
    global_best: Tensor,
    w: Tensor | int | float,
    phi_p: Tensor | int | float,
    phi_g: Tensor | int | float,
    lb: Tensor | int | float,
    ub: Tensor | int | float,
    generator: torch.Generator | None = None,
) -> XAndVelocity:
    moved, new_velocity = torch.ops.evox_ops.swarm_step(
        x,
        velocity,
        personal_best,
        global_best,
        _as_tensor(w),
        _as_tensor(phi_p),
        _as_tensor(phi_g),
        _as_tensor(lb),
        _as_tensor(ub),
        generator,
    )
    return XAndVelocity(moved, new_velocity)
