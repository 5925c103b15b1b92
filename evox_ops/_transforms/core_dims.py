"""An operator declares its core dims once, and its rules for vmap and DTensor follow.

The *core* dims are those that it works on. Its other dims are batch dims, whose slices it treats
one by one.
"""

from collections.abc import Sequence

from .._runtime.private import OpOverload
from . import dtensor, vmap
from .call import Call, Operator, operand_names, overloads, parameters, tensors_in
from .dtensor import Across, FreeDims
from .vmap import Batched, BatchedCall

MERGED = -1


def _parse(side: str) -> list[list[str]]:
    groups = [group.split(",") if group else [] for group in side[1:-1].split("),(")]
    if side[:1] + side[-1:] != "()" or not all(n.isidentifier() for g in groups for n in g):
        raise ValueError(f"a side of the signature is {side!r}, expected one like '(n,m),(n)'")
    return groups


class Signature:
    """Core dims that come last, as in a NumPy gufunc: `(n,m),(r,m)->(n)`.

    Args:
        text: One group for each of the schema's tensor parameters, in order, and for each result.
            The tensors of a list share a group.
        independent: Core dims that may stay sharded, since a slice of the results needs only the
            same slice of the operands that have the dim. It does not hold in a call that leaves out
            an operand and with it a dim, such as `r` above: another operand may then stand in.
        broadcasts: Whether batch dims broadcast. If not, every operand has the same.
    """

    def __init__(self, text: str, independent: Sequence[str] = (), broadcasts: bool = True) -> None:
        self._text, self._broadcasts = text.replace(" ", ""), broadcasts
        operands, _, results = self._text.partition("->")
        self._inputs, outputs = _parse(operands), _parse(results)
        # Each independent dim's place among the core dims of the results.
        self._independent: dict[str, int] = {}
        for name in independent:
            places = {core.index(name) if core.count(name) == 1 else -1 for core in outputs}
            if len(places) > 1 or -1 in places or max(c.count(name) for c in self._inputs) != 1:
                raise ValueError(
                    f"independent has {name!r}, expected a dim of {text} that comes from an "
                    "operand, is never repeated, and has the same place in every result"
                )
            self._independent[name] = places.pop()

    def check(self, op: OpOverload) -> None:
        if len(names := operand_names(op)) != len(self._inputs):
            raise ValueError(f"{op} takes the tensors {names}, expected those of {self._text}")

    def _cores(self, call: Call) -> list[list[str]]:
        """The core dims of each of the call's operands."""
        pairs = zip(operand_names(call.op), self._inputs, strict=True)
        return [core for name, core in pairs for _ in tensors_in(call[name])]

    def batched(self, call: BatchedCall) -> Batched:
        pairs = list(zip(call.all_samples(), self._cores(call), strict=True))
        ranks = [samples.rank - len(core) for samples, core in pairs]
        if min(ranks) < 0:
            call.refuse()
        if self._broadcasts:
            tensors = [samples.broadcastable(max(ranks) + len(core)) for samples, core in pairs]
        else:
            tensors = [samples.stacked() for samples, _ in pairs]
        return call.run(**call.with_operands(tensors)), 0

    def free_dims(self, call: Call, merged: str | None = None) -> FreeDims:
        """With the core dim that is named `merged`, which no result has, as the dim `MERGED`."""
        operands, cores = call.operands(), self._cores(call)
        ranks = [x.dim() - len(core) for x, core in zip(operands, cores, strict=True)]
        rank = max(ranks)
        if min(ranks) < 0 or (min(ranks) < rank and not self._broadcasts):
            return dtensor.unsharded(call)
        if self._broadcasts:
            shapes = [x.shape[:own] for x, own in zip(operands, ranks, strict=True)]
            free = dtensor.broadcast_dims(shapes, rank)
        else:
            free = dtensor.shared_dims(operands, {dim: dim for dim in range(rank)})
        if set().union(*cores) == set().union(*self._inputs):
            for dims, core, own in zip(free, cores, ranks, strict=True):
                for name in self._independent.keys() & core:
                    dims[own + core.index(name)] = rank + self._independent[name]
                if merged in core:
                    dims[own + core.index(merged)] = MERGED
        return free


class Along:
    """Core dims that an argument names, in operands of one rank.

    Args:
        dims: The parameter that holds one dim, a list of them, or None for all.
        keepdim: Whether the results keep those dims, at any size, or the parameter that says so.
    """

    def __init__(self, dims: str, keepdim: bool | str = True) -> None:
        self._dims, self._keepdim = dims, keepdim

    def check(self, op: OpOverload) -> None:
        for name in (self._dims, self._keepdim):
            if isinstance(name, str) and name not in parameters(op):
                raise ValueError(f"{op} takes {list(parameters(op))}, expected {name!r} among them")

    def _named(self, call: Call, rank: int) -> list[int]:
        dims = call[self._dims]
        return list(range(rank)) if dims is None else dims if isinstance(dims, list) else [dims]

    def _keeps(self, call: Call) -> bool:
        return call[self._keepdim] if isinstance(self._keepdim, str) else self._keepdim

    def batched(self, call: BatchedCall) -> Batched:
        operands = call.all_samples()
        rank = operands[0].rank
        dims = self._named(call, rank)
        tensors = [samples.stacked() for samples in operands]
        # Some operators let a 0-d tensor pass for a 1-d one.
        lends_dim = rank == 0 and len(dims) > 0
        if lends_dim:
            call.check_one_sample()
            tensors = [tensor.unsqueeze(1) for tensor in tensors]
        elif not all(-rank <= dim < rank for dim in dims):
            call.refuse()
        # A negative dim stays so, for the operator to take or refuse.
        moved = [dim if dim < 0 else dim + 1 for dim in dims]
        changed = {self._dims: moved if isinstance(call[self._dims], list | None) else moved[0]}
        try:
            result = call.run(**call.with_operands(tensors), **changed)
        except (ValueError, IndexError):
            call.check_one_sample()  # Its message has the caller's dims.
            raise
        if lends_dim and self._keeps(call):
            is_tuple = isinstance(result, tuple)
            result = tuple(x.squeeze(1) for x in result) if is_tuple else result.squeeze(1)
        return result, 0

    def free_dims(self, call: Call) -> FreeDims:
        operands = call.operands()
        rank = operands[0].dim()
        dims, keeps = self._named(call, rank), self._keeps(call)
        others = [dim for dim in range(rank) if dim not in dims and dim - rank not in dims]
        return dtensor.shared_dims(operands, {d: d if keeps else i for i, d in enumerate(others)})


def declare(
    core_dims: Signature | Along, *operators: Operator, across: Across | None = None
) -> None:
    """Register both rules. An operator that runs its composite under vmap goes on doing so."""
    for op in overloads(operators):
        core_dims.check(op)
        if not vmap.has_rule(op):
            vmap.register(core_dims.batched, op)
    dtensor.register(core_dims.free_dims, *operators, across=across)
