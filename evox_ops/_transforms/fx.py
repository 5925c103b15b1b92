"""Makes `torch.fx.symbolic_trace` record a call of a public function as one node.

A proxy has no type or rank to choose an overload by, so that waits until the graph runs. Each
function starts with `if has_proxy(...): return record(...)`. A decorator would be slower, and
would make all the functions share one code object, and so one limit on Dynamo's recompilations.
"""

import functools
from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar, cast

import torch
from torch.fx import Graph, GraphModule, Node, Proxy
from torch.fx.node import map_aggregate, map_arg

from .._runtime import private
from .numpy_numbers import from_numpy

_Result = TypeVar("_Result")


def _proxies_in(arguments: Any) -> list[Proxy]:
    leaves: list[Any] = []
    map_aggregate(arguments, leaves.append)
    return [leaf for leaf in leaves if isinstance(leaf, Proxy)]


def has_proxy(*arguments: object) -> bool:
    return private.may_be_fx_tracing() and bool(_proxies_in(arguments))


def tracer_of(*arguments: object) -> Any:
    return _proxies_in(arguments)[0].tracer


def record(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Add a call to the graph, and return the proxy that stands for its result."""
    tracer = tracer_of(*arguments)

    def respell(leaf: Any) -> Any:
        """A graph's code can spell only literals."""
        if isinstance(leaf, Enum):
            return leaf.value
        if isinstance(leaf, torch.Generator) or (callable(leaf) and not isinstance(leaf, Proxy)):
            return _attribute(tracer, leaf)
        return from_numpy(leaf)

    arguments = map_aggregate(arguments, respell)
    return cast(_Result, tracer.create_proxy("call_function", function, arguments, {}))


def _attribute(tracer: Any, value: object) -> Any:
    """Keep `value` on the module, as the tracer does with a constant tensor."""
    name = tracer.get_fresh_qualname("_evox_ops_constant")
    setattr(tracer.root, name, value)
    return tracer.create_proxy("get_attr", name, (), {})


def unpack(proxy: Any, like: Any) -> Any:
    """A tree like `like` of the proxy's items, which code can then iterate over."""
    return private.tree_map_with_path(lambda path, _: private.key_get(proxy, path), like)


def trace_computation(tracer: Any, computation: Callable[[Any, Any], Any], operand: Any) -> Any:
    """A proxy for `computation`, traced into a graph of its own.

    Keeping the callable itself would lose the proxies and parameters that it closes over.
    """
    outer, inner = tracer.graph, Graph()
    pair = [tracer.create_proxy("placeholder", name, (), {}) for name in ("accumulator", "element")]
    result = tracer.create_arg(computation(*(unpack(proxy, operand) for proxy in pair)))
    moved = {proxy.node: inner.placeholder(proxy.node.name) for proxy in pair}
    captured: dict[Node, Node] = {}

    def inside(node: Node) -> Node:
        if node not in moved and node not in captured:
            with inner.inserting_before(moved[pair[0].node]):
                captured[node] = inner.placeholder(f"captured_{len(captured)}")
        return moved[node] if node in moved else captured[node]

    # What does not depend on the pair stays outside, where later code may use it too.
    for node in list(outer.nodes):
        if not any(source in moved for source in node.all_input_nodes):
            continue
        if node.op == "call_module":
            module = inside(tracer.create_node("get_attr", node.target, (), {}))
            args, kwargs = map_arg((node.args, node.kwargs), inside)
            moved[node] = inner.call_method("__call__", (module, *args), kwargs)
        else:
            moved[node] = inner.node_copy(node, inside)
    inner.output(map_arg(result, inside))
    for node in reversed(moved):
        outer.erase_node(node)
    traced = _attribute(tracer, GraphModule({}, inner))
    return record(functools.partial, traced, *map(tracer.proxy, captured))
