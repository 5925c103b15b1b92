"""The rules that follow from core dims, on operators that exist only here."""

import itertools
import re

import pytest
import torch

from evox_ops._transforms.core_dims import Along, Signature, declare
from tests.support.checks import assert_matches, operators_called
from tests.support.ranks import Ranks

LIBRARY = torch.library.Library("core_dims_test", "FRAGMENT")
ops = torch.ops.core_dims_test


def closest(x, y=None, k=1, *, scale=1.0):
    """The `k` rows of `y` nearest to each row of `x`. Without `y` it searches `x`."""
    y = x if y is None else y
    if min(x.dim(), y.dim()) < 2:
        raise ValueError(f"shapes are {x.shape} and {y.shape}, expected matrices")
    distances = (x.unsqueeze(-2) - y.unsqueeze(-3)).abs().sum(-1) * scale
    return tuple(distances.topk(k, largest=False))


def weighted(x, y, weight=None):
    products = (x.unsqueeze(-2) * y.unsqueeze(-3)).sum(-1)
    return (products if weight is None else products * weight.unsqueeze(-2)).sum(-1)


def total(x, dims=None, keepdim=False, *, start=0.0):
    return x.sum(dims, keepdim) + start


for function, schema, core_dims in [
    (
        closest,
        "(Tensor x, Tensor? y=None, int k=1, *, float scale=1.) -> (Tensor, Tensor)",
        Signature("(n,m),(r,m)->(n,k),(n,k)", independent=["n"]),
    ),
    (
        weighted,
        "(Tensor x, Tensor y, Tensor? weight=None) -> Tensor",
        Signature("(n,m),(r,m),(r)->(n)", independent=["n"]),
    ),
    (
        total,
        "(Tensor x, int[]? dims=None, bool keepdim=False, *, float start=0.) -> Tensor",
        Along("dims", keepdim="keepdim"),
    ),
]:
    LIBRARY.define(function.__name__ + schema)
    LIBRARY.impl(function.__name__, function, "CPU")
    LIBRARY.impl(function.__name__, function, "Autograd")
    declare(core_dims, getattr(ops, function.__name__))


def numbers(*shape):
    """Whole numbers, whose sums are exact, and the same on every rank."""
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randint(-999, 999, shape, generator=generator).double()


def check_vmap(function, *shapes):
    """With every choice of operands batched, along their last dim."""
    for in_dims in itertools.product([-1, None], repeat=len(shapes)):
        if any(in_dims):
            pairs = list(zip(shapes, in_dims, strict=True))
            inputs = [numbers(*shape, *[3] * bool(dim)) for shape, dim in pairs]
            results = torch.vmap(function, in_dims)(*inputs)
            for i in range(3):
                sample = [x[..., i] if dim else x for x, dim in zip(inputs, in_dims, strict=True)]
                actual = [x[i] for x in results] if isinstance(results, tuple) else results[i]
                assert_matches(actual, function(*sample))


@pytest.mark.quick
@pytest.mark.parametrize(("left", "right"), [((), ()), ((3,), ()), ((), (3,)), ((2, 1), (3,))])
def test_vmap_broadcasts_batch_dims(left, right):
    check_vmap(lambda x, y: ops.closest(x, y, 2, scale=3.0), (*left, 5, 2), (*right, 4, 2))
    check_vmap(ops.closest, (*left, 5, 2))
    check_vmap(ops.weighted, (*left, 5, 2), (4, 2), (*right, 4))


@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize(
    ("shape", "dims"), [((4, 5), None), ((4, 5), [0]), ((2, 4, 5), [-1, 0]), ((), [0]), ((), [-1])]
)
def test_vmap_along_named_dims(shape, dims, keepdim):
    check_vmap(lambda x: ops.total(x, dims, keepdim, start=2.0), shape)


def test_batch_is_one_call():
    def calls(size):
        x, y = numbers(size, 5, 2), numbers(4, 2)
        return operators_called(lambda: torch.vmap(ops.closest, (0, None))(x, y))

    assert calls(2) == calls(9)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: ops.closest(x, torch.ones(4, 2)),
        lambda x: ops.closest(torch.ones(4, 2), x),
        lambda x: ops.total(x, [-2]),
        lambda x: ops.total(x, [1]),
        lambda x: ops.total(x[0], [-2]),
        lambda x: torch.ops.evox_ops._reduce(x[None], "sum", [0, -1]),
        lambda x: torch.ops.evox_ops._reduce(x[0], "sum", [-1]),
    ],
)
def test_vmap_gives_the_error_of_one_sample(call):
    x = numbers(3, 2)
    with pytest.raises((ValueError, IndexError)) as of_sample:
        call(x[0])
    with pytest.raises(of_sample.type, match=re.escape(str(of_sample.value))):
        torch.vmap(call)(x)


@pytest.mark.parametrize(
    ("declaration", "problem"),
    [
        (lambda: Signature("(n,m)"), "expected one like"),
        (lambda: Signature("(n)(m)->(n)"), "expected one like"),
        (lambda: Signature("(n,m)->(n)", ["m"]), "independent has 'm'"),
        (lambda: Signature("(n,m)->(n,k)", ["k"]), "independent has 'k'"),
        (lambda: Signature("(n,n)->(n)", ["n"]), "independent has 'n'"),
        (lambda: Signature("(n,m)->(n,m),(m,n)", ["n"]), "independent has 'n'"),
        (lambda: declare(Signature("(n,m)->(n)"), ops.weighted), "takes the tensors"),
        (lambda: declare(Along("dim"), ops.total), "expected 'dim'"),
    ],
)
def test_bad_declaration_is_refused(declaration, problem):
    with pytest.raises(ValueError, match=problem):
        declaration()


def check_shards():
    """What each rank runs."""
    from torch.distributed.tensor import Replicate, Shard

    from tests.integration.distributed.placing import collectives, place, whole

    def check(function, operands, cuts, result_cut, gathers=0):
        def placement(cut):
            return Replicate() if cut is None else Shard(cut)

        pairs = zip(operands, cuts, strict=True)
        placed = [place(x, placement(cut)).requires_grad_() for x, cut in pairs]
        operands = [x.clone().requires_grad_() for x in operands]
        with collectives(gathers):
            actual = function(*placed)
        expected = function(*operands)
        assert_matches(whole(actual), expected)
        actual, expected = (x[0] if isinstance(x, tuple) else x for x in (actual, expected))
        assert actual.placements == (placement(result_cut),)
        weights = numbers(*expected.shape)
        grads = torch.autograd.grad(actual, placed, place(weights, placement(result_cut)))
        wanted = torch.autograd.grad(expected, operands, weights)
        torch.testing.assert_close(whole(grads), wanted)

    def search(x, y=None):
        return ops.closest(x, y, 2, scale=3.0)

    x, y = numbers(5, 2), numbers(4, 2)
    # Queries stay sharded: unevenly, with an empty shard, and behind batch dims of either operand.
    check(search, [x, y], [0, None], 0)
    check(search, [x[:1], y], [0, None], 0)
    check(search, [x, numbers(3, 4, 2)], [0, None], 1)
    check(search, [numbers(3, 5, 2), y], [1, None], 1)
    check(ops.weighted, [x, y], [0, None], 0)
    check(ops.weighted, [x, y, numbers(4)], [0, None, None], 0)
    # So do batch dims, which broadcast.
    check(search, [numbers(1, 5, 2), numbers(3, 4, 2)], [None, 0], 0)
    check(search, [numbers(2, 3, 5, 2), numbers(3, 4, 2)], [1, 0], 1)
    check(search, [numbers(3, 5, 2)], [0], 0)
    # Other core dims are gathered, and so are queries that are searched too.
    check(search, [x, y], [0, 0], 0, gathers=1)
    check(search, [x, y], [1, None], None, gathers=1)
    check(search, [x], [0], None, gathers=1)
    check(lambda x: ops.total(x, [0], start=2.0), [x], [1], 0)
    check(lambda x: ops.total(x, [0], True), [x], [1], 1)
    check(ops.total, [x], [1], None, gathers=1)


def test_keyword_arguments_pass_the_hook_without_a_dtensor():
    from torch.testing._internal.two_tensor import TwoTensor

    x = numbers(5, 2)
    assert_matches(ops.total(TwoTensor(x, x), start=2.0).a, x.sum() + 2)


def test_dtensors_on_two_ranks():
    ranks = Ranks(2, __name__)
    ranks.run("check_shards")
    ranks.stop()
