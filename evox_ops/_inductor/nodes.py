"""Questions about a node of the joint graph."""

import torch
from torch import Tensor
from torch.fx import Node


def value_of(node: Node) -> Tensor:
    value: Tensor = node.meta["val"]
    return value


def is_tensor(node: Node) -> bool:
    return isinstance(node.meta.get("val"), Tensor)


def namespace_of(operator: object) -> str | None:
    return getattr(operator, "namespace", None)


def is_view(node: Node) -> bool:
    return getattr(node.target, "is_view", False)


def is_pointwise(node: Node) -> bool:
    is_cast = node.target is torch.ops.prims.convert_element_type.default
    return is_cast or torch.Tag.pointwise in getattr(node.target, "tags", ())


def behind_views(node: Node) -> Node:
    while is_view(node):
        node = node.all_input_nodes[0]
    return node


def is_ours(node: Node) -> bool:
    """Whether it was traced from one of our operators, or from its derivative."""
    sources = node.meta.get("source_fn_stack") or node.meta.get("fwd_source_fn_stack")
    # An overload and its packet both print as "evox_ops.name".
    return bool(sources and str(sources[-1][1]).startswith("evox_ops."))
