"""Which calls of a kernel are worth replacing with a formula that fuses."""

from collections.abc import Iterator

from torch import Tensor
from torch.fx import Node

from .._runtime.library import ops
from .._transforms.symbolic import is_known
from .nodes import behind_views, is_pointwise, is_tensor, is_view, namespace_of, value_of
from .reductions import Formula, Reduction
from .rolling import Rolling


def _buffers_read(source: Node) -> Iterator[Tensor]:
    seen, pending = set(), [source]
    while pending:
        node = behind_views(pending.pop())
        if node not in seen:
            seen.add(node)
            if is_pointwise(node):
                pending += node.all_input_nodes
            elif is_tensor(node):
                yield value_of(node)


def _outgrows_operands(source: Node) -> bool:
    """Whether it may be twice the size of each, as all pairs of their rows are."""
    size = value_of(source).numel()
    return not any(is_known(2 * buffer.numel() > size) for buffer in _buffers_read(source))


def _repays_a_copy(reduction: Reduction, x: Tensor) -> bool:
    """Whether the CPU's kernel is so much faster than Inductor's loops that a copy costs less."""
    if reduction.function in ("var", "std"):
        # Inductor would walk down each column twice.
        return not any(is_known(x.stride(dim) == 1) for dim in reduction.dims)
    return reduction.gives_index or reduction.function == "log_sum_exp"


def _formula_that_saves_a_copy(call: Node) -> Formula | None:
    source = call.all_input_nodes[0]
    reduction = Reduction(*call.args[1:], **call.kwargs)  # type: ignore[arg-type]
    x = value_of(source)
    if x.is_cpu and _repays_a_copy(reduction, x) and not _outgrows_operands(source):
        return None
    return reduction.formula_for(x)


def _is_stored(node: Node) -> bool:
    """Whether the graph returns it, or passes it to a kernel of ours that stays."""

    def needs_buffer(user: Node) -> bool:
        if user.target is ops._reduce.default:
            return _formula_that_saves_a_copy(user) is None
        if is_view(user):
            return _is_stored(user)
        return user.op == "output" or namespace_of(user.target) == "evox_ops"

    return any(map(needs_buffer, node.users))


def for_reduce(call: Node) -> Formula | None:
    """On the CPU, the kernel is faster than Inductor's loops over a buffer that exists anyway."""
    source = behind_views(call.all_input_nodes[0])
    x = value_of(source)
    if x.is_cuda or (x.is_cpu and is_pointwise(source) and not _is_stored(source)):
        return _formula_that_saves_a_copy(call)
    return None


def for_rolling(call: Node) -> Formula | None:
    x = value_of(call.all_input_nodes[0])
    rolling = Rolling(*call.args[1:], **call.kwargs)  # type: ignore[arg-type]
    return rolling.formula_for(x) if x.is_cpu or x.is_cuda else None
