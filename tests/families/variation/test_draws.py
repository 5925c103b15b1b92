"""The operators draw as `randint` does: by torch's seeds, and alike on every route."""

import functools

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import evox_ops
from tests.families.variation.table import NAMES, chancy_call
from tests.support.checks import as_function_of, assert_same_bits, tensors_in
from tests.support.exporting import needs_torchscript
from tests.support.tensors import FLOATS, Maker

for_each_name = pytest.mark.parametrize("name", NAMES)


def call_of(name, device, shape=(8, 50), dtype=torch.float32):
    """A function of the first tensor, and that. Some of its operands are numbers."""
    sample = chancy_call(name, Maker(dtype, device), shape, [None, shape[-1:]])
    first = tensors_in(sample)[0]

    def function(x, generator=None):
        operator = functools.partial(getattr(evox_ops, name), generator=generator)
        return tensors_in(as_function_of(operator, sample, lambda y: y is first)[0](x))[-1]

    return function, first


def seeded(function, *arguments, seed=1):
    torch.manual_seed(seed)
    return function(*arguments)


def count_distinct(results):
    return len({tuple(result.flatten().tolist()) for result in results})


@pytest.mark.quick
@for_each_name
def test_seed_repeats_the_stream(name, device):
    function, x = call_of(name, device)

    def two_calls(seed):
        return seeded(lambda: [function(x), function(x)], seed=seed)

    assert_same_bits(two_calls(1), two_calls(1))
    assert count_distinct(two_calls(1) + two_calls(2)) == 4


@for_each_name
def test_generator_is_used_in_place_of_the_default(name, device):
    function, x = call_of(name, device)

    def two_calls(seed):
        generator = torch.Generator(device).manual_seed(seed)
        return [function(x, generator), function(x, generator)]

    get_default_state = torch.cuda.get_rng_state if device == "cuda" else torch.get_rng_state
    before = get_default_state()
    assert count_distinct(two_calls(1) + two_calls(2)) == 4
    assert torch.equal(get_default_state(), before)
    assert_same_bits(two_calls(1), seeded(lambda: [function(x), function(x)]))


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("shape", [(9_001, 7), (7, 9_001), (601, 6, 19)], ids=str)
@for_each_name
def test_same_bits_for_every_thread_count(name, shape, set_num_threads):
    function, x = call_of(name, "cpu", shape)
    results = []
    for threads in (1, 2, 3):
        set_num_threads(threads)
        results.append(seeded(function, x))
    assert_same_bits(results[1:], results[:1] * 2)


class Watching(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.seen.append(func.name())
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@for_each_name
def test_watched_call_gives_the_plain_ones_bits(name, dtype, device):
    """Its numbers travel as tensors. These are numbers that no narrow dtype holds."""
    sample = chancy_call(name, Maker(dtype, device), [2, 8, 50])
    sample = [0.9 * x if type(x) is float else x for x in sample]
    function, inputs = as_function_of(getattr(evox_ops, name), sample)
    expected = seeded(function, *inputs)
    with Watching() as mode:
        assert_same_bits(seeded(function, *inputs), expected)
    assert f"evox_ops::_{name}" in mode.seen
    stacks = [torch.stack([x] * 3) for x in inputs]
    mapped = tensors_in(seeded(torch.vmap(function, randomness="same"), *stacks))
    for index in range(3):
        assert_same_bits([x[index] for x in mapped], expected)


@pytest.mark.quick
@pytest.mark.parametrize("is_batched", [False, True])
@pytest.mark.parametrize("outer", ["different", "same"])
@pytest.mark.parametrize("inner", ["different", "same"])
@for_each_name
def test_nested_vmap_follows_randomness(name, outer, inner, is_batched, device):
    function, x = call_of(name, device)
    each = torch.vmap(function if is_batched else lambda _: function(x), randomness=inner)
    draws = torch.vmap(each, randomness=outer)(x.expand(2, 3, *x.shape))
    distinct = draws[: 1 if outer == "same" else None, : 1 if inner == "same" else None]
    assert count_distinct(distinct.flatten(0, 1)) == len(distinct.flatten(0, 1))
    assert torch.equal(draws, distinct.expand_as(draws))


@for_each_name
def test_vmap_refuses_to_draw_by_default(name, device):
    function, x = call_of(name, device)
    for each in (function, lambda _: function(x)):
        with pytest.raises(RuntimeError, match="randomness"):
            torch.vmap(each)(x[None])


def each_once(x, donors):
    return [
        evox_ops.tournament([x], 50),
        evox_ops.simulated_binary(x),
        evox_ops.polynomial_mutation(x, -1, 3, 9),
        evox_ops.differential_trial(x, donors, 0.5, 0.5, -1, 3),
        evox_ops.swarm_step(x, x, x[0], x[1], 0.5, 1, 1, -1, 3).x,
    ]


def twin_calls(x, donors):
    return each_once(x, donors) + each_once(x, donors)


def twin_inputs(device):
    return Maker(device=device)(8, 50), torch.arange(24, device=device).view(8, 3) % 8


@pytest.mark.parametrize(
    "backend",
    [
        pytest.param("script", marks=needs_torchscript),
        pytest.param("trace", marks=needs_torchscript),
        "aot_eager",
        pytest.param("inductor", marks=pytest.mark.inductor),
    ],
)
def test_calls_are_never_merged_or_folded(backend, compiled, device):
    inputs = twin_inputs(device)
    if backend == "script":
        function = torch.jit.script(twin_calls)
    elif backend == "trace":
        function = torch.jit.trace(twin_calls, inputs, check_trace=False)
    else:
        function = compiled(twin_calls, backend)
    # TorchScript optimises the graph after its first runs.
    assert count_distinct(x for _ in range(4) for x in function(*inputs)) == 40
    # Inductor draws its seeds in a way of its own.
    same = function if backend == "inductor" else twin_calls
    assert_same_bits(seeded(function, *inputs), seeded(same, *inputs))


def test_compiled_vmap_draws_different_samples(compiled, device):
    x, donors = twin_inputs(device)
    function = compiled(torch.vmap(each_once, (0, None), randomness="different"))
    assert count_distinct(y for ys in function(x.expand(3, -1, -1), donors) for y in ys) == 15
