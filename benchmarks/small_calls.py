"""Every operator at an optimiser's sizes, where the way in costs as much as the work.

A call is written once, as source, and made through Python, `torch.ops` and a script.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import NamedTuple

import torch

import evox_ops

from .rows import Binder, Call, Function, Inputs, Peer, Row, calling
from .training import forward_and_backward_of

_PARAMETERS = "x, y, lb, ub, label, key, other_key"
# The executor profiles a script's first runs, and then optimises it.
_WARM_UP_RUNS = 3
_INDIRECT_TARGET = 0.8


class _Case(NamedTuple):
    name: str
    ours: str
    torch_way: str  # Torch's nearest built-in, whose result may differ.
    target: float | None = 1
    trains: bool = True
    is_in_evox: bool = False


def _selections() -> Iterator[_Case]:
    for name, ours, theirs in [
        ("clamp tensors", "clamp(x, lb, ub)", "clamp(x, lb, ub)"),
        ("clamp numbers", "clamp_float(x, 0.25, 0.75)", "clamp(x, 0.25, 0.75)"),
        ("clip", "clip(x)", "clamp(x, 0.0, 1.0)"),
        ("maximum tensors", "maximum(x, y)", "maximum(x, y)"),
        ("maximum number", "maximum_float(x, 0.5)", "clamp_min(x, 0.5)"),
        ("minimum tensors", "minimum(x, y)", "minimum(x, y)"),
        ("minimum number", "minimum_float(x, 0.5)", "clamp_max(x, 0.5)"),
    ]:
        yield _Case(name, ours, f"torch.{theirs}", 1.2, is_in_evox=True)


_CASES = [
    *_selections(),
    _Case("clamp one bound", "clamp(x, None, 0.5)", "torch.clamp(x, None, 0.5)"),
    _Case("switch", "switch(label, [x, y])", "torch.where(label, y, x)", is_in_evox=True),
    _Case("nanmin", "nanmin(x, 0)[0]", "torch.min(x, 0)[0]", is_in_evox=True),
    _Case("nanmax 100", "nanmax(key, 0)[0]", "torch.max(key, 0)[0]", 1, False, True),
    _Case("lexsort", "lexsort([key])", "torch.argsort(key, stable=True)", 1, False, True),
    _Case(
        "lexsort 2 keys",
        "lexsort([key, other_key])",
        "torch.argsort(other_key[torch.argsort(key, stable=True)], stable=True)",
        trains=False,
        is_in_evox=True,
    ),
    _Case("randint 100", "randint(0, 50, [100])", "torch.randint(0, 50, [100])", 1, False, True),
    _Case("randint", "randint(0, 50, [100, 10])", "torch.randint(0, 50, [100, 10])", 1, False),
    *(
        # Torch's nearest built-in only draws a random number for each gene.
        _Case(ours.partition("(")[0], ours, "torch.rand_like(x)", None, False)
        for ours in (
            "tournament([key], 100)",
            "simulated_binary(x)",
            "polynomial_mutation(x, lb, ub)",
            "differential_trial(x, label[:, :3].long(), 0.5, 0.9, lb, ub)",
            "swarm_step(x, y, y, lb, 0.6, 2.5, 0.8, lb, ub)[0]",
        )
    ),
    _Case("reduce sum", "reduce(x, 'sum')", "torch.sum(x)"),
    _Case("reduce sum dim 0", "reduce(x, 'sum', 0)", "torch.sum(x, 0)"),
    _Case("reduce sum dim 1", "reduce(x, 'sum', 1)", "torch.sum(x, 1)"),
    _Case("reduce max dim 1", "reduce(x, 'max', 1)", "torch.amax(x, 1)"),
    _Case("reduce std dim 0", "reduce(x, 'std', 0)", "torch.std(x, 0)"),
    _Case(
        "reduce_window max",
        "reduce_window(x, -math.inf, 'max', [1, 3])",
        "torch.max_pool1d(x, [3], [1])",
    ),
    _Case(
        "reduce_window add",
        "reduce_window(x, 0.0, 'add', [1, 3], None, 'SAME')",
        "torch.avg_pool1d(x, [3], [1], [1])",
    ),
    _Case(
        "reduce_window 100",
        "reduce_window(key, 0.0, 'add', [5])",
        "key.unfold(0, 5, 1).sum(1)",
        trains=False,
    ),
    _Case("rolling", "rolling(x, 'mean', 5, 0)", "x.unfold(0, 5, 1).mean(2)", None),
    _Case("reduce median dim 0", "reduce(x, 'median', 0)", "torch.median(x, 0)[0]"),
    _Case("reduce median dim 1", "reduce(x, 'median', 1)", "torch.median(x, 1)[0]"),
    _Case("reduce count", "reduce(x, 'count', 0)", "(x == x).sum(0)", trains=False),
    _Case("rank", "rank(x, 0)", "torch.argsort(torch.argsort(x, 0), 0)", trains=False),
    _Case("rolling median", "rolling(x, 'median', 5, 0)", "x.unfold(0, 5, 1).median(2)[0]"),
    _Case(
        "rolling rank",
        "rolling(x, 'rank', 5, 0)",
        "(x.unfold(0, 5, 1) <= x[4:, :, None]).sum(2)",
        trains=False,
    ),
    _Case("rolling last", "rolling(x, 'last', 5, 0)", "torch.cummax(x, 0)[0]", None),
    _Case(
        "rolling_pair", "rolling_pair(x, y, 'cov', 5, 0)", "(x * y).unfold(0, 5, 1).mean(2)", None
    ),
    _Case("ewm", "ewm(x, 'mean', 0.1, 0)", "torch.cumsum(x, 0)", None),
    _Case("nearest", "nearest(x, y)[0]", "torch.cdist(x, y).min(1)[0]", None),
    _Case("dominance_sum", "dominance_sum(x, y)", "(y <= x[:, None]).all(2).sum(1)", None, False),
    _Case("non_dominate_rank", "non_dominate_rank(x)", "(x <= x[:, None]).all(2)", None, False),
    _Case("crowding_distance", "crowding_distance(x)", "torch.sort(x, 0)[0]", None, False),
]


def _make_inputs() -> Inputs:
    x, y = torch.rand(100, 10), torch.rand(100, 10)
    return x, y, torch.rand(10) / 2, torch.rand(10) / 2 + 0.5, x < y, *torch.rand(2, 100)


def _function_of(expression: str, **names: object) -> Function:
    function: Function = eval(
        f"lambda {_PARAMETERS}: {expression}",
        {"evox_ops": evox_ops, "math": math, "torch": torch, **names},
    )
    return function


def _script_of(expression: str) -> Function:
    source = f"def run({_PARAMETERS}):\n    return {expression}\n"
    function: Function = torch.jit.CompilationUnit(source, _frames_up=1).run
    return function


def _evox_function_of(expression: str) -> Function:
    return _function_of(f"utils.{expression}", utils=import_module("evox.utils"))


def _binder(make: Callable[[str], Function], expression: str, is_trained: bool) -> Binder:
    def bind(inputs: Inputs) -> Call:
        function = make(expression)
        if is_trained:
            # Only `x` is learned.
            x, *others = inputs
            call = forward_and_backward_of(lambda x: function(x, *others))([x])
        else:
            call = calling(function)(inputs)
        for _ in range(_WARM_UP_RUNS):
            call()
        return call

    return bind


def _rows_of(case: _Case, is_trained: bool) -> Iterator[Row]:
    bind = partial(_binder, is_trained=is_trained)
    interfaces: list[tuple[str, str, Callable[[str], Function]]] = [
        ("Python", "evox_ops", _function_of),
        ("torch.ops", "torch.ops.evox_ops", _function_of),
    ]
    if hasattr(torch.jit, "script"):
        interfaces.append(("script", "evox_ops", _script_of))
    for interface, namespace, make in interfaces:
        is_direct = interface == "Python"
        target = case.target if is_direct or case.target is None else _INDIRECT_TARGET
        peers = [Peer("torch", bind(make, case.torch_way), target, same_result=False)]
        if is_direct and case.is_in_evox:
            evox = bind(_evox_function_of, case.ours)
            peers.append(Peer("EvoX", evox, 1, same_result=False, requires=("evox",)))
        name = f"{'trained' if is_trained else 'forward'} {case.name}, {interface}"
        yield Row(name, _make_inputs, bind(make, f"{namespace}.{case.ours}"), peers)


def small_rows() -> Iterator[Row]:
    for case in _CASES:
        yield from _rows_of(case, is_trained=False)
        if case.trains:
            yield from _rows_of(case, is_trained=True)
