"""Under torch.compile, a kernel call keeps up with eager, and a fused one with torch's formula."""

from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor

from ..families import elementwise, random, reduce, sort, window
from ..rows import Function, Peer, Row, calling
from ..samples import Sampler
from ..training import compiling

_TARGET = 1 / 1.15
# Large enough to hide the call of a compiled function, which takes 0.1 to 0.2 ms from a cold cache.
_MATRIX = (8192, 4096)


def _between_elementwise(function: Function) -> Function:
    def formula(*operands: Tensor) -> Tensor:
        scaled = [x * 2 if x.is_floating_point() else x for x in operands]
        result: Tensor = function(*scaled)
        return result + 1

    return formula


def _kernel_rows() -> Iterator[Row]:
    for workload, shape in (
        (reduce.nanmin_workload(0), _MATRIX),
        (reduce.nanmin_workload(1), _MATRIX),
        (reduce.reduce_workload("l1", 0), _MATRIX),
        (reduce.reduce_workload("argmax", 1), _MATRIX),
        (reduce.reduce_workload("log_sum_exp", 1), _MATRIX),
        (sort.LEXSORT, sort.LEXSORT.shape),
        (random.RANDINT, random.RANDINT.shape),
        (window.rolling_max(4000), (1, 2**22)),
    ):
        eager = Peer("ours, eager", calling(workload.ours), _TARGET, workload.same_result)
        row = workload.row(f"compiled kernel {workload.name}", Sampler(shape), [eager])
        yield replace(row, bind=compiling(workload.ours))


def _fused_rows() -> Iterator[Row]:
    for workload in (
        elementwise.CLAMP,
        elementwise.MAXIMUM,
        elementwise.SWITCH,
        window.rolling_sum(2),
    ):
        torch_formula = compiling(_between_elementwise(workload.torch_way))
        peer = Peer(f"{workload.torch_name}, compiled", torch_formula, _TARGET)
        row = workload.row(f"compiled fused {workload.name}", Sampler(workload.shape), [peer])
        yield replace(row, bind=compiling(_between_elementwise(workload.ours)))


def rows() -> Iterator[Row]:
    yield from _kernel_rows()
    yield from _fused_rows()
