"""Whole tensors as DTensors, and back. All ranks build the same whole tensors."""

import contextlib
import functools

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.utils._pytree import tree_map, tree_map_only

from tests.support.checks import Match, assert_matches, tensors_in
from tests.support.tensors import Maker

_MESHES = []
# Torch cannot compile with a mesh that equals an earlier one.
_mesh_of = functools.cache(init_device_mesh)


def use_mesh(*shape):
    _MESHES.append(_mesh_of("cpu", shape))


def the_mesh():
    """The last one that was asked for, or else a line of all ranks."""
    if not _MESHES:
        use_mesh(dist.get_world_size())
    return _MESHES[-1]


def place(x, *placements):
    """`x` as a DTensor, with no communication. A single placement serves every dim of the mesh."""
    mesh = the_mesh()
    placements = placements * (mesh.ndim // len(placements))
    cuts = [Replicate() if placement.is_partial() else placement for placement in placements]
    local = distribute_tensor(x.detach(), mesh, cuts, src_data_rank=None).to_local()
    for mesh_dim, placement in enumerate(placements):
        if placement.is_partial():
            # The ranks have the elements by turns. Adding -0.0 changes no bit.
            owners = torch.arange(local.numel()).view(local.shape) // (mesh_dim + 1)
            owners = owners % mesh.size(mesh_dim)
            local = local.masked_fill(owners != mesh.get_local_rank(mesh_dim), -0.0)
    stride = torch.empty(x.shape).stride()
    return DTensor.from_local(local.contiguous(), mesh, placements, shape=x.shape, stride=stride)


def place_at_random(tree, rng):
    def choose(x):
        options = [Replicate(), *(2 * [Shard(dim) for dim in range(x.ndim)])]
        options += [Partial()] * (x.dtype != torch.bool)
        return place(x, *rng.choices(options, k=the_mesh().ndim))

    return tree_map_only(torch.Tensor, choose, tree)


def whole(tree):
    """Gathers results, after checking that each shard has the shape that its placements imply."""

    def gather(x):
        assert isinstance(x, DTensor)
        cuts = [Replicate() if placement.is_partial() else placement for placement in x.placements]
        assert x.to_local().shape == place(torch.empty(x.shape), *cuts).to_local().shape
        return x.detach().full_tensor()

    return tree_map_only(torch.Tensor, gather, tree)


@contextlib.contextmanager
def collectives(count):
    with CommDebugMode() as mode:
        yield
    assert mode.get_total_counts() == count, mode.get_comm_counts()


def small_samples(op, make):
    """Those that have a tensor. Gloo cannot send int16, so int32 takes its place."""

    def sendable(leaf):
        if torch.is_tensor(leaf):
            return leaf.to(sendable(leaf.dtype))
        return torch.int32 if leaf is torch.int16 else leaf

    return [tree_map(sendable, sample) for sample in op.samples.small(make) if tensors_in(sample)]


def is_float(x):
    return x.is_floating_point()


def leaves_of(tensors):
    return [x.detach().requires_grad_() for x in tensors]


def gradients(output, inputs, weights, create_graph=False):
    return torch.autograd.grad(
        output, inputs, weights, create_graph=create_graph, materialize_grads=True
    )


def first_result(function):
    return lambda *inputs: tensors_in(function(*inputs))[0]


def compare_gradients(function, inputs, placed_function, placed, rng):
    """Returns whether any gradient is other than 0."""
    inputs, placed = leaves_of(inputs), leaves_of(placed)
    output = function(*inputs)
    weights = Maker(output.dtype)(*output.shape)
    expected = gradients(output, inputs, weights)
    actual = gradients(placed_function(*placed), placed, place_at_random(weights, rng))
    assert_matches(whole(actual), expected, Match.UP_TO_ROUNDING, inputs)
    return any(x.any() for x in expected)
