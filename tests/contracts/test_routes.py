"""The tables reach every route of the CPU's kernels, and each vendor's branches are right."""

import math
import re

import pytest
import torch

import evox_ops
from tests.support.checks import ROOT, as_function_of
from tests.support.table import OPERATORS, for_each_operator
from tests.support.tensors import Maker

pytestmark = [pytest.mark.kernels, pytest.mark.cpu_kernels]


def members_of(enum):
    headers = "".join(path.read_text() for path in (ROOT / "csrc/cpu").rglob("*.h"))
    (body,) = re.findall(rf"enum class {enum} : uint8_t {{(.*?)}};", headers, re.DOTALL)
    return re.findall(r"k(\w+)", re.sub("//.*", "", body))


ROUTES = {family: members_of(f"{family}Route") for family in members_of("Family")}


def routes_of(family, call):
    torch.ops.evox_ops._take_routes()
    call()
    bits = dict(zip(ROUTES, torch.ops.evox_ops._take_routes(), strict=True))[family]
    return {route for bit, route in enumerate(ROUTES[family]) if bits >> bit & 1}


def run_large_samples(family):
    """Their values are held to the references in test_values.py."""
    for op in OPERATORS:
        for sample in op.samples.large(Maker(op.default_dtype)) if op.family == family else ():
            op.function(*sample)
            if op.differentiable:
                call, inputs = as_function_of(op.function, sample, torch.is_floating_point)
                call(*(x.detach().requires_grad_() for x in inputs))


@pytest.mark.parametrize(
    ("table", "family", "unused"),
    [
        ("elementwise", "Elementwise", set()),
        ("reduce", "Reduce", set()),
        ("window", "Window", {"Series", "Direct", "Lanes", "Strips", "Tallies", "Lasts"}),
        ("rolling", "Window", {"Pooling", "Morphology", "Tallies"}),
    ],
)
def test_table_reaches_every_route(table, family, unused):
    assert routes_of(family, lambda: run_large_samples(table)) == set(ROUTES[family]) - unused


def pool(x, window, strides=None):
    return evox_ops.reduce_window(x, -math.inf, "max", window, strides)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("family", "route", "shape", "call"),
    [
        ("Elementwise", "Pieces", (100, 10), lambda x: evox_ops.clamp(x, x[0], 1.0)),
        ("Elementwise", "Rows", (100, 100), lambda x: evox_ops.maximum(x, x[:, :1])),
        ("Elementwise", "Tiles", (100, 3), lambda x: evox_ops.maximum(x, x[:, :1])),
        ("Elementwise", "Blend", (2, 100), lambda x: evox_ops.switch(x[0], list(x))),
        ("Elementwise", "Fetch", (9, 100), lambda x: evox_ops.switch(x[0], list(x))),
        ("Reduce", "AlongRows", (100, 100), lambda x: evox_ops.reduce(x, "sum", 1)),
        ("Reduce", "DownColumns", (100, 200), lambda x: evox_ops.reduce(x, "sum", 0)),
        ("Reduce", "DownGroups", (1000, 3), lambda x: evox_ops.reduce(x, "sum", 0)),
        ("Window", "Passes", (30, 30), lambda x: pool(x, (3, 3), (2, 2))),
        ("Window", "Slices", (4, 1000), lambda x: pool(x, (1, 100), (1, 100))),
        ("Window", "Pooling", (9, 9, 64), lambda x: pool(x.requires_grad_(), (3, 3, 1))),
        ("Window", "Morphology", (30, 1000), lambda x: pool(x, (5, 5))),
        ("Window", "Slices", (600,), lambda x: evox_ops.rolling(x, "std", 60, 0, 60, "VALID")),
        ("Window", "Series", (600,), lambda x: evox_ops.rolling(x, "mean", 20)),
        ("Window", "Direct", (30, 800), lambda x: evox_ops.rolling(x, "mean", 3, 0)),
        ("Window", "Passes", (30, 30), lambda x: evox_ops.rolling(x, "mean", (3, 3), (0, 1))),
        ("Window", "Lanes", (30, 30), lambda x: evox_ops.rolling(x, "median", (5, 5), (0, 1))),
        ("Window", "Strips", (3000,), lambda x: evox_ops.rolling(x, "median", 1000)),
        ("Window", "Slices", (600,), lambda x: evox_ops.rolling(x, "median", 99, 0, 99, "VALID")),
        ("Window", "Lasts", (600,), lambda x: evox_ops.rolling(x, "last", 20)),
        ("Window", "Lanes", (600, 3), lambda x: evox_ops.rolling(x, "last", 20, 0)),
        (
            "Window",
            "Tallies",
            (130_000,),
            lambda x: evox_ops.rolling(x.char(), "rank", 10**5, 0, 29_000),
        ),
    ],
)
def test_usual_call_takes_the_route_made_for_it(family, route, shape, call):
    assert routes_of(family, lambda: call(torch.randn(shape))) == {route}


@pytest.fixture(params=[True, False], ids=["intel", "other"])
def vendor(request):
    torch.ops.evox_ops._pretend_intel(request.param)
    yield
    torch.ops.evox_ops._pretend_intel(None)


@for_each_operator(lambda op: op.name in ("clamp", "switch", "reduce", "dominance_sum"))
def test_values_on_each_vendors_branches(op, vendor):
    for sample in op.samples.large(Maker()):
        op.check(op.function(*sample), sample)
