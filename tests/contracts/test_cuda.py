"""What only a GPU can show: streams, graphs and devices."""

import contextlib

import pytest
import torch

import evox_ops
from tests.support.checks import as_function_of, run_python, tensors_in
from tests.support.graphs import by_replay_alone, check_capture_and_replay
from tests.support.table import for_each_operator
from tests.support.tensors import Maker

pytestmark = pytest.mark.cuda


def typical(op, seed=0, device="cuda"):
    return op.samples.typical(Maker(op.default_dtype, device, seed=seed), 263, 271)


@for_each_operator()
def test_runs_on_the_current_stream(op):
    function, inputs = as_function_of(op.function, typical(op))
    fresh = typical(op, seed=1)
    function(*inputs)  # Loading a kernel for the first time waits for the whole device.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # A kernel on any other stream would overtake these copies, and read the old values.
        torch.cuda._sleep(50_000_000)
        torch._foreach_copy_(inputs, tensors_in(fresh))
        result = function(*inputs)
    torch.cuda.synchronize()
    op.check(result, fresh)


def capture(work):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = work()
    return results, graph.replay


@for_each_operator()
def test_graph_captures_every_path_and_replays_on_new_values(op):
    check_capture_and_replay(op, capture, "cuda")


@contextlib.contextmanager
def waiting_for_the_device_is_an_error():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@for_each_operator(lambda op: op.differentiable)
def test_neither_pass_waits_for_the_device(op):
    function, inputs = as_function_of(op.function, typical(op), torch.is_floating_point)
    with waiting_for_the_device_is_an_error():
        result = tensors_in(function(*(x.requires_grad_() for x in inputs)))[0]
        gradients = torch.autograd.grad(result, inputs, torch.ones_like(result))
    assert [gradient.shape for gradient in gradients] == [x.shape for x in inputs]


@pytest.mark.inductor
@for_each_operator(lambda op: not op.is_alias)
def test_compiled_into_a_cuda_graph(op):
    torch.compiler.reset()
    function = torch.compile(op.function, mode="reduce-overhead", fullgraph=True)
    for seed in range(2):  # a warm-up and the recording
        sample = typical(op, seed)
        op.check(function(*sample), sample)
    sample = typical(op, seed=2)
    op.check(by_replay_alone(lambda: function(*sample)), sample)


BAD_VARIATION = "evox_ops: a variation operator got a bad value"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("randint(values, 2, [2])", "evox_ops.randint: expected low <= high"),
        ("polynomial_mutation(x, values, 2)", BAD_VARIATION),
        ("differential_trial(x, values[:, None], 1, 1, 0, 1)", BAD_VARIATION),
    ],
)
def test_bad_tensor_values_trip_a_device_assert(call, message):
    script = f"""
import os, torch, evox_ops
os.dup2(1, 2)
x, values = torch.ones(2, 2, device="cuda"), torch.tensor([0, 3], device="cuda")
evox_ops.{call}
try:
    torch.cuda.synchronize()
except RuntimeError as error:
    print(error, flush=True)
os._exit(0)
"""
    printed = run_python("-c", script)
    assert message in printed
    assert "device-side assert" in printed


def test_each_replay_of_a_graph_draws_anew():
    high = torch.tensor(2**40, device="cuda")
    evox_ops.randint(0, high, [100])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        draws = evox_ops.randint(0, high, [100])
    graph.replay()
    first = draws.clone()
    graph.replay()
    assert (draws != first).all()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@for_each_operator()
def test_runs_on_the_inputs_device_and_not_the_current_one(op):
    sample = typical(op, device="cuda:1")
    result = op.function(*sample)
    assert {x.device.index for x in tensors_in(result)} == {1}
    op.check(result, sample)


def test_zero_dim_cpu_tensors_mix_with_cuda_tensors():
    x, one = torch.tensor([0, 3], device="cuda"), torch.tensor(1)
    results = [
        (evox_ops.clamp(x, one, one + 1), [1, 2]),
        (evox_ops.maximum(one, x), [1, 3]),
        (evox_ops.switch(x, [x, one]), [0, 1]),
        (evox_ops.switch(one, [one, x]), [0, 3]),
        (evox_ops.randint(one, x.clamp(1, 2), [2]), [1, 1]),
        (evox_ops.reduce_window(x, one, "add", [2]), [4]),
    ]
    for result, expected in results:
        assert result.is_cuda
        assert result.tolist() == expected
