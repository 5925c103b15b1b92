"""Autocast, inference mode and other threads change no result."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils._pytree import tree_map_only

import evox_ops
from tests.support.checks import Match, as_function_of, assert_matches, assert_same_bits, tensors_in
from tests.support.table import for_each_function, for_each_operator
from tests.support.tensors import Maker

THREADS = 4
HALVES = [torch.float16, torch.bfloat16]

for_each_kernel = for_each_operator(lambda op: not op.is_alias)


def result_and_gradients(op, sample):
    """The kernel's results with the composite's, and any gradients."""
    function, inputs = as_function_of(op.function, sample, torch.is_floating_point)
    results, gradients = tensors_in(function(*inputs)), ()
    if op.differentiable and inputs:
        inputs = [x.detach().requires_grad_() for x in inputs]
        output = tensors_in(function(*inputs))[0]
        results.append(output.detach())
        gradients = torch.autograd.grad(output, inputs, torch.ones_like(output))
    return results, gradients


def assert_repeats(actual, expected, sample):
    """Compares pairs of results and gradients. A GPU adds some gradients up with atomics."""
    assert_same_bits(actual[0], expected[0], sample)
    for got, want in zip(actual[1], expected[1], strict=True):
        if got.is_cuda:
            assert_matches(got, want, Match.UP_TO_ROUNDING, sample)
        else:
            assert_same_bits(got, want, sample)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@for_each_kernel
def test_autocast_changes_nothing(op, dtype, device):
    make = Maker(dtype if dtype in op.dtypes else op.default_dtype, device)
    sample = op.samples.typical(make, 5, 19)
    function, inputs = as_function_of(op.function, sample, torch.is_floating_point)

    def run():
        has_tangent = op.differentiable and inputs
        tangents = torch.func.jvp(function, inputs, inputs)[1] if has_tangent else ()
        results, gradients = result_and_gradients(op, sample)
        return results + tensors_in(tangents), gradients

    expected = run()
    for lower in HALVES:
        with torch.autocast(device, lower):
            op.check(op.function(*sample), sample)
            assert_repeats(run(), expected, sample)


@for_each_function()
def test_autocast_changes_nothing_when_compiled(op, compiled, device):
    """Each 16-bit float meets the other's autocast, which some of torch's operators refuse."""
    dtypes = [torch.float32, torch.bfloat16, torch.float16]
    makers = [Maker(dtype if dtype in op.dtypes else op.default_dtype, device) for dtype in dtypes]
    samples = [op.samples.typical(make, 3, 4) for make in makers]

    def call_each():
        results = []
        for sample, lower in zip(samples, [torch.float16, *HALVES], strict=True):
            with torch.autocast(device, lower):
                results.append(op.function(*sample))
        return results

    for result, sample in zip(compiled(call_each)(), samples, strict=True):
        op.check(result, sample)


@pytest.mark.parametrize("lower", HALVES)
@pytest.mark.parametrize("is_compiled", [False, True])
def test_callable_runs_under_autocast_and_its_result_is_cast_back(
    lower, is_compiled, compiled, device
):
    def pool(x):
        return [
            evox_ops.reduce_window(x.to(dtype), 0, step, (2, 1), padding=[(1, 0), (0, 0)])
            for dtype, step in [
                (x.dtype, lambda a, b: b @ identity),
                *((h, torch.sub) for h in HALVES),
            ]
        ]

    x, identity = Maker(device=device)(3, 4), torch.eye(4, device=device)
    expected = [x.to(lower).float(), *pool(x)[1:]]
    with torch.autocast(device, lower):
        assert_matches((compiled(pool) if is_compiled else pool)(x), expected)


@for_each_kernel
def test_inference_mode(op, device):
    for sample in op.samples.small(Maker(op.default_dtype, device)):
        with torch.inference_mode():
            frozen = tree_map_only(torch.Tensor, torch.clone, sample)
            results = [op.function(*sample), op.function(*frozen)]
        results.append(op.function(*frozen))
        assert [tensors_in(result)[0].is_inference() for result in results] == [True, True, False]
        op.check(results[0], sample)
        assert_same_bits(results[1:], [results[0]] * 2, sample)


@for_each_operator(lambda op: op.name in ("clamp", "maximum", "switch"))
def test_inference_tensors_are_not_saved_for_backward(op, device):
    """They have no version counter to show a later change, so torch.clamp refuses them too."""
    sample = op.samples.typical(Maker(device=device), 5, 19)
    function, (*others, last) = as_function_of(op.function, sample)
    with torch.inference_mode():
        frozen = [x.clone() for x in others]
    with pytest.raises(RuntimeError, match="Inference tensors cannot be saved for backward"):
        function(*frozen, last.requires_grad_())


def in_threads(work):
    """The results of `work(thread)` for threads that all start at once."""
    barrier = threading.Barrier(THREADS)

    def start(thread):
        barrier.wait()
        return work(thread)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(start, range(THREADS)))


@for_each_kernel
def test_threads_in_different_modes(op, device):
    # Threads work on different shapes at once, so scratch that they shared would show. The last
    # is large enough for torch's own threads too.
    shapes = [(5, 19), (67, 3), (40, 300), (263, 271)]
    make = Maker(op.default_dtype, device)
    samples = [op.samples.typical(make, *shape) for shape in shapes]
    expected = [result_and_gradients(op, sample) for sample in samples]
    op.check(op.function(*samples[0]), samples[0])

    def work(thread):
        for turn in range(thread, thread + THREADS):
            sample, want = samples[turn % THREADS], expected[turn % THREADS]
            if thread == 0:
                with torch.inference_mode():
                    assert_same_bits(tensors_in(op.function(*sample))[0], want[0][0], sample)
                continue
            with torch.autocast(device) if thread == 1 else contextlib.nullcontext():
                assert_repeats(result_and_gradients(op, sample), want, sample)

    in_threads(work)


def test_threads_draw_from_their_own_generators(device):
    def draws(thread):
        generator = torch.Generator(device).manual_seed(thread)
        return [evox_ops.randint(0, 2**40, [20_000], None, device, generator) for _ in range(10)]

    assert_same_bits(in_threads(draws), [draws(thread) for thread in range(THREADS)])


def test_threads_share_the_default_generator_without_loss_or_repeat(device):
    def draws(count):
        return [evox_ops.randint(0, 2**62, [], device=device).item() for _ in range(count)]

    together = [draw for each in in_threads(lambda _: draws(200)) for draw in each]
    torch.manual_seed(0)
    assert sorted(together) == sorted(draws(200 * THREADS))
