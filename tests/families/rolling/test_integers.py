"""The sum, min and max of integers follow `min_count` as those of floats do."""

from math import nan

import pytest
import torch

from evox_ops import rolling
from tests.support.checks import assert_matches
from tests.support.exporting import needs_torchscript
from tests.support.known_answers import floats, integers

X, SUMS = integers([9, 6, 7, 2]), floats([nan, nan, 22, 15], torch.float64)


@pytest.mark.parametrize(
    ("options", "dtype"),
    [
        ({}, torch.float64),
        ({"min_count": 2}, torch.float64),
        ({"padding": "SAME", "stride": 3}, torch.float64),
        ({"padding": [(1, 0)]}, torch.float64),
        ({"padding": [(1, 0)], "min_count": 2}, torch.int64),
        ({"padding": [(-1, 0)]}, torch.int64),
        ({"padding": "VALID"}, torch.int64),
        ({"min_count": 1}, torch.int64),
        ({"min_count": 0}, torch.int64),
    ],
    ids=str,
)
@pytest.mark.parametrize("function", ["sum", "min", "max"])
def test_result_is_float64_only_if_a_window_may_be_short(function, options, dtype, device):
    x = torch.randint(-99, 99, [9], device=device)
    assert_matches(
        rolling(x, function, 3, **options), rolling(x.double(), function, 3, **options).to(dtype)
    )


def test_a_sum_in_float64_does_not_wrap(device):
    assert rolling(integers([2**62] * 4).to(device), "sum", 4)[-1] == 2.0**64


def by_function(x):
    return rolling(x, "sum", 3)


def by_operator(x):
    return torch.ops.evox_ops.rolling(x, "sum", 3)


def exported(function):
    module = type("Module", (torch.nn.Module,), {"forward": lambda _, x: function(x)})()
    return torch.export.export(module, (X,)).run_decompositions().module()


def mapped(function):
    return lambda x: torch.vmap(function)(x[None])[0]


@pytest.mark.parametrize("function", [by_function, by_operator])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda f: f,
        exported,
        mapped,
        pytest.param(getattr(torch.jit, "script", None), marks=needs_torchscript),
    ],
)
def test_every_way_in_gives_nan(function, wrap):
    assert_matches(wrap(function)(X), SUMS)


@pytest.mark.parametrize("function", [by_function, by_operator])
def test_a_compiled_call_gives_nan(function, compiled):
    assert_matches(compiled(function, dynamic=True)(X), SUMS)
