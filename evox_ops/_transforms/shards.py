"""From DTensors to the local shards that an operator runs on, and back.

DTensor and Dynamo are slow to import, so this waits for the first call that has a DTensor.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from .._runtime.private import replicates_implicitly
from .cuts import Cut

Placements = tuple[Placement, ...]


@torch.compiler.disable  # type: ignore[untyped-decorator]
def run_untraced(function: Callable[[], Any]) -> Any:
    # Ranks share the compile cache on disk, and their graphs differ in sizes and offsets.
    tag = f"-rank-{torch.distributed.get_rank()}-"
    if tag not in torch.compiler.config.cache_key_tag:
        torch.compiler.config.cache_key_tag += tag
    return function()


class _Layout(NamedTuple):
    """How local tensors, and their gradients, make up a DTensor of this shape."""

    mesh: DeviceMesh
    shape: tuple[int, ...]
    placements: Placements
    grad_placements: Placements

    def transposed(self) -> "_Layout":
        return _Layout(self.mesh, self.shape, self.grad_placements, self.placements)


def _moved(whole: DTensor, placements: Placements) -> DTensor:
    return whole if whole.placements == placements else whole.redistribute(placements=placements)


def _split(whole: DTensor, layout: _Layout) -> Tensor:
    return _moved(whole, layout.placements).to_local(grad_placements=layout.grad_placements)


def _join(local: Tensor, layout: _Layout) -> DTensor:
    # Ranks could not agree on another order of dims: a small shard's strides do not show it.
    shape = layout.shape
    strides = tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))
    return DTensor.from_local(
        local.contiguous(), layout.mesh, layout.placements, shape=torch.Size(shape), stride=strides
    )


# `from_local` silently loses a second derivative if its gradient comes with other placements.
# These two are each other's transpose, which gives every order. Dynamo must not trace them: it
# would guess each gradient's placements.
class _Split(torch.autograd.Function):
    apply: ClassVar[Callable[[DTensor, _Layout], Tensor]]

    @staticmethod
    def forward(ctx: Any, whole: DTensor, layout: _Layout) -> Tensor:
        ctx.layout, ctx.original = layout, whole.placements
        return _split(whole, layout).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        def choose(old: Placement, new: Placement) -> Placement:
            # Torch could not squeeze a sharded dim that the operand was lent.
            is_lent = type(new) is Shard and old.is_replicate() and ctx.layout.shape[new.dim] == 1
            # The gradient of a gathered operand is sharded again. Any other stays as it is.
            return old if type(old) is Shard or is_lent else new

        placements = tuple(map(choose, ctx.original, ctx.layout.grad_placements))
        return _Join.apply(grad, ctx.layout.transposed(), placements, ()), None


class _Join(torch.autograd.Function):
    apply: ClassVar[Callable[[Tensor, _Layout, Placements, Sequence[Tensor]], DTensor]]

    @staticmethod
    def forward(
        ctx: Any, local: Tensor, layout: _Layout, placements: Placements, operands: Sequence[Tensor]
    ) -> DTensor:
        ctx.layout = layout
        ctx.save_for_backward(*operands)
        return _moved(_join(local.detach(), layout), placements)

    @staticmethod
    def backward(ctx: Any, grad: DTensor) -> tuple[Tensor, None, None, None]:
        # This raises if an operand has been changed in place, which its saved shard does not show.
        _ = ctx.saved_tensors
        return _Split.apply(grad, ctx.layout.transposed()), None, None, None


def _common_mesh(op: str, operands: Sequence[Tensor]) -> DeviceMesh:
    meshes = [operand.device_mesh for operand in operands if isinstance(operand, DTensor)]
    for mesh in meshes[1:]:
        if mesh != meshes[0]:
            raise ValueError(
                f"evox_ops.{op}: an operand is on {mesh}, expected {meshes[0]} like the first"
            )
    if meshes[0].get_coordinate() is None:
        raise ValueError(
            f"evox_ops.{op}: an operand is on {meshes[0]}, expected a mesh that has this rank"
        )
    return meshes[0]


class Plan:
    """How one call is shared out.

    Each dim of the mesh cuts the free dim (see `dtensor.FreeDims`) that the first operand able to
    keep its shards is cut along. If there is none, every rank along it computes the same.
    """

    def __init__(
        self, op: str, operands: Sequence[Tensor], free_dims: list[dict[int, int]]
    ) -> None:
        self.mesh = _common_mesh(op, operands)
        self._op = op
        self._operands = operands
        sizes: dict[int, list[int]] = {}
        for operand, dims in zip(operands, free_dims, strict=True):
            for dim, result_dim in dims.items():
                sizes.setdefault(result_dim, []).append(operand.shape[dim])
        # Sizes that differ stay whole, so that every rank refuses them.
        self.sizes = {
            dim: first for dim, (first, *rest) in sizes.items() if all(n == first for n in rest)
        }
        self._result_dims = [
            {dim: to for dim, to in dims.items() if to in self.sizes} for dims in free_dims
        ]
        # For each dim of the mesh, the dim of the result that it cuts.
        self.cuts = [self._choose_cut(mesh_dim) for mesh_dim in range(self.mesh.ndim)]

    def cut(self, *dims: int) -> Cut:
        """Of these dims of the result, taken together."""
        return Cut(self.mesh, tuple(i for i, dim in enumerate(self.cuts) if dim in dims))

    def start(self, dim: int) -> int:
        """Where this rank's part of that dim begins."""
        cut = self.cut(dim)
        return cut.run_at(cut.place(), self.sizes[dim]).start

    def check_parts(self) -> None:
        """Offsets and borders are worked out, so the shards must be cut as torch cuts them."""
        for operand, result_dims in zip(self._operands, self._result_dims, strict=True):
            if isinstance(operand, DTensor) and operand.placements == self._placements(result_dims):
                shape = operand.to_local().shape
                for dim, result_dim in result_dims.items():
                    cut = self.cut(result_dim)
                    length = cut.run_at(cut.place(), operand.shape[dim]).length
                    if shape[dim] != length:
                        raise ValueError(
                            f"evox_ops.{self._op}: an operand's shard has size {shape[dim]} in dim "
                            f"{dim}, expected {length}, as torch.chunk cuts {operand.shape[dim]}"
                        )

    def is_trained(self) -> bool:
        return torch.is_grad_enabled() and any(x.requires_grad for x in self._operands)

    def moves_operands(self) -> bool:
        return any(
            isinstance(operand, DTensor) and operand.placements != self._placements(result_dims)
            for operand, result_dims in zip(self._operands, self._result_dims, strict=True)
        )

    def settled(self) -> list[Tensor]:
        """The operands as DTensors whose shards are `shards()`."""

        def settle(operand: Tensor, result_dims: dict[int, int]) -> Tensor:
            whole = operand if isinstance(operand, DTensor) else self._replicated(operand)
            placements = self._placements(result_dims)
            if whole.placements == placements:
                return whole
            layout = _Layout(self.mesh, tuple(whole.shape), placements, placements)
            return _Join.apply(_Split.apply(whole, layout), layout, placements, [whole])

        return list(map(settle, self._operands, self._result_dims))

    def shards(self) -> list[Tensor]:
        """This rank's part of each operand."""
        pairs = zip(self._operands, self._result_dims, strict=True)
        return [self._shard(operand, result_dims) for operand, result_dims in pairs]

    def result_shard(self, result: Tensor) -> Tensor:
        """This rank's part of a tensor that has the result's shape."""
        return self._shard(result, {dim: dim for dim in range(result.dim())})

    def result(
        self, local: Tensor, resized: Mapping[int, int] | None = None, merged: Collection[int] = ()
    ) -> Tensor:
        """The result, from this rank's part of it.

        Args:
            local: That part.
            resized: The result's size in the dims where it differs from the operands'.
            merged: The dims that are no longer cut, since their ranks have merged what they had.
        """
        sizes = {**self.sizes, **(resized or {})}
        cuts = [None if dim in merged else dim for dim in self.cuts]
        shape = tuple(sizes[dim] if dim in cuts else size for dim, size in enumerate(local.shape))
        placements = tuple(Replicate() if dim is None else Shard(dim) for dim in cuts)
        return self._whole(local, shape, placements)

    def _choose_cut(self, mesh_dim: int) -> int | None:
        for operand, result_dims in zip(self._operands, self._result_dims, strict=True):
            if isinstance(operand, DTensor):
                placement = operand.placements[mesh_dim]
                # Other kinds of shard cut in other places.
                if type(placement) is Shard and placement.dim in result_dims:
                    return result_dims[placement.dim]
        return None

    def _whole(self, local: Tensor, shape: tuple[int, ...], placements: Placements) -> DTensor:
        layout = _Layout(self.mesh, shape, placements, placements)
        if torch.compiler.is_dynamo_compiling():
            return _join(local, layout)
        return _Join.apply(local, layout, placements, self._operands)

    def _placements(self, result_dims: dict[int, int]) -> Placements:
        dims = {result_dim: dim for dim, result_dim in result_dims.items()}
        return tuple(Shard(dims[cut]) if cut in dims else Replicate() for cut in self.cuts)

    def _shard(self, operand: Tensor, result_dims: dict[int, int]) -> Tensor:
        if not isinstance(operand, DTensor):
            if operand.dim() == 0 and not operand.requires_grad:
                return operand
            operand = self._replicated(operand)
        placements = self._placements(result_dims)
        # Where the result is cut and the operand is not, each rank has a term of its gradient.
        grad_placements = tuple(
            Partial() if cut is not None and placement.is_replicate() else placement
            for cut, placement in zip(self.cuts, placements, strict=True)
        )
        layout = _Layout(self.mesh, tuple(operand.shape), placements, grad_placements)
        if torch.compiler.is_dynamo_compiling():
            return _split(operand, layout)
        return _Split.apply(operand, layout)

    def _replicated(self, plain: Tensor) -> DTensor:
        if plain.dim() > 0 and not replicates_implicitly(DTensor):
            raise TypeError(
                f"evox_ops.{self._op}: an operand of shape {list(plain.shape)} is a plain tensor, "
                "expected a DTensor like the others, or a 0-d tensor"
            )
        return self._whole(plain, tuple(plain.shape), (Replicate(),) * self.mesh.ndim)
