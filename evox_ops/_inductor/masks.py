"""Has the backward pass make our operators' masks again.

Left alone, the partitioner saves them, since they are smaller than the operands. But Inductor's CPU
code stores a bool at many times the cost of a float.
"""

import torch
from torch.fx import Node
from torch.utils.checkpoint import CheckpointPolicy

from .nodes import is_ours, is_pointwise, is_tensor, is_view, value_of


def _is_our_mask(node: Node) -> bool:
    is_mask = is_tensor(node) and value_of(node).dtype == torch.bool and value_of(node).is_cpu
    return is_mask and (is_pointwise(node) or is_view(node)) and is_ours(node)


def remake_in_backward(mask: Node) -> None:
    # A user's checkpoint has the last word.
    if _is_our_mask(mask) and "recompute" not in mask.meta:
        mask.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
        for operand in mask.all_input_nodes:
            remake_in_backward(operand)
