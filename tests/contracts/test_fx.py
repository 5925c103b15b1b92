"""`torch.fx.symbolic_trace` records each call as one node."""

import functools
import pickle
from math import inf

import numpy as np
import pytest
import torch
from torch.fx import symbolic_trace
from torch.utils._pytree import tree_flatten, tree_structure, tree_unflatten

import evox_ops
from evox_ops import ReduceFunction, compat, padtype_to_pads, reduce_window
from tests.support.checks import assert_matches, gradient, refuses
from tests.support.exporting import needs_torchscript
from tests.support.table import for_each_operator
from tests.support.tensors import Maker, special


def trace_with_inputs(function, sample, slots):
    """Traces a call in which these leaves of the sample are proxies, and runs the graph."""
    leaves, structure = tree_flatten(sample)

    def call(inputs):
        mixed = [inputs[i] if i in slots else leaf for i, leaf in enumerate(leaves)]
        return function(*tree_unflatten(mixed, structure))

    traced = symbolic_trace(call)
    assert [node.target for node in traced.graph.nodes].count(function) == 1
    return traced(leaves)


@for_each_operator()
def test_every_small_sample_traces(op, device):
    for sample in op.samples.small(Maker(op.default_dtype, device, special)):
        leaves = tree_flatten(sample)[0]
        tensors = [i for i, leaf in enumerate(leaves) if torch.is_tensor(leaf)]
        op.check(trace_with_inputs(op.function, sample, tensors or [0]), sample)


@for_each_operator()
def test_any_one_argument_may_be_the_proxy(op):
    sample = max(op.samples.small(Maker(op.default_dtype)), key=len)
    for slot in range(len(tree_flatten(sample)[0])):
        op.check(trace_with_inputs(op.function, sample, [slot]), sample)


@pytest.mark.parametrize("name", compat.__all__)
@pytest.mark.parametrize("slot", [0, 1])
def test_compat(name, slot):
    function, sample = getattr(compat, name), (Maker()(3, 4), 1)
    assert_matches(trace_with_inputs(function, sample, [slot]), function(*sample))


def larger(best, candidate):
    wins = candidate[0] > best[0]
    return tuple(torch.where(wins, new, old) for new, old in zip(candidate, best, strict=True))


def shape_as_geometry(x):
    pads = padtype_to_pads(x.shape, (2, 2), (1, 1), "SAME")
    return reduce_window(x, 0, "add", (1, x.shape[1]), padding=pads)


def closures_in_a_loop(x):
    results = []
    for scale in (2, x.mean()):
        results.append(reduce_window(x, 0, lambda a, b: a * scale + b, (1, 2)))  # noqa: B023
    return results


def unpacked_results(x):
    values, indices = evox_ops.nanmax(x, dim=x.dim() - 1)
    return values, indices, evox_ops.nanmin(x).indices


SPELLINGS = {
    "stacked": lambda x: (evox_ops.lexsort(x), evox_ops.switch(x[0], x)),
    "shape": lambda x: evox_ops.randint(3, 4, x.shape, device=x.device),
    "generator": lambda x: evox_ops.randint(3, 4, x.shape, generator=torch.Generator()),
    "enum": lambda x: evox_ops.reduce(x, ReduceFunction.L2, range(2)),
    "numpy": lambda x: evox_ops.reduce(
        evox_ops.clamp(x, np.float32(0), np.float64(1)), "max", np.array([1]), np.True_
    ),
    "geometry": shape_as_geometry,
    "results": unpacked_results,
    "named callable": lambda x: reduce_window(x, -inf, evox_ops.maximum, (2, 2)),
    "tuple": lambda x: list(reduce_window((x, x.long()), (-inf, 0), larger, (1, 2))),
    "dict": lambda x: reduce_window({1: x, "b": [-x]}, {"b": [1], 1: 0}, torch.add, (2, 1)),
    "closures": closures_in_a_loop,
    "partial": lambda x: reduce_window(x, 0, functools.partial(torch.lerp, weight=x[0, 0]), (1, 2)),
    "nested": lambda x: reduce_window(
        x, 0, lambda a, b: reduce_window(a, 0, lambda c, d: c + d * b, (1, 1)) + b, (2, 1)
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling_traces_and_serves_any_shape(name):
    traced = symbolic_trace(SPELLINGS[name])
    traced.graph.lint()
    for x in (Maker()(3, 4), Maker()(2, 7)):
        actual, expected = traced(x), SPELLINGS[name](x)
        assert_matches(actual, expected)
        assert tree_structure(actual).num_leaves == tree_structure(expected).num_leaves


class Recurrence(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.decay = torch.nn.Parameter(torch.tensor(0.5))
        self.activation = torch.nn.PReLU()

    def step(self, state, element):
        return self.activation(state * self.decay - element)

    def forward(self, x):
        return reduce_window(x, 0, self.step, (3,)) + self.decay


def test_parameters_that_a_callable_uses_belong_to_the_traced_module():
    module, x = Recurrence(), Maker()(7)
    copy = pickle.loads(pickle.dumps(symbolic_trace(module)))
    assert set(copy.state_dict()) == set(module.state_dict()) == {"decay", "activation.weight"}
    for each in (module, copy):
        each(x).sum().backward()
    assert_matches(copy.decay.grad, module.decay.grad)
    assert_matches(gradient(copy, x), gradient(module, x))


@needs_torchscript
def test_traced_module_can_be_scripted():
    def least(x):
        return evox_ops.nanmin(evox_ops.clamp(x, 0.0, 5.0)).values

    assert torch.jit.script(symbolic_trace(least))(torch.tensor([9.0, -1])) == 0


def test_bad_argument_is_refused_when_the_graph_runs():
    traced = symbolic_trace(lambda x: evox_ops.lexsort([x], dim=3))
    with refuses("lexsort", IndexError, "dim"):
        traced(torch.ones(2))
