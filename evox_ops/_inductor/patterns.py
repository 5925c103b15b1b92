"""The rewrites, as Inductor's pattern matcher takes them. They touch only what we traced."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._inductor.pattern_matcher import CallFunctionVarArgs, Match, register_graph_pattern
from torch.fx import Node

from .._runtime.library import ops
from . import choice, masks
from .nodes import is_ours, namespace_of, value_of
from .reductions import Formula


def _on_each_call(passes: Any, operator: Any, rewrite: Callable[[Match], None]) -> None:
    def guarded(match: Match, *_arguments: object, **_options: object) -> None:
        try:
            rewrite(match)
        except Exception:  # A replacement is traced before the graph changes, so the call stays.
            logging.getLogger(__name__).warning(
                "evox_ops left %s as it was, which may be slower", operator, exc_info=True
            )

    def is_our_call(match: Match) -> bool:
        return namespace_of(operator) == "evox_ops" or is_ours(match.output_node())

    register_graph_pattern(CallFunctionVarArgs(operator), is_our_call, pass_dict=passes)(guarded)


def _fuse(choose: Callable[[Node], Formula | None], match: Match) -> None:
    call = match.output_node()
    formula = choose(call)
    if formula is not None:

        def laid_out_as_kernel(x: Tensor) -> Tensor:
            return formula(x).to(value_of(call).dtype).contiguous()

        match.replace_by_example(laid_out_as_kernel, call.args[:1])


def _drop_unused_index(match: Match) -> None:
    """`nanmin` and `nanmax` gather their values, which cost less to find without the indices."""
    gather = match.output_node()
    call = gather.all_input_nodes[-1]
    if call.target is not ops._reduce.default or len(call.users) > 1:
        return
    source, function, dims = call.args[:3]
    if function in ("nanargmin", "nanargmax") and source is gather.args[0]:
        # The matcher goes backwards, so it has yet to visit the call.
        call.args, call.kwargs = (source, str(function)[-3:], dims, 1.0, True), {}
        call.meta = gather.meta
        gather.replace_all_uses_with(call)
        match.graph.erase_node(gather)


def _remake_condition(match: Match) -> None:
    masks.remake_in_backward(match.output_node().all_input_nodes[0])


def register(passes: Any) -> None:
    _on_each_call(passes, ops._reduce.default, partial(_fuse, choice.for_reduce))
    _on_each_call(passes, ops._rolling.default, partial(_fuse, choice.for_rolling))
    _on_each_call(passes, torch.ops.aten.gather.default, _drop_unused_index)
    _on_each_call(passes, torch.ops.aten.where.self, _remake_condition)
