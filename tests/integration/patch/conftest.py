import pytest
import torch

import evox_ops


@pytest.fixture
def patched():
    pytest.importorskip("evox")
    with evox_ops.patch_evox():
        yield


@pytest.fixture(params=["evox", "evomo"])
def library(request):
    pytest.importorskip(request.param)
    return request.param


@pytest.fixture
def eager_control_flow(monkeypatch):
    """Torch's own would compile EvoX's NSGA-III and RVEA anew in every generation."""

    def while_loop(condition, body, state):
        while condition(*state):
            state = body(*state)
        return state

    monkeypatch.setattr(torch, "while_loop", while_loop)
    monkeypatch.setattr(torch, "cond", lambda holds, yes, no, args: (yes if holds else no)(*args))
