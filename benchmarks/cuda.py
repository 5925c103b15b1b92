"""The rows for a GPU. Those that memory limits have 256 MB or more, which no cache holds."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch

from .families import elementwise, pareto, reduce, search, sort, window
from .rows import Call, Inputs, Peer, Row
from .samples import Sampler
from .workloads import Workload

_ELEMENTS = 2**26
_SQUARE = (2**13, 2**13)


def _copy_of_equal_traffic(workload: Workload) -> Peer:
    """A copy that moves the bytes of the inputs and the outputs, so its ratio is of bandwidths."""

    def bind(inputs: Inputs) -> Call:
        result = workload.ours(*inputs)
        outputs = result if isinstance(result, tuple) else (result,)
        traffic = sum(tensor.nbytes for tensor in (*inputs, *outputs))
        source = inputs[0].new_zeros(traffic // 2, dtype=torch.uint8)
        return partial(torch.empty_like(source).copy_, source)

    return Peer("copy", bind, target=0.8, same_result=False)


def _bandwidth_row(workload: Workload, shape: tuple[int, ...]) -> Row:
    sampler = Sampler(shape)
    peers = [_copy_of_equal_traffic(workload), workload.torch_peer(1)]
    return workload.row(f"{workload.name} {sampler.shape_name}", sampler, peers)


def _rows() -> Iterator[Row]:
    for workload in elementwise.workloads():
        yield _bandwidth_row(workload, _SQUARE)
    for dim in (0, 1):
        for function in reduce.FUNCTIONS:
            yield _bandwidth_row(reduce.reduce_workload(function, dim), _SQUARE)
        for shape in (_SQUARE, (_ELEMENTS // 4, 4), (4, _ELEMENTS // 4)):
            yield _bandwidth_row(reduce.nanmin_workload(dim), shape)
    yield _bandwidth_row(reduce.reduce_workload("sum", 0), (_ELEMENTS,))
    lexsort, pool = sort.LEXSORT, window.MAX_POOL
    yield lexsort.row("lexsort 2 keys", Sampler((_ELEMENTS,)), [lexsort.torch_peer(2)])
    yield window.rolling_max_row(_ELEMENTS, width=250, target=10, jax_target=3)
    yield pool.row(pool.name, Sampler((96, 64, 112, 112)), [pool.torch_peer(1)])
    peers = [pareto.evox_peer("non_dominate_rank", 20), pareto.RANK.torch_peer(1)]
    yield pareto.RANK.row("non_dominate_rank 20000x3", Sampler((20_000, 3)), peers)
    yield search.nearest_row((100_000, 10_000, 3), [search.cdist_peer(5)])


def cuda_rows() -> Iterator[Row]:
    return (replace(row, device="cuda") for row in _rows())
