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
from .._transforms.symbolic import is_known
from . import choice, masks
from .nodes import is_ours, is_pointwise, is_tensor, namespace_of, value_of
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


def _store_factor_of_slices(match: Match) -> None:
    """A float64 derivative scales each slice. Inlined, its root would be taken for each vector."""
    product = match.output_node()
    factor = product.args[1]
    if not (isinstance(factor, Node) and is_pointwise(factor) and is_tensor(factor)):
        return
    value = value_of(factor)
    is_broadcast = is_known(value.numel() < value_of(product).numel())
    if value.dtype == torch.float64 and value.is_cpu and is_broadcast:

        def times_stored(x: Tensor, y: Tensor) -> Tensor:
            stored: Tensor = torch.ops.prims.inductor_force_stride_order(y, y.stride())
            return x * stored

        match.replace_by_example(times_stored, product.args)


def register(passes: Any) -> None:
    _on_each_call(passes, ops._reduce.default, partial(_fuse, choice.for_reduce))
    _on_each_call(passes, ops._rolling.default, partial(_fuse, choice.for_rolling))
    _on_each_call(passes, torch.ops.aten.gather.default, _drop_unused_index)
    _on_each_call(passes, torch.ops.aten.where.self, _remake_condition)
    _on_each_call(passes, torch.ops.aten.mul.Tensor, _store_factor_of_slices)
