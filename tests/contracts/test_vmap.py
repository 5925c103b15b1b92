"""`torch.vmap` against one reference call per member of the batch."""

import functools
import operator

import pytest
import torch

from tests.support.checks import as_function_of, assert_matches, operators_called, tensors_in
from tests.support.table import for_each_operator
from tests.support.tensors import VALUES, Maker

vmap = functools.partial(torch.vmap, randomness="different")


def batches(op, device, size):
    """Yields each small sample `size` times over, with other values each time."""
    makers = [Maker(op.default_dtype, device, VALUES, seed=seed) for seed in range(size)]
    for batch in zip(*map(op.samples.small, makers), strict=True):
        if tensors_in(batch):
            yield batch


def stacked_tensors(batch, dim=0):
    return [torch.stack(column, dim) for column in zip(*map(tensors_in, batch), strict=True)]


def member(result, index):
    return [x[index] for x in tensors_in(result)]


@for_each_operator()
def test_every_tensor_batched_along_its_last_dim(op, device):
    for batch in batches(op, device, 3):
        function, _ = as_function_of(op.function, batch[0])
        result = vmap(function, in_dims=-1)(*stacked_tensors(batch, dim=-1))
        for index, sample in enumerate(batch):
            op.check(member(result, index), sample)


@for_each_operator()
def test_one_tensor_batched_at_a_time(op, device):
    for batch in batches(op, device, 2):
        for original, stack in zip(tensors_in(batch[0]), stacked_tensors(batch), strict=True):
            is_batched = functools.partial(operator.is_, original)
            function, _ = as_function_of(op.function, batch[0], is_batched)
            sample_with, _ = as_function_of(lambda *sample: sample, batch[0], is_batched)
            result = vmap(function)(stack)
            for index, x in enumerate(stack):
                op.check(member(result, index), sample_with(x))


@for_each_operator()
def test_nested(op, device):
    for batch in batches(op, device, 6):
        function, _ = as_function_of(op.function, batch[0])
        result = vmap(vmap(function))(*(x.unflatten(0, (2, 3)) for x in stacked_tensors(batch)))
        for index, sample in enumerate(batch):
            op.check(member(result, divmod(index, 3)), sample)


@for_each_operator()
def test_empty_batch(op, device):
    sample = op.samples.typical(Maker(op.default_dtype, device), 3, 4)
    function, inputs = as_function_of(op.function, sample)
    result = vmap(function)(*(x.expand(0, *x.shape) for x in inputs))
    expected = [(0, *x.shape) for x in tensors_in(function(*inputs))]
    assert [x.shape for x in tensors_in(result)] == expected


@for_each_operator()
def test_batch_is_one_call_and_not_a_loop(op, device):
    sample = op.samples.typical(Maker(op.default_dtype, device), 3, 4)
    function, inputs = as_function_of(op.function, sample)

    def calls_for_batch_of(size):
        stacks = [torch.stack([x] * size) for x in inputs]
        return operators_called(lambda: vmap(function)(*stacks))

    assert calls_for_batch_of(2) == calls_for_batch_of(9)


@pytest.mark.parametrize(
    ("shape", "dim"), [((5,), -1), ((5, 4), -2), ((5, 4), 1), ((), -1), ((), 0)]
)
def test_private_lexsort_sorts_each_sample(shape, dim, device):
    def sort(key):
        return torch.ops.evox_ops._lexsort([key], dim)

    keys = Maker(device=device)(3, *shape)
    assert_matches(vmap(sort)(keys), torch.stack([sort(key) for key in keys]))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: torch.ops.evox_ops._lexsort([x], -2),
        lambda x: torch.ops.evox_ops._reduce(x, "sum", [-1]),
        lambda x: torch.ops.evox_ops._non_dominate_rank(x),
        lambda x: torch.ops.evox_ops._crowding_distance(x, None),
        lambda x: torch.ops.evox_ops._nearest(x, None, 1, "plus"),
        lambda x: torch.ops.evox_ops._dominance_sum(x, x, None),
    ],
)
def test_batch_dim_never_stands_in_for_one_that_a_sample_lacks(call):
    x = torch.rand(3, 5)
    with pytest.raises((ValueError, IndexError)) as of_sample:
        call(x[0])
    with pytest.raises(of_sample.type) as of_batch:
        vmap(call)(x)
    assert str(of_batch.value) == str(of_sample.value)
