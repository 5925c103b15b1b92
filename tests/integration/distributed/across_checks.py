"""What each rank runs for `test_across.py`. The reference is the same call on one process."""

import dataclasses
import itertools
import math
import random
from unittest import mock

import pytest
import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint

import evox_ops
from evox_ops import dominance_sum, ewm, nanmin, nearest, reduce, reduce_window, rolling
from evox_ops._ops import borders
from examples import sharded_population
from tests.families.window.table import SMALL_GEOMETRIES
from tests.support.checks import Match, as_function_of, assert_matches, tensors_in
from tests.support.table import BY_NAME
from tests.support.tensors import LAYOUTS, VALUES, WIDE_UNSIGNED, Maker, gappy, ordinary

from .placing import (
    compare_gradients,
    first_result,
    gradients,
    is_float,
    leaves_of,
    place,
    the_mesh,
    use_mesh,
    whole,
)

__all__ = ["use_mesh"]

NAN, INF = math.nan, math.inf


def shard_alike(op, sample, rng):
    """Each dim of the mesh cuts the same dim of all operands. A search cuts its candidates."""
    if op.name in ("nearest", "dominance_sum"):
        x, y, *rest = sample
        rest = tree_map_only(
            torch.Tensor, lambda weight: place(weight, Shard(weight.ndim - 1)), rest
        )
        return place(x, Replicate()), y if y is None else place(y, Shard(y.ndim - 2)), *rest
    rank = max(x.ndim for x in tensors_in(sample))
    dims = [-rng.randint(1, max(rank, 1)) for _ in range(the_mesh().ndim)]

    def cut(x):
        return place(x, *(Shard(x.ndim + dim) if x.ndim >= -dim else Replicate() for dim in dims))

    return tree_map_only(torch.Tensor, cut, sample)


def random_samples(op, rng, count, dtypes, values):
    for _ in range(count):
        make = Maker(rng.choice(dtypes), values=values, layout=LAYOUTS, seed=rng.getrandbits(30))
        yield op.samples.random(make, rng)


def is_sendable(tree):
    """Gloo cannot gather every dtype, though the borders and states travel as bytes."""
    return not any(x.dtype in (torch.int16, *WIDE_UNSIGNED) for x in tensors_in(tree))


def check_row(name, count):
    op, rng = BY_NAME[name], random.Random(f"{name}{the_mesh().shape}")
    for sample in random_samples(op, rng, count, op.dtypes, VALUES):
        if is_sendable(sample):
            # So that samples this small also have their edges patched.
            with mock.patch.object(borders, "_MOST_AT_EDGES", rng.choice([0, 2, 2])):
                op.check(whole(op.function(*shard_alike(op, sample, rng))), sample)
    if op.differentiable:
        for sample in random_samples(op, rng, count // 2, [torch.float64], (ordinary, gappy(0.1))):
            function, inputs = as_function_of(first_result(op.function), sample, is_float)
            placed = as_function_of(
                first_result(op.function), shard_alike(op, sample, rng), is_float
            )
            compare_gradients(function, inputs, *placed, rng)


# Each call works along dim 0 of one operand.


def smooth(accumulator, element):
    return accumulator.sin() * element + element.cos()


def along_rows(name):
    """A row of the table, as such a call."""
    op = BY_NAME[name]
    queries = torch.linspace(-1, 1, 12, dtype=torch.float64).view(3, 4)
    options = {"q": 0.3} if op.variant == "quantile" else {}

    replicated = place(queries, Replicate())

    def search(y):
        return (replicated if isinstance(y, DTensor) else queries).to(y.dtype), y

    calls = {
        "reduce": lambda x: reduce(x, op.variant, 0),
        "nanmin": lambda x: op.function(x, 0),
        "nanmax": lambda x: op.function(x, 0),
        "rolling": lambda x: rolling(x, op.variant, 5, 0, min_count=2, **options),
        "rolling_pair": lambda x: op.function(x, x * x, op.variant, 5, 0, min_count=3),
        "reduce_window": lambda x: reduce_window(x, 1, op.variant, (4, 2), (2, 1), "SAME"),
        "ewm": lambda x: ewm(x, op.variant, 0.2, 0),
        "nearest": lambda y: nearest(*search(y), k=2),
        "dominance_sum": lambda y: dominance_sum(*search(y)),
    }
    return calls[op.name]


def rows_for(name, height):
    is_float = BY_NAME[name].default_dtype.is_floating_point
    return Maker(torch.float64 if is_float else torch.int32)(height, 4)


def with_gradient(function, x):
    """The results, and the gradient of a loss of the first, if it has one."""
    x = x.detach().requires_grad_(is_float(x))
    results = tensors_in(function(x))
    if not results[0].requires_grad:
        return results
    return [*results, *gradients(results[0], x, torch.ones_like(results[0]))]


def assert_same(function, x, *placements, placed_function=None, match=Match.UP_TO_ROUNDING):
    placed = place(x, *placements or [Shard(0)])
    actual = whole(with_gradient(placed_function or function, placed))
    assert_matches(actual, with_gradient(function, x), match, (x,))


@dataclasses.dataclass
class Traffic(TorchDispatchMode):
    """The bytes that collectives take from this rank or give it, and the largest tensors made."""

    bytes: int = 0
    most_elements: int = 0
    most_copied: int = 0

    def __post_init__(self):
        super().__init__()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if DTensor in types:
            return NotImplemented
        result = func(*args, **(kwargs or {}))
        made = [x for x in tensors_in(result) if type(x) is torch.Tensor and not x.is_meta]
        if "c10d" in func.namespace and "wait" not in func.name() and "wrap" not in func.name():
            self.bytes += sum(x.nbytes for x in tensors_in(args) + made)
        self.most_elements = max([self.most_elements, *(x.numel() for x in made)])
        if func is torch.ops.aten.cat.default:
            self.most_copied = max(self.most_copied, result.numel())
        return result


def traffic_of(function, x):
    placed = place(x, Shard(0))
    with Traffic() as traffic:
        with_gradient(function, placed)
    return traffic


def check_traffic(name):
    # Heights that every mesh divides evenly, so that the borders are alike.
    short, tall = (rows_for(name, height) for height in (18_000, 180_000))
    moved = [traffic_of(along_rows(name), x) for x in (short, tall)]
    assert 0 < moved[1].bytes <= moved[0].bytes < 0.02 * short.nbytes, moved
    # The derivatives of windows stack a few values for each element.
    alone = Traffic()
    shard = place(tall, Shard(0)).to_local()
    with alone:
        with_gradient(along_rows(name), shard)
    assert moved[1].most_elements <= 1.01 * max(alone.most_elements, shard.numel()), moved


def check_windows_copy_no_shard():
    x = Maker()(4000, 4)
    for function in (
        lambda x: rolling(x, "max", 9, 0, stride=4),
        lambda x: reduce_window(x, 0, "add", (9, 1), (4, 1), "SAME"),
    ):
        placed = place(x, Shard(0))
        with Traffic() as traffic:
            result = function(placed)
        assert traffic.most_copied < 0.1 * placed.to_local().numel()
        assert_matches(whole(result), function(x), Match.UP_TO_ROUNDING, (x,))


def check_traffic_shows_a_gather():
    x = Maker()(1200, 4)
    traffic = traffic_of(lambda x: reduce(x, "median", 0), x)
    assert traffic.bytes > x.nbytes
    assert traffic.most_elements >= x.numel()


def check_compiled(name, backend, heights, dynamic=False):
    torch.compiler.reset()
    function = along_rows(name)
    compiled = torch.compile(function, backend=backend, fullgraph=True, dynamic=dynamic)
    for height in heights:
        assert_same(function, rows_for(name, height), placed_function=compiled)


def check_compiled_collectives_that_need_no_gradient():
    """Inductor makes a constant of `floor`'s gradient, and `ewm` of float64 first finds units."""

    def floored(x):
        return rolling(2 * x, "sum", 5, 0, min_count=1).floor() * x.sin()

    compiled = torch.compile(floored, fullgraph=True)
    assert_same(floored, rows_for("rolling.sum", 14), placed_function=compiled)
    check_compiled("ewm.std", "aot_eager", [3])


def check_compiled_checkpoint():
    """The first rank receives nothing, and so has no reason of its own to fetch again."""
    for window in (along_rows("rolling.sum"), lambda x: reduce_window(x, 0, torch.hypot, (3, 1))):

        def checkpointed(x, window=window):
            return checkpoint(lambda x: window(x.exp()).cos(), x, use_reentrant=False)

        for placed in (checkpointed, torch.compile(checkpointed, fullgraph=True)):
            assert_same(checkpointed, rows_for("rolling.sum", 14), placed_function=placed)


def check_short_and_empty_shards(name):
    """Windows span several ranks, and some ranks hold nothing."""
    for height in (1, 2, 3, 5, 9):
        assert_same(along_rows(name), rows_for(name, height))
    placed = place(rows_for(name, 5), Shard(0))
    with torch.inference_mode():
        along_rows(name)(placed)
    if BY_NAME[name].differentiable:
        for height in (1, 5):
            assert_same(penalty_of(name), rows_for(name, height))


def penalty_of(name):
    """A rank whose second backward pass skipped the window would leave the others waiting."""

    def penalty(x):
        result = tensors_in(
            along_rows(name)(rolling(x, "std", 3, 0, min_count=1, correction=0) + x)
        )
        (gradient,) = gradients(result[0], x, torch.ones_like(result[0]), create_graph=True)
        return gradient * x

    return penalty


# Ties, gaps and the ends of the range

REAL = ["average", "var", "std", "l2", "log_sum", "log_sum_exp"]


def check_ties_and_gaps():
    make = Maker(torch.float64, values=gappy(0.5))
    tied = make(7, 6, 5).sign()
    tied[:, 0], tied[:4, 1], tied[4:, 1] = NAN, NAN, -INF
    cuts = itertools.product([Shard(0), Shard(2)], repeat=the_mesh().ndim)
    for placements, skip_nan in itertools.product(cuts, (False, True)):
        for function, dims in itertools.product(["max", "min", "argmax", "argmin"], [0, (0, 2)]):
            assert_same(
                lambda x, given=(function, dims, False, 1, skip_nan): reduce(x, *given),
                tied,
                *placements,
                match=Match.UP_TO_ZERO_SIGN,
            )
        for function in (
            lambda x: nanmin(x, 0),
            lambda x: evox_ops.nanmax(x, 0, keepdim=True),
            lambda x: rolling(x, "argmax", (3, 2), (2, 0), min_count=1),
            lambda x: rolling(x, "max", (3, 2), (2, 0), min_count=1),
        ):
            assert_same(function, tied, *placements, match=Match.UP_TO_ZERO_SIGN)
    for function in [*REAL, "sum", "multiply", "count"]:
        assert_same(
            lambda x, f=function: reduce(x, f, 0, skip_nan=True), tied.nan_to_num(NAN, 2, 2) + 2
        )

    queries, points = (
        torch.tensor([[0.0], [NAN], [INF]]),
        torch.tensor([NAN, 1, INF, -1, 1])[:, None],
    )
    found = nearest(place(queries, Replicate()), place(points, Shard(0)), 6)
    assert_matches(whole(found), nearest(queries, points, 6))


def assert_as_accurate(function, x):
    """Relative to the largest result of each kind, where `assert_same` allows an absolute error."""
    pairs = zip(
        whole(with_gradient(function, place(x, Shard(0)))), with_gradient(function, x), strict=True
    )
    for actual, expected in pairs:
        limits = torch.finfo(expected.dtype)
        error = 8 * limits.eps * (expected.nan_to_num(0, 0, 0).abs().max().item() + limits.tiny)
        torch.testing.assert_close(actual, expected, rtol=0, atol=error, equal_nan=True)


def check_accuracy():
    noise = Maker(torch.float64)(50).sin()
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        limits = torch.finfo(dtype)
        for x in (
            1 + noise * 16 * limits.eps,
            noise.abs() * limits.max,
            noise.abs() * limits.tiny * 64,
            torch.full((50,), 0.1),
            torch.full((50,), limits.max, dtype=torch.float64),
            noise.abs() + 0.01 / limits.eps,
        ):
            for function in REAL:
                if reduce(x.to(dtype), function).isfinite():
                    assert_as_accurate(lambda x, f=function: reduce(x, f), x.to(dtype))
                else:
                    assert whole(reduce(place(x.to(dtype), Shard(0)), function)) == INF
        for function in ("var", "std"):
            assert (
                whole(reduce(place(torch.full((50,), 0.1, dtype=dtype), Shard(0)), function)) == 0
            )
    assert_as_accurate(lambda x: reduce(x, "std"), noise * torch.finfo(torch.float64).max)
    assert_as_accurate(lambda x: reduce(x, "log_sum_exp"), torch.tensor([INF, 1, 2, INF, INF]))
    assert_as_accurate(lambda x: reduce(x, "log_sum_exp"), torch.full((5,), -INF))
    for level in (2**62, -(2**62)):
        assert_as_accurate(lambda x: reduce(x, "std"), level + (99 * noise).long())
    halves = torch.tensor([6e4] * 12 + [-6e4] * 12 + [1], dtype=torch.float16)
    assert whole(reduce(place(halves, Shard(0)), "sum")) == 1


def check_unused_results_put_no_nan_in_a_gradient():
    x = Maker(torch.float64)(9, 3).abs()
    x[1, 0], x[7, 1] = NAN, INF
    for function, dtype in itertools.product([*REAL, "multiply"], (torch.float32, torch.float64)):
        assert_same(lambda x, f=function: reduce(x, f, 0)[2], x.to(dtype))


def check_higher_derivatives():
    """Also where a shard is all 0, at which its own norm has no second derivative."""
    names = [f"reduce.{function}" for function in [*REAL, "multiply", "max"]]
    for name, dtype in itertools.product(
        [
            *names,
            "rolling.std",
            "rolling_pair.cov",
            "reduce_window.mul",
            "ewm.mean",
            "ewm.std",
            "nearest",
        ],
        (torch.float32, torch.float64),
    ):
        x, direction = Maker(dtype)(2, 12, 4).sin().abs()
        x[:6] *= not name.startswith("reduce.")

        def derivatives(x, direction, name=name):
            (x,) = leaves_of([x])
            result = tensors_in(along_rows(name)(x))[0]
            orders = [gradients(result, x, result.nan_to_num(0).cos(), create_graph=True)]
            for _ in range(2):
                orders.append(gradients(orders[-1], x, direction, create_graph=True))
            return orders

        actual = whole(derivatives(place(x, Shard(0)), place(direction, Shard(0))))
        tolerance = torch.finfo(dtype).eps * 2000
        torch.testing.assert_close(
            actual,
            derivatives(x, direction),
            rtol=tolerance,
            atol=tolerance,
            msg=lambda text, n=name: f"{n}: {text}",
        )


# Each callable, and whether it is associative.
METHODS = [(smooth, False), (lambda a, b: a + b + a * b / 8, True)]


def check_callables():
    make, rng = Maker(torch.float64), random.Random(0)
    long = [([40, 2], [5, 1], [1, 1], "CAUSAL"), ([50, 3], [3, 2], [3, 1], "SAME", [1, 1], [2, 1])]
    for (shape, *geometry), (step, associative) in itertools.product(
        [*SMALL_GEOMETRIES, *long], METHODS
    ):

        def fold(x, step=step, geometry=geometry, associative=associative):
            return reduce_window(x, 0.5, step, *geometry, associative=associative)

        if shape:
            dims = [rng.randrange(len(shape)) * (shape[0] < 40) for _ in range(the_mesh().ndim)]
            assert_same(fold, make(*shape).sin(), *map(Shard, dims))


def check_callables_on_tall_input(is_compiled):
    for step, associative in METHODS:

        def fold(x, step=step, associative=associative):
            return reduce_window(x, 0.5, step, (3, 1), padding="SAME", associative=associative)

        x = Maker(torch.float64)(12_000, 2).sin()
        assert 0 < traffic_of(fold, x).bytes < 0.02 * x.nbytes
        if is_compiled:
            compiled = torch.compile(fold, backend="aot_eager", fullgraph=True)
            assert_same(fold, x[:30], placed_function=compiled)


def check_other_ways_in():
    """Every one keeps the input sharded."""
    x = Maker()(12_000, 4)
    placed = place(x, Shard(0))

    def scripted(x):
        return rolling(x, "mean", 3, 0), reduce(x, "std", 0, keepdim=True)

    for function in (
        torch.jit.script(scripted),
        torch.export.export(torch.fx.symbolic_trace(scripted), (x,)).run_decompositions().module(),
        torch.vmap(scripted, 1, 1),
        lambda x: evox_ops.compat.ReduceMean(x, 1),
        lambda x: evox_ops.rolling_pair(x, torch.tensor(2.0), "cov", 3, 0),
        lambda x: rolling(x.long(), "sum", 3, 0),
    ):
        with Traffic() as traffic:
            result = function(placed)
        assert 0 < traffic.bytes < 0.02 * x.nbytes
        assert_matches(whole(result), function(x), Match.UP_TO_ROUNDING)


def check_bad_arguments_move_nothing():
    x = torch.ones(5, 4)
    for placement, function in itertools.product(
        [Shard(0), Shard(1), Partial()],
        [
            lambda x: reduce(x, "mode", 0),
            lambda x: reduce(x, "var", 0, correction=INF),
            lambda x: reduce(x, "quantile", 0, q=2),
            lambda x: nanmin(x, 2),
            lambda x: rolling(x, "mean", 3, 0, min_count=4),
            lambda x: rolling(x, "rank", (2, 2), (0, 1)),
            lambda x: evox_ops.rolling_pair(x, x, "cov", 0, 0),
            lambda x: reduce_window(x, 0, "xor", (2, 2)),
            lambda x: torch.ops.evox_ops.reduce_window(x, 0, "add", [1]),
            lambda x: ewm(x, "mean", 0, 0),
            lambda x: nearest(x, x, 0),
            lambda x: dominance_sum(x, x, x),
            lambda x: evox_ops.rank(x, 2),
            lambda x: evox_ops.randint(x, 9, (5, 4)),
            lambda x: evox_ops.polynomial_mutation(x, x.t(), 1),
        ],
    ):
        placed, messages = place(x, placement), []
        for operand in (x, placed):
            with Traffic() as traffic, pytest.raises((ValueError, TypeError, IndexError)) as error:
                function(operand)
            messages.append(str(error.value))
        assert messages[0] == messages[1]
        assert traffic.bytes == 0


def check_shards_that_torch_would_not_cut():
    local = torch.ones(1 if torch.distributed.get_rank() == 0 else 7)
    x = DTensor.from_local(local, the_mesh(), [Shard(0)], shape=torch.Size([8]), stride=(1,))
    for function in (nanmin, lambda x: reduce_window(x, 0, smooth, (2,))):
        with pytest.raises(ValueError, match=r"shard has size [17] in dim 0, expected 4"):
            function(x)


def check_example_never_gathers():
    rows = sharded_population.ROWS_PER_RANK
    with mock.patch.object(sharded_population, "GENERATIONS", 2), Traffic() as traffic:
        sharded_population.optimise(the_mesh())
    assert 0 < traffic.bytes < rows
    assert traffic.most_elements == rows * sharded_population.DIMENSIONS
