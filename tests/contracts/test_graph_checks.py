"""The checks of CUDA graphs fail when nothing is captured. Stand-ins play the graph."""

import pytest
import torch

import evox_ops
from tests.support.checks import tensors_in
from tests.support.graphs import by_replay_alone, check_capture_and_replay
from tests.support.table import BY_NAME


def capture_all_but(escapes):
    """Each call runs at once, and again in a replay unless it `escapes`. The last is -1."""

    def capture(work):
        results = work()

        def replay():
            for position, (old, new) in enumerate(zip(results, tensors_in(work()), strict=True)):
                if not escapes(position - len(results)):
                    old.copy_(new)

        return results, replay

    return capture


def test_call_that_escapes_the_capture_shows():
    op = BY_NAME["randint"]
    check_capture_and_replay(op, capture_all_but(lambda position: False), "cpu")
    # The last sample has no tensor, so its result at capture time is right for the replay too.
    with pytest.raises(AssertionError, match="randint"):
        check_capture_and_replay(op, capture_all_but(lambda position: position == -1), "cpu")


def test_call_outside_a_replay_shows(monkeypatch):
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: "replayed")

    def replay():
        return torch.cuda.CUDAGraph.replay(None)

    assert by_replay_alone(replay) == "replayed"
    with pytest.raises(AssertionError, match="no graph was replayed"):
        by_replay_alone(lambda: torch.ones(2))
    with pytest.raises(AssertionError, match="ran outside the graph"):
        by_replay_alone(lambda: (replay(), evox_ops.clip(torch.ones(2))))
