"""A dim that the ranks of a mesh share out, and the two ways in which its parts move among them.

Each way comes with its transpose, which gives derivatives of every order. All ranks make the same
calls, forward and backward, whatever their own share is.
"""

import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, cast

import torch
from torch import Tensor

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh

# A rank's coordinates along the dims of the mesh that make a cut.
Place = tuple[int, ...]
# The source and the target of a parcel.
_Route = tuple[Place, Place]


class Run(NamedTuple):
    """Neighbouring positions along a dim. Unlike a `range`, it may be symbolic."""

    start: int
    length: int

    def overlap(self, other: "Run") -> "Run":
        start = max(self.start, other.start)
        stop = min(self.start + self.length, other.start + other.length)
        return Run(start, max(stop - start, 0))


Runs = dict[Place, Run]


def needs_others(held: Runs, wanted: Runs) -> bool:
    """Whether any rank wants what it does not hold."""
    return any(held[place].overlap(run).length < run.length for place, run in wanted.items())


class Cut(NamedTuple):
    """Where several dims of the mesh make the cut, each one cuts the parts of the one before."""

    mesh: "DeviceMesh"
    mesh_dims: tuple[int, ...]

    def place(self) -> Place:
        """This rank's."""
        coordinate = self.mesh.get_coordinate()
        assert coordinate is not None
        return tuple(coordinate[mesh_dim] for mesh_dim in self.mesh_dims)

    def places(self) -> list[Place]:
        return list(itertools.product(*(range(self.mesh.size(i)) for i in self.mesh_dims)))

    def number(self) -> int:
        """This rank's, in the order of the parts."""
        return self.places().index(self.place())

    def run_at(self, place: Place, size: int) -> Run:
        """What DTensor gives a rank of a dim of this size."""
        start = 0
        for mesh_dim, number in zip(self.mesh_dims, place, strict=True):
            most = (size + self.mesh.size(mesh_dim) - 1) // self.mesh.size(mesh_dim)
            before = min(number * most, size)
            start, size = start + before, min(most, size - before)
        return Run(start, size)

    def runs(self, size: int) -> Runs:
        return {place: self.run_at(place, size) for place in self.places()}

    def stacked(self, state: Tensor, *fixed: Tensor) -> tuple[Tensor, ...]:
        """Every rank's tensors, each along a new first dim. Only the first has a gradient.

        All ranks must go on to compute the same, since each keeps only its own gradient.
        """
        return _Stack.apply(self, state, *fixed)

    def fetched(
        self, local: Tensor, dim: int, held: Runs, wanted: Runs, is_backward: bool = False
    ) -> Tensor:
        """This rank's wanted run along `dim`. The held runs, of which it has one, tile the dim."""
        if needs_others(held, wanted):
            return _Fetch.apply(local, _Moves(self, dim, held, wanted, is_backward=is_backward))
        return _part(local, dim, held[self.place()], wanted[self.place()])

    def fetched_lazily(
        self, local: Tensor, dim: int, held: Runs, wanted: Runs
    ) -> Callable[[Run], Tensor]:
        """Moves what `fetched` does, with no gradient, and then gives parts of the wanted run."""
        moves, me = _Moves(self, dim, held, wanted), self.place()
        arrivals = moves.arrivals(local)

        def take(run: Run) -> Tensor:
            if held[me].overlap(run) == run:
                return _part(local, dim, held[me], run)
            runs = {place: moves.run(place, me) for place in self.places()}
            return torch.cat(
                [_part(arrivals[p], dim, r, r.overlap(run)) for p, r in runs.items()], dim
            )

        return take

    def passed(
        self, state: Tensor, size: int, is_from_later: bool = False, is_backward: bool = False
    ) -> Tensor:
        """The states of the earlier ranks, in order, or else those of the later ones.

        Along dim 0, a rank has one state if it holds any of a dim of this size, and otherwise none.
        """
        held, count = {}, 0
        for place, run in self.runs(size).items():
            held[place] = Run(count, 1 if run.length > 0 else 0)
            count += held[place].length
        wanted = {
            place: Run(start + length, count - start - length) if is_from_later else Run(0, start)
            for place, (start, length) in held.items()
        }
        return self.fetched(state, 0, held, wanted, is_backward)


def _part(tensor: Tensor, dim: int, whole: Run, part: Run) -> Tensor:
    if part == whole:
        return tensor
    return tensor.narrow(dim, part.start - whole.start if part.length > 0 else 0, part.length)


def _recast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Its bytes as a vector of that dtype. All travel as uint8, which every back end can send."""
    if tensor.numel() == 0:  # Torch 2.11's Inductor cannot view it as another dtype.
        return tensor.reshape(-1).to(dtype)
    return tensor.reshape(-1).clone(memory_format=torch.contiguous_format).view(dtype)


def _all_to_all(
    load: Tensor,
    received: list[int],
    sent: list[int],
    cut: Cut,
    step: int,
    is_backward: bool = False,
) -> Tensor:
    from .collective import all_to_all

    group = cut.mesh.get_group(cut.mesh_dims[step]).group_name
    return cast(Tensor, all_to_all(load, received, sent, group, is_backward))


class _Stack(torch.autograd.Function):
    apply: ClassVar[Callable[..., tuple[Tensor, ...]]]

    @staticmethod
    def forward(ctx: Any, cut: Cut, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.cut, fields = cut, [_recast(tensor, torch.uint8) for tensor in tensors]
        parts, count = fields, 1
        for step in reversed(range(len(cut.mesh_dims))):
            ranks = cut.mesh.size(cut.mesh_dims[step])
            sizes = [sum(part.shape[0] for part in parts)] * ranks
            parts = [_all_to_all(torch.cat(parts * ranks), sizes, sizes, cut, step)]
            count *= ranks
        sizes = [field.shape[0] for field in fields]
        columns = parts[0].view(count, sum(sizes)).split_with_sizes(sizes, 1)
        return tuple(
            _recast(column, tensor.dtype).view(count, *tensor.shape).detach()
            for column, tensor in zip(columns, tensors, strict=True)
        )

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *unused: Tensor) -> tuple[Tensor | None, ...]:
        return None, _TakeOwn.apply(grad, ctx.cut), *(None for _ in unused)


class _TakeOwn(torch.autograd.Function):
    apply: ClassVar[Callable[[Tensor, Cut], Tensor]]

    @staticmethod
    def forward(ctx: Any, stack: Tensor, cut: Cut) -> Tensor:
        ctx.cut = cut
        return stack[cut.number()].clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.cut.stacked(grad)[0], None


class _Moves(NamedTuple):
    """Each rank sends each other one what it holds of the run that the other wants."""

    cut: Cut
    dim: int
    held: Runs
    wanted: Runs
    # Whether the held runs may overlap or leave gaps, so that what arrives is summed.
    adds: bool = False
    is_backward: bool = False

    def transposed(self) -> "_Moves":
        return _Moves(self.cut, self.dim, self.wanted, self.held, not self.adds, is_backward=True)

    def run(self, source: Place, target: Place) -> Run:
        return self.held[source].overlap(self.wanted[target])

    def here_after(self, steps: int) -> list[_Route]:
        """The parcels that this rank has after so many steps, one along each dim of the mesh.

        Each is then at the place that has its target's first coordinates, and its source's others.
        """
        me = self.cut.place()
        pairs = [(p[:steps] + me[steps:], me[:steps] + p[steps:]) for p in self.cut.places()]
        return [(source, target) for source, target in pairs if source != target]

    def arrivals(self, local: Tensor) -> dict[Place, Tensor]:
        """What each rank has for this one."""
        cut, me = self.cut, self.cut.place()

        rows = local.movedim(self.dim, 0)
        width = math.prod(rows.shape[1:]) * rows.element_size()
        parcels = {
            pair: _part(rows, 0, self.held[me], self.run(*pair)) for pair in self.here_after(0)
        }
        for step, mesh_dim in enumerate(cut.mesh_dims):
            ranks = range(cut.mesh.size(mesh_dim))
            leaving: list[list[_Route]] = [[] for _ in ranks]
            arriving: list[list[_Route]] = [[] for _ in ranks]
            for source, target in self.here_after(step):
                leaving[target[step]].append((source, target))
            for source, target in self.here_after(step + 1):
                arriving[source[step]].append((source, target))
            sent, received = (
                [width * sum([self.run(*pair).length for pair in pairs]) for pairs in side]
                for side in (leaving, arriving)
            )
            load = torch.cat([rows[:0], *(parcels[pair] for pairs in leaving for pair in pairs)])
            load = _recast(load, torch.uint8)
            load = _all_to_all(load, received, sent, cut, step, self.is_backward)
            order = [pair for pairs in arriving for pair in pairs]
            lengths = [self.run(*pair).length for pair in order]
            load = _recast(load, rows.dtype).view(sum(lengths), *rows.shape[1:])
            parcels = dict(zip(order, load.split_with_sizes(lengths), strict=True))
        own = {me: _part(local, self.dim, self.held[me], self.run(me, me))}
        return own | {source: x.movedim(0, self.dim) for (source, _), x in parcels.items()}

    def apply(self, local: Tensor) -> Tensor:
        arrivals, me, dim = self.arrivals(local), self.cut.place(), self.dim
        if not self.adds:
            return torch.cat([arrivals[place] for place in self.cut.places()], dim)
        wanted = self.wanted[me]
        own, run = arrivals.pop(me), self.run(me, me)
        before = run.start - wanted.start if run.length > 0 else 0
        zeros = [
            own.new_zeros(*own.shape[:dim], length, *own.shape[dim + 1 :])
            for length in (before, wanted.length - before - run.length)
        ]
        sums = torch.cat([zeros[0], own, zeros[1]], dim)
        for source, parcel in arrivals.items():
            _part(sums, dim, wanted, self.run(source, me)).add_(parcel)
        return sums


class _Fetch(torch.autograd.Function):
    apply: ClassVar[Callable[[Tensor, _Moves], Tensor]]

    @staticmethod
    def forward(ctx: Any, local: Tensor, moves: _Moves) -> Tensor:
        ctx.moves = moves
        return moves.apply(local)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _Fetch.apply(grad, ctx.moves.transposed()), None
