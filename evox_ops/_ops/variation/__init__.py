"""tournament, simulated_binary, polynomial_mutation, differential_trial and swarm_step."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._runtime.entries import Entry, entry_to, scripts_as_function, scripts_as_operator
from ..._runtime.library import ops
from ..._transforms.fx import has_proxy, record
from ..arguments import as_dim, as_int, as_list, as_number, check_generator, check_tensor
from . import rules, scripted
from .scripted import XAndVelocity

_TOURNAMENT: Entry[Tensor] = entry_to("tournament")
_CROSSOVER: Entry[Tensor] = entry_to("simulated_binary")
_MUTATION: Entry[Tensor] = entry_to("polynomial_mutation")
_TRIAL: Entry[Tensor] = entry_to("differential_trial")
_SWARM: Entry[tuple[Tensor, Tensor]] = entry_to("swarm_step")


def _vary(
    op: str, tensors: dict[str, Tensor], operands: dict[str, Any], generator: torch.Generator | None
) -> Any:
    """Calls the overload for this mix of tensors and numbers among the `operands`."""
    for name, tensor in tensors.items():
        check_tensor(op, name, tensor)
    check_generator(op, generator)
    values = []
    for name, operand in operands.items():
        if isinstance(operand, Tensor):
            check_tensor(op, name, operand)
            values.append(operand)
        else:
            values.append(as_number(op, name, operand, [0.0]))
    types = ["Tensor" if isinstance(value, Tensor) else "Scalar" for value in values]
    overload = getattr(getattr(ops, op), "_".join(types) if "Tensor" in types else "default")
    return overload(*tensors.values(), *values, generator)


@scripts_as_operator
def tournament(
    keys: Sequence[Tensor] | Tensor,
    count: int,
    size: int = 2,
    generator: torch.Generator | None = None,
) -> Tensor:
    """The winners of `count` rounds, each among `size` rows that are drawn with replacement.

    The row that `lexsort(keys)` would put first wins. So the last key is the primary one, a NaN
    loses, and the lowest row wins a tie.

    Args:
        keys: One or more tensors of shape [..., n] and any dtypes, or a stack of them along dim 0.
        count: The number of rounds.
        size: The number of entrants in a round, at least 1.
        generator: By default torch's own for the device.

    Returns:
        int64 rows of shape [..., count].

    >>> tournament([torch.tensor([2.0, torch.nan, 1.0])], 4, size=100)
    tensor([2, 2, 2, 2])
    """
    if (
        not is_dynamo_compiling()
        and (result := _TOURNAMENT(keys, count, size, generator)) is not None
    ):
        return result
    if has_proxy(keys, count, size, generator):
        return record(tournament, keys, count, size, generator)
    check_generator("tournament", generator)
    rest = as_int("tournament", "count", count), as_dim("tournament", "size", size), generator
    if isinstance(keys, Tensor):
        check_tensor("tournament", "keys", keys)
        return cast(Tensor, ops.tournament.stacked(keys, *rest))
    tensors = as_list("tournament", "keys", keys)
    for i, key in enumerate(tensors):
        check_tensor("tournament", f"keys[{i}]", key)
    return cast(Tensor, ops.tournament.default(tensors, *rest))


@scripts_as_function(scripted.simulated_binary)
def simulated_binary(
    x: Tensor,
    pro_c: Tensor | float = 1.0,
    dis_c: Tensor | float = 20.0,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Simulated binary crossover (Deb and Agrawal, 1995). Row i mates with row i + n // 2.

    Args:
        x: Floating-point parents of shape [..., n, d]. An odd last row is left out.
        pro_c: Twice the probability that a gene crosses, in [0, 1]. Any other gene is copied. It is
            a number, or a tensor that broadcasts to `x`, of which a pair takes its first row's.
        dis_c: The distribution index, given in the same way. The higher it is, the closer children
            stay to their parents.
        generator: By default torch's own for the device.

    Returns:
        Children of shape [..., n // 2 * 2, d], in their parents' places. They are not clamped.

    >>> simulated_binary(torch.tensor([[1.0, 0.0], [3.0, 8.0]])).sum(0).round()  # It is kept.
    tensor([4., 8.])
    """
    if not is_dynamo_compiling() and (result := _CROSSOVER(x, pro_c, dis_c, generator)) is not None:
        return result
    if has_proxy(x, pro_c, dis_c, generator):
        return record(simulated_binary, x, pro_c, dis_c, generator)
    operands = {"pro_c": pro_c, "dis_c": dis_c}
    return cast(Tensor, _vary("simulated_binary", {"x": x}, operands, generator))


@scripts_as_function(scripted.polynomial_mutation)
def polynomial_mutation(
    x: Tensor,
    lb: Tensor | float,
    ub: Tensor | float,
    pro_m: Tensor | float = 1.0,
    dis_m: Tensor | float = 20.0,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Polynomial mutation (Deb and Goyal, 1996) of `clamp(x, lb, ub)`, within those bounds.

    Args:
        x: Floating-point genes of shape [..., n, d], which is the result's too.
        lb: The finite lower bound. It and the next three are numbers, or tensors that broadcast to
            `x`.
        ub: The finite upper bound, at least `lb`.
        pro_m: How many genes of a row mutate on average: each does with probability `pro_m` / d.
        dis_m: The distribution index. The higher it is, the shorter the steps.
        generator: By default torch's own for the device.

    >>> polynomial_mutation(torch.tensor([[5.0, -1.0]]), 2, 2)
    tensor([[2., 2.]])
    """
    if (
        not is_dynamo_compiling()
        and (result := _MUTATION(x, lb, ub, pro_m, dis_m, generator)) is not None
    ):
        return result
    if has_proxy(x, lb, ub, pro_m, dis_m, generator):
        return record(polynomial_mutation, x, lb, ub, pro_m, dis_m, generator)
    operands = {"lb": lb, "ub": ub, "pro_m": pro_m, "dis_m": dis_m}
    return cast(Tensor, _vary("polynomial_mutation", {"x": x}, operands, generator))


@scripts_as_operator
def differential_trial(
    x: Tensor,
    donors: Tensor,
    weight: Tensor | float,
    rate: Tensor | float,
    lb: Tensor | float,
    ub: Tensor | float,
    generator: torch.Generator | None = None,
) -> Tensor:
    """The trial vectors of differential evolution (Storn and Price, 1997), clamped to the bounds.

    For a row's donors (a, b, c, ...), its mutant is x[a] + weight * (x[b] - x[c] + ...).

    Args:
        x: Floating-point genes of shape [..., n, d], which is the result's too.
        donors: int64 rows of `x`, of shape [..., n, 1 + 2k]. All dims but the last broadcast.
        weight: It and the next three are numbers, or tensors that broadcast to `x`.
        rate: The probability that a gene comes from the mutant. One gene of each row always does.
        lb: The lower bound.
        ub: The upper bound, at least `lb`.
        generator: By default torch's own for the device.

    >>> x, donors = torch.tensor([[1.0], [4.0]]), torch.tensor([[0, 1, 0], [1, 1, 0]])
    >>> differential_trial(x, donors, 0.5, 0.9, 0, 5)
    tensor([[2.5000],
            [5.0000]])
    """
    if (
        not is_dynamo_compiling()
        and (result := _TRIAL(x, donors, weight, rate, lb, ub, generator)) is not None
    ):
        return result
    if has_proxy(x, donors, weight, rate, lb, ub, generator):
        return record(differential_trial, x, donors, weight, rate, lb, ub, generator)
    operands = {"weight": weight, "rate": rate, "lb": lb, "ub": ub}
    return cast(
        Tensor, _vary("differential_trial", {"x": x, "donors": donors}, operands, generator)
    )


@scripts_as_function(scripted.swarm_step)
def swarm_step(
    x: Tensor,
    velocity: Tensor,
    personal_best: Tensor,
    global_best: Tensor,
    w: Tensor | float,
    phi_p: Tensor | float,
    phi_g: Tensor | float,
    lb: Tensor | float,
    ub: Tensor | float,
    generator: torch.Generator | None = None,
) -> XAndVelocity:
    """One move of a particle swarm (Kennedy and Eberhart, 1995).

    With r1 and r2 uniform for each gene, the new velocity is
    w * velocity + phi_p * r1 * (personal_best - x) + phi_g * r2 * (global_best - x).

    Args:
        x: Floating-point positions of shape [..., n, d]. All other tensors broadcast to it.
        velocity: The last move.
        personal_best: Each particle's best position.
        global_best: The swarm's best position, such as [d], or [..., 1, d] for a batch.
        w: The inertia. It and the next four may be numbers.
        phi_p: The pull of the personal best.
        phi_g: The pull of the global best.
        lb: The lower bound.
        ub: The upper bound, at least `lb`.
        generator: By default torch's own for the device.

    Returns:
        `clamp(x + new velocity, lb, ub)`, and that velocity, each of `x`'s shape.

    >>> x = torch.zeros(1, 2)
    >>> swarm_step(x, torch.tensor([1.0, 8.0]), x, x, 0.5, 2, 2, -3, 3)
    XAndVelocity(x=tensor([[0.5000, 3.0000]]), velocity=tensor([[0.5000, 4.0000]]))
    """
    given = (x, velocity, personal_best, global_best, w, phi_p, phi_g, lb, ub, generator)
    if not is_dynamo_compiling() and (result := _SWARM(*given)) is not None:
        return tuple.__new__(XAndVelocity, result)
    if has_proxy(*given):
        return record(swarm_step, *given)
    tensors = {
        "x": x,
        "velocity": velocity,
        "personal_best": personal_best,
        "global_best": global_best,
    }
    operands = {"w": w, "phi_p": phi_p, "phi_g": phi_g, "lb": lb, "ub": ub}
    moved, new_velocity = _vary("swarm_step", tensors, operands, generator)
    return XAndVelocity(moved, new_velocity)


rules.register()
