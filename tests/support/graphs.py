"""Checks that work is done by a CUDA graph. `test_graph_checks.py` tries them without a GPU."""

from unittest import mock

import torch

from tests.support.checks import operators_called, tensors_in
from tests.support.tensors import Maker


def check_capture_and_replay(op, capture, device):
    """`capture(work)` returns what `work()` does, and a function that replays it."""

    def samples(seed):
        make = Maker(op.default_dtype, device, seed=seed)
        return [*op.samples.small(make), *op.samples.large(make)]

    captured, fresh = samples(0), samples(1)
    for sample in captured:
        op.function(*sample)
    results, replay = capture(lambda: [op.function(*sample) for sample in captured])
    # What ran at once, outside the graph, must leave nothing behind.
    for result in tensors_in(results):
        result.untyped_storage().fill_(0x7B)
    for old, new in zip(tensors_in(captured), tensors_in(fresh), strict=True):
        old.copy_(new)
    replay()
    for result, sample in zip(results, fresh, strict=True):
        op.check(result, sample)


def by_replay_alone(work):
    """Returns `work()`. Inductor may silently run all or part of it outside a graph."""
    graph, results = torch.cuda.CUDAGraph, []
    with mock.patch.object(graph, "replay", autospec=True, side_effect=graph.replay) as replay:
        called = operators_called(lambda: results.append(work()))
    assert replay.called, "no graph was replayed"
    assert not [name for name in called if "evox_ops::" in name], "it ran outside the graph"
    return results[0]
