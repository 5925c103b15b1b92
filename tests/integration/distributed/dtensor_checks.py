"""What each rank runs for `test_dtensor.py`."""

import contextlib
import functools
import itertools
import random

import pytest
import torch
import torch.distributed as dist
from torch.autograd import forward_ad
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.experimental import implicit_replication
from torch.distributed.tensor.placement_types import _StridedShard
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint

import evox_ops
from tests.families.variation import table as variation
from tests.families.window import reference
from tests.families.window.table import SMALL_GEOMETRIES
from tests.support.checks import Match, as_function_of, assert_matches, refuses, tensors_in
from tests.support.table import BY_NAME, OPERATORS
from tests.support.tensors import LAYOUTS, VALUES, Maker

from .placing import (
    collectives,
    compare_gradients,
    first_result,
    gradients,
    is_float,
    leaves_of,
    place,
    place_at_random,
    small_samples,
    the_mesh,
    use_mesh,
    whole,
)

__all__ = ["use_mesh"]

# Values and derivatives, whatever the placements


def check_values(name):
    op, rng = BY_NAME[name], random.Random(name)
    registered = getattr(torch.ops.evox_ops, op.name)
    modes = itertools.cycle([torch.enable_grad, torch.no_grad, torch.inference_mode])
    for sample in small_samples(op, Maker(op.default_dtype, values=VALUES)):
        with next(modes)():
            op.check(whole(op.function(*place_at_random(sample, rng))), sample)
        args = place_at_random(op.registered_args(*sample), rng)
        op.check(whole(registered(*args)), sample)


def check_gradients(name):
    op, rng, are_telling = BY_NAME[name], random.Random(name), []
    for sample in small_samples(op, Maker(torch.float64)):
        function, inputs = as_function_of(first_result(op.function), sample, is_float)
        placed = as_function_of(first_result(op.function), place_at_random(sample, rng), is_float)
        are_telling.append(compare_gradients(function, inputs, *placed, rng))
    assert any(are_telling), "every gradient is 0"


def smooth(accumulator, element):
    return accumulator.sin() * element + element.cos()


def score(x, bound):
    """Gathers, keeps shards and broadcasts, with no ATen operator on a DTensor."""
    rolled = evox_ops.reduce_window(evox_ops.maximum(x, bound), 1, "mul", (1, 2))
    return evox_ops.reduce(evox_ops.reduce(rolled, "log_sum_exp", 0, True), "l2", 1)


def check_higher_derivatives():
    make, rng = Maker(torch.float64), random.Random(0)
    inputs, tangents, weights = (make(5, 4), make(4)), (make(5, 4), make(4)), make(1)

    def derivatives(inputs, tangents, weights):
        inputs = leaves_of(inputs)
        orders = [gradients(score(*inputs), inputs, weights, create_graph=True)]
        for _ in range(2):
            orders.append(gradients(orders[-1], inputs, tangents, create_graph=True))
        return orders

    expected = derivatives(inputs, tangents, weights)
    assert all(x.abs().sum() > 0 for x in tensors_in(expected))
    for _ in range(6):
        actual = derivatives(*place_at_random((inputs, tangents, weights), rng))
        assert_matches(whole(actual), expected, Match.UP_TO_ROUNDING)


def check_private_operators():
    """Replays on DTensors each private call that derivatives make, as an exported graph would."""
    calls = []

    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            if func.name().startswith("evox_ops::_"):
                calls.append(tree_map_only(torch.Tensor, torch.clone, (func, args, result)))
            return result

    for op in OPERATORS:
        if op.differentiable and not op.is_alias:
            sample = population_sample(op, Maker(torch.float64), 5)
            function, inputs = as_function_of(first_result(op.function), sample, is_float)
            inputs = leaves_of(inputs)
            with Record():
                first = gradients(function(*inputs).square().sum(), inputs, None, True)
                gradients(first[0].sum(), inputs, None)
    make, ops = Maker(), torch.ops.evox_ops
    with Record():
        ops._lexsort([make(5, 4), make(5, 4)], 1)
        ops._non_dominate_rank(make(3, 5, 2))
        ops._crowding_distance(make(3, 5, 2), make(3, 5) > 0)
        ops._nearest(make(3, 5, 2), None, 2, "angle")
        ops._dominance_sum(make(3, 5, 2), make(4, 2), make(3, 4))
    assert len({op for op, *_ in calls}) >= 9
    rng = random.Random(0)
    for op, args, expected in calls:
        for _ in range(3):
            actual = whole(op(*place_at_random(args, rng)))
            assert_matches(actual, expected, Match.UP_TO_ROUNDING, (op, *args))


def check_transforms():
    def total(x):
        return evox_ops.reduce(evox_ops.clip(x), "sum_square", 1).sum()

    x = Maker()(5, 4)
    (placed,) = leaves_of([by_rows(x)])
    checkpoint(total, placed, use_reentrant=False).backward()
    expected = 2 * x * (x == x.clamp(0, 1))
    assert_matches(whole(placed.grad), expected, Match.UP_TO_ZERO_SIGN)
    assert_matches(whole(torch.func.grad(total)(by_rows(x))), expected, Match.UP_TO_ZERO_SIGN)
    assert_matches(whole(torch.vmap(evox_ops.clip, 1, 1)(by_rows(x))), x.clamp(0, 1))


def check_changes_in_place_spoil_no_gradient():
    x = Maker()(5, 4)
    (placed,) = leaves_of([by_rows(x)])
    operand = placed.clone()
    norms = evox_ops.reduce(operand, "l2", 1)
    operand.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        norms.sum().backward()
    values, indices = evox_ops.nanmin(placed, 1)
    indices.zero_()
    values.mul_(2).sum().backward()
    assert_matches(whole(placed.grad), 2.0 * (x == x.amin(1, keepdim=True)))


def check_forward_derivative_is_refused():
    """Torch makes no dual DTensor, so the tangent of a plain operand has nowhere to go."""
    with forward_ad.dual_level():
        bound = forward_ad.make_dual(torch.tensor(2.0), torch.tensor(1.0))
        with pytest.raises(NotImplementedError, match="jvp"):
            evox_ops.maximum(by_rows(torch.ones(3, 2)), bound)


# Communication


def population_sample(op, make, rows):
    """A call that treats each slice along dim 0 on its own. Only vectors broadcast."""
    rowwise = op.samples.rowwise
    return rowwise(make, rows) if rowwise else op.samples.typical(make, rows, 4)


def by_rows(tree):
    return tree_map_only(
        torch.Tensor, lambda x: place(x, Shard(0) if x.ndim > 1 else Replicate()), tree
    )


def check_rows_need_no_communication(name):
    op = BY_NAME[name]
    # Even shards, uneven ones, and an empty one.
    for rows in (4, 5, 1):
        make = Maker(torch.float64 if op.differentiable else op.default_dtype)
        sample = population_sample(op, make, rows)
        function, inputs = as_function_of(op.function, sample, is_float)
        placed_function, placed = as_function_of(op.function, by_rows(sample), is_float)
        with collectives(0):
            result = placed_function(*placed)
        assert {x.placements[0] for x in tensors_in(result)} == {Shard(0)}
        op.check(whole(result), sample)
        if op.differentiable:
            inputs, placed = leaves_of(inputs), leaves_of(placed)
            weights = make(*tensors_in(result)[0].shape)
            with collectives(0):
                output = first_result(placed_function)(*placed)
                actual = gradients(output, placed, place(weights, Shard(0)))
            expected = gradients(first_result(function)(*inputs), inputs, weights)
            assert_matches(whole(actual), expected, Match.UP_TO_ROUNDING)


def check_sharded_queries_need_no_communication():
    make = Maker(torch.float64)
    for rows in (5, 1):
        x, y, weight, cotangent = make(rows, 3), make(6, 3), make(6), make(rows, 2)
        inputs, placed = leaves_of([x, y]), leaves_of([by_rows(x), place(y, Replicate())])
        with collectives(0):
            found = evox_ops.nearest(*placed, k=2)
            sums = evox_ops.dominance_sum(*placed, by_rows(weight))
            actual = gradients(found.distances, placed, by_rows(cotangent))
        assert {part.placements[0] for part in (*found, sums)} == {Shard(0)}
        BY_NAME["nearest"].check(whole(found), (x, y, 2))
        BY_NAME["dominance_sum"].check(whole(sums), (x, y, weight))
        expected = gradients(evox_ops.nearest(*inputs, k=2).distances, inputs, cotangent)
        assert_matches(whole(actual), expected, Match.UP_TO_ROUNDING)
        # Without y, a row's neighbours may be on another rank.
        BY_NAME["nearest"].check(whole(evox_ops.nearest(by_rows(x))), (x,))


def check_a_global_order_is_gathered_once():
    x = Maker()(5, 4)
    placed = place(x, Shard(0)).requires_grad_()
    with collectives(1):
        result = evox_ops.reduce(placed, "median", 0)
        (grad,) = gradients(result, placed, torch.ones_like(result))
    assert result.placements == (Replicate(),)
    assert grad.placements == (Shard(0),)
    middle = x.median(0).values
    assert_matches(whole([result, grad]), [middle, (x == middle).float()])


# Other operands


def check_numbers_and_plain_scalars():
    x, label = Maker()(5, 4), torch.arange(5).view(5, 1) % 3
    placed, placed_label = by_rows([x, label])
    with collectives(0):
        clamped = evox_ops.clamp(placed, torch.tensor(0.5), 2)
        switched = evox_ops.switch(placed_label, [placed, 7, torch.tensor(0.5)])
    expected = x.where(label == 0, torch.where(label == 1, 7, 0.5))
    assert_matches(whole([clamped, switched]), [x.clamp(0.5, 2), expected])
    # The gradient of a plain scalar counts every rank's elements.
    bound = torch.tensor(0.5, requires_grad=True)
    evox_ops.maximum(placed, bound).sum().backward()
    assert_matches(bound.grad, (x < 0.5).sum().float())
    # Integers that are still to be summed are summed before they are converted.
    terms = DTensor.from_local(torch.tensor([100], dtype=torch.int8), the_mesh(), [Partial()])
    assert whole(evox_ops.switch(place(torch.tensor([0]), Replicate()), [terms, 0.5])) == -56


def check_stacked_operands():
    keys, label = Maker()(3, 5, 4), torch.arange(4) % 3
    for placement in (Shard(0), Shard(1), Shard(2)):
        placed = place(keys, placement)
        assert_matches(whole(evox_ops.lexsort(placed)), keys[-1].argsort(stable=True))
        picked = evox_ops.switch(place(label, Replicate()), placed)
        assert_matches(whole(picked), keys.gather(0, label.expand(1, 5, 4))[0])
    table, label = Maker()(9, 4), torch.arange(20).view(5, 4) % 9
    with collectives(0):
        picked = evox_ops.switch(place(label, Shard(0)), place(table, Replicate()))
    assert_matches(whole(picked), table.gather(0, label))


def check_layouts():
    for layout in LAYOUTS:
        x = layout(Maker()(5, 3, 4))
        local = layout(place(x, Shard(0)).to_local())
        placed = DTensor.from_local(local, the_mesh(), [Shard(0)], shape=x.shape, stride=x.stride())
        expected = placed.full_tensor().clamp(0, 1).flatten(1)
        assert_matches(whole(evox_ops.clip(placed).view(5, 12)), expected)


def check_strided_shards():
    x, y = Maker()(2, 8, 3)
    strided = distribute_tensor(x, the_mesh(), [_StridedShard(0, split_factor=2)])
    assert_matches(whole(evox_ops.maximum(strided, place(y, Shard(0)))), x.maximum(y))
    assert_matches(whole(evox_ops.reduce(strided, "max", 1)), x.amax(1))


def check_plain_tensors_need_implicit_replication():
    x, bound = Maker()(2, 5, 4)
    with refuses("maximum", TypeError, "plain tensor"):
        evox_ops.maximum(place(x, Shard(0)), bound)
    with implicit_replication():
        assert_matches(whole(evox_ops.maximum(place(x, Shard(0)), bound)), x.maximum(bound))


def check_bad_arguments():
    """Every rank refuses, even one whose own shards would fit together."""
    three, four = by_rows([torch.ones(3, 2), torch.ones(4, 2)])
    for name, error, argument, args in [
        ("maximum", ValueError, "b", (three, four)),
        ("lexsort", ValueError, "keys", ([three, four],)),
        ("lexsort", IndexError, "dim", ([three], 2)),
        ("reduce", IndexError, "dim", (three, "sum", -3)),
        ("reduce", ValueError, "function", (three, "mode", 1)),
        ("crowding_distance", ValueError, "mask", (three, four > 0)),
        ("randint", ValueError, "high", (0, three.long(), (4, 2))),
        ("tournament", ValueError, "keys", ([three, four], 2)),
        ("polynomial_mutation", ValueError, "ub", (three, 0, four)),
        ("swarm_step", ValueError, "velocity", (three, four, three, three, 1, 1, 1, 0, 1)),
        ("simulated_binary", NotImplementedError, "x", leaves_of([three])),
        ("reduce_window", ValueError, "init_value", (three, three, "add", (1, 1))),
    ]:
        with refuses(name, error, argument):
            getattr(evox_ops, name)(*args)
    for windows in ([1], [1, 1, 1]):
        with refuses("reduce_window", ValueError, "window_dimensions"):
            torch.ops.evox_ops.reduce_window(three, 0, "add", windows)
    alone = DTensor.from_local(torch.ones(3, 2), DeviceMesh("cpu", [0]), [Replicate()])
    with refuses("maximum", ValueError, "like the first"):
        evox_ops.maximum(three, alone)
    with refuses("clip", ValueError, "this rank") if dist.get_rank() else contextlib.nullcontext():
        evox_ops.clip(alone)


# reduce_window with a callable


def check_callable():
    make, rng = Maker(torch.float64), random.Random(0)
    for shape, *geometry in [*SMALL_GEOMETRIES[:5], *SMALL_GEOMETRIES[6:], ([3, 4], [1, 2])]:

        def fold(x, init, geometry=geometry):
            return evox_ops.reduce_window(x, init, smooth, *geometry)

        inputs = make(*shape), make()
        placed = place_at_random(inputs, rng)
        assert_matches(whole(fold(*placed)), fold(*inputs), Match.UP_TO_ROUNDING)
        if fold(*inputs).numel() > 0 and inputs[0].numel() > 0:
            assert compare_gradients(fold, inputs, fold, placed, rng)


def check_associative_callable():
    def fold(x):
        return evox_ops.reduce_window(x, 1, torch.hypot, (1, 5), padding="SAME", associative=True)

    x = Maker(torch.float64)(5, 6)
    placed = by_rows([x])
    with collectives(0):
        result = fold(*placed)
    assert_matches(whole(result), fold(x), Match.UP_TO_ROUNDING)


def check_callable_on_rows():
    """The callable folds a tree, and uses a DTensor of its own."""

    def fold(x, counts, weight):
        def step(accumulators, elements):
            return accumulators[0] * weight + elements[0], 3 * accumulators[1] + elements[1]

        return evox_ops.reduce_window((x, counts), (0.5, 7), step, (1, 3), padding="SAME")

    make = Maker(torch.float64)
    for rows in (5, 1):
        x, counts, weight = make(rows, 6), make(rows, 6, dtype=torch.int64), make()
        inputs, placed = leaves_of([x, weight]), leaves_of(by_rows([x, weight]))
        with collectives(0):
            result = fold(placed[0], by_rows(counts), placed[1])
            actual = gradients(result[0], placed, torch.ones_like(result[0]))
        horner = reference.reduce_window(counts, 7, lambda a, b: 3 * a + b, (1, 3), None, "SAME")
        assert_matches(whole(result[1]), horner)
        expected = gradients(fold(inputs[0], counts, inputs[1])[0].sum(), inputs, None)
        assert_matches(whole(actual), expected, Match.UP_TO_ROUNDING)


# randint


def assert_drawn_once(draws, placements):
    """From a range so wide that only a repeated stream gives a value twice."""
    assert draws.placements == placements
    gathered = whole(draws)
    assert gathered.unique().numel() == gathered.numel()
    assert torch.equal(draws.to_local(), place(gathered, *placements).to_local())


def check_draws():
    options = [Replicate(), Shard(0), Shard(1)]
    for placements in itertools.product(options, repeat=the_mesh().ndim):
        low = place(torch.zeros(5, 6, dtype=torch.int64), *placements)
        shifted = tuple(Shard(p.dim + 1) if p.is_shard() else p for p in placements)
        for seed in (0, dist.get_rank()):
            torch.manual_seed(seed)
            draws = evox_ops.randint(low, 2**60, (3, 5, 6))
            assert draws.shape == (3, 5, 6)
            assert_drawn_once(draws, shifted)
            assert not torch.equal(whole(evox_ops.randint(low, 2**60, (3, 5, 6))), whole(draws))
            generator = torch.Generator().manual_seed(seed)
            again = evox_ops.randint(low, 2**60, (3, 5, 6), generator=generator)
            assert_matches(whole(again), whole(draws))


# Variation

# Of [sets, rows, columns], how many first dims stay sharded. A tournament's rows are its last dim.
FREE_DIMS = {
    "tournament": 2,
    "simulated_binary": 1,
    "polynomial_mutation": 2,
    "differential_trial": 1,
    "swarm_step": 3,
}


def place_like_first(sample, *placements):
    """The tensors with three dims are cut alike, and the others are replicated."""
    return tree_map_only(
        torch.Tensor, lambda x: place(x, *placements if x.ndim == 3 else [Replicate()]), sample
    )


def check_variation_keeps_free_dims_sharded():
    make = Maker()
    # Even shards, uneven ones, and an empty one.
    for (name, free_dims), dim, size in itertools.product(FREE_DIMS.items(), range(3), (4, 5, 1)):
        shape, op = [size if i == dim else 3 for i in range(3)], BY_NAME[name]
        if name == "tournament":
            sample = [make(*shape)], 2, 150
        else:
            sample = variation.sample_of(name, make, shape, [None, shape])
        placed = place_like_first(sample, Shard(dim))
        with CommDebugMode() as mode:
            result = op.function(*placed)
        op.check(whole(result), sample)
        is_free = dim < free_dims
        expected = (Shard(dim) if is_free else Replicate(),)
        assert {x.placements for x in tensors_in(result)} == {expected}, (name, dim)
        # The ranks agree on a seed, and nothing else moves.
        assert (mode.get_total_counts() == 1) == is_free, (name, dim, mode.get_comm_counts())


def check_variation_draws():
    """All sets and rows are alike, so only a repeated stream gives a row twice."""
    x, donors = torch.zeros(4, 4, 200, dtype=torch.float64), torch.tensor([[1], [0], [3], [2]])
    x[:, 1::2] = 1
    samples = {
        "tournament": ([x], 200),
        "simulated_binary": (x[:, [0, 2, 1, 3]],),
        "polynomial_mutation": (x, -1, 2, 100),
        "differential_trial": (x, donors, 1, 0.5, 0, 1),
        "swarm_step": (x, x, x + 1, x, 0, 1, 1, -9, 9),
    }
    options = [Replicate(), Shard(0), Shard(1), Shard(2)]
    for name, sample in samples.items():
        for placements in itertools.product(options, repeat=the_mesh().ndim):
            draw = functools.partial(BY_NAME[name].function, *place_like_first(sample, *placements))
            for seed in (0, dist.get_rank()):
                torch.manual_seed(seed)
                result = tensors_in(draw())[0]
                gathered = whole(result)
                half_rows = gathered.view(-1, 100)
                assert len(half_rows.unique(dim=0)) == len(half_rows), (name, placements)
                replica = place(gathered, *result.placements).to_local()
                assert torch.equal(result.to_local(), replica), (name, placements)
                assert not torch.equal(whole(tensors_in(draw())[0]), gathered)
                again = draw(generator=torch.Generator().manual_seed(seed))
                assert torch.equal(whole(tensors_in(again)[0]), gathered)


def check_private_selections():
    make, rng, ops = Maker(), random.Random(0), torch.ops.evox_ops
    x, y, rows = make(5, 3), make(2, 3), torch.tensor([6, 0, -2])
    for _ in range(4):
        placed_x, placed_y, placed_rows = place_at_random([x, y, rows], rng)
        taken = ops._take_rows([placed_x, placed_y], placed_rows)
        assert_matches(whole(taken), torch.cat([x, y])[rows])
        assert_matches(whole(ops._fair_tournament([placed_x], 1, 90)), x.argmin(1, keepdim=True))
        contest = x, make(5), make(5, 3), make(5)
        kept = ops._keep_better(*place_at_random(contest, rng))
        assert_matches([*map(whole, kept)], ops._keep_better(*contest))
        chosen = ops._crowded_selection([placed_x], placed_x, 3)
        assert_matches([*map(whole, chosen)], ops._crowded_selection([x], x, 3))
        assert_matches(whole(ops._first_front(placed_x)), ops._first_front(x))


# torch.compile


def check_compiled(backend):
    def generation(x, lb, low):
        x = evox_ops.clamp(x, lb, 2.5)
        rolled = evox_ops.reduce_window(x, -torch.inf, "max", (1, 3), padding="SAME")
        folded = evox_ops.reduce_window(rolled, 0.0, smooth, (1, 2))
        best = evox_ops.nanmin(evox_ops.reduce(folded, "l2", 1), 0).values
        # The gradient of a sum is replicated, unlike what a compiler would guess.
        best = best + evox_ops.reduce_window(x, 0.0, smooth, (1, 2)).sum()
        return best, evox_ops.lexsort([x]), evox_ops.randint(low, 2**60, low.shape)

    make = Maker(torch.float64)
    inputs, low = leaves_of([make(5, 6), make(6)]), torch.zeros(5, 6, dtype=torch.int64)
    placed = leaves_of(by_rows(inputs))
    torch.manual_seed(0)
    compiled = torch.compile(generation, backend=backend, fullgraph=True)
    *actual, draws = compiled(*placed, by_rows(low))
    *expected, _ = generation(*inputs, low)
    actual.append(gradients(actual[0], placed, None))
    expected.append(gradients(expected[0], inputs, None))
    assert_matches(whole(actual), expected, Match.UP_TO_ROUNDING)
    assert_drawn_once(draws, (Shard(0),))
    mutate = torch.compile(evox_ops.polynomial_mutation, backend=backend, fullgraph=True)
    assert_drawn_once(mutate(by_rows(low.double()), -1, 1, 6), (Shard(0),))
