"""Assertions and probes that several test files share."""

import enum
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

ROOT = Path(__file__).parents[2]

TOLERANCES = {torch.float16: 1e-3, torch.bfloat16: 8e-3, torch.float32: 1e-5, torch.float64: 1e-12}


class Match(enum.Enum):
    """How closely floats must agree. Integers, shapes and dtypes always agree exactly."""

    EXACT = enum.auto()
    UP_TO_ZERO_SIGN = enum.auto()
    UP_TO_ROUNDING = enum.auto()


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def on_cpu(tree):
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, tree)


def describe(sample):
    def summary(x):
        return f"{x.dtype} {list(x.shape)} strides {list(x.stride())}"

    return repr(tree_map_only(torch.Tensor, summary, sample))


def assert_matches(actual, expected, match=Match.EXACT, sample=()):
    """Compares two trees of tensors on any devices. `sample` is shown on failure."""

    def explain(problem):
        return f"{problem}\nsample: {describe(sample)}"

    for got, want in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        got, want = got.detach().cpu(), want.detach().cpu()
        if got.dtype == want.dtype == torch.bool:
            got, want = got.view(torch.uint8), want.to(torch.uint8)  # True must be 1.
        tolerance = TOLERANCES.get(want.dtype, 0) if match is Match.UP_TO_ROUNDING else 0
        torch.testing.assert_close(
            got, want, rtol=tolerance, atol=tolerance, equal_nan=True, msg=explain
        )
        if match is Match.EXACT and want.is_floating_point():
            flipped = (want == 0) & (got.signbit() != want.signbit())
            assert not flipped.any(), explain("a zero has the wrong sign")


def assert_same_bits(actual, expected, sample=()):
    def as_bytes(x):
        return x.clone(memory_format=torch.contiguous_format).view(-1).view(torch.uint8)

    for got, want in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype), describe(sample)
        assert torch.equal(as_bytes(got), as_bytes(want)), describe(sample)


def refuses(name, error, argument):
    """Expects an error that starts with the operator's name and then names the argument."""
    return pytest.raises(error, match=rf"(?s)^evox_ops\.{name}: .*\b(?:{argument})\b")


def accepted_names(call):
    """The names that `call(name)` takes, as its error for an unknown one lists them."""
    with pytest.raises(ValueError, match="expected one of ") as refusal:
        call("?")
    return set(re.search(r"expected one of (.*)", str(refusal.value))[1].split(", "))


def gradient(function, x):
    """The gradient of `function(x).sum()`."""
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x).sum(), x)[0]


def profile(function, **options):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], **options) as run:
        function()
    return run.profiler.kineto_results.events()


def operators_called(function):
    """The name of every dispatcher call that `function` makes, nested ones included."""
    return [event.name() for event in profile(function) if "::" in event.name()]


def import_with(package, module):
    """Skips without `package`. Unlike `importorskip`, it fails if `module` itself is broken."""
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"needs {package}")
    return importlib.import_module(module)


def run_python(*arguments, **environment):
    """Runs a new interpreter in the repository's root, and returns what it prints."""
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def as_function_of(callee, sample, is_input=lambda x: True):
    """Returns `callee` as a function of some of the sample's tensors, and those tensors."""
    leaves, structure = tree_flatten(sample)
    slots = [i for i, leaf in enumerate(leaves) if torch.is_tensor(leaf) and is_input(leaf)]

    def function(*inputs):
        replaced = dict(zip(slots, inputs, strict=True))
        args = tree_unflatten([replaced.get(i, leaf) for i, leaf in enumerate(leaves)], structure)
        return callee(*args)

    return function, tuple(leaves[i] for i in slots)
