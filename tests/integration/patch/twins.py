"""Calls a library's own function and its replacement on the same random numbers."""

import operator
from importlib import import_module

import torch

import evox_ops


def find(path):
    """As in `"evox.algorithms:RVEAa._rv_regeneration"`."""
    module, _, name = path.partition(":")
    return operator.attrgetter(name)(import_module(module))


def call_seeded(path, *arguments):
    torch.manual_seed(1)
    return find(path)(*arguments)


def assert_twins_agree(path, *arguments, rtol=0.0):
    """Returns what they give."""
    theirs, expected = find(path).__code__, call_seeded(path, *arguments)
    with evox_ops.patch_evox():
        assert find(path).__code__ is not theirs
        actual = call_seeded(path, *arguments)
    torch.testing.assert_close(actual, expected, rtol=rtol, atol=rtol * 1e-6, equal_nan=True)
    return actual
