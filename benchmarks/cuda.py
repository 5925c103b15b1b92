"""The rows for a GPU. Those that memory limits have 256 MB or more, which no cache holds.

Where the CPU stands in, the inputs are small, and the times mean nothing.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module

import torch

import evox_ops

from .families import elementwise, generations, pareto, random, reduce, search, sort, window
from .rows import Binder, Call, Inputs, Peer, Row
from .samples import Sampler
from .training import backward_of
from .workloads import Workload

_STAND_IN_DIVISOR = 64
_ALGORITHMS = {"PSO", "DE", "NSGA2", "NSGA3", "RVEA", "HypE"}
_CLAMP_TO_NUMBERS = replace(
    elementwise.CLAMP,
    name="clamp to numbers",
    draw=lambda sampler: [sampler.values()],
    ours=lambda x: evox_ops.clamp(x, -1.0, 1.0),
    torch_way=lambda x: torch.clamp(x, -1.0, 1.0),
)


def _copy_of_equal_traffic(workload: Workload) -> Peer:
    """A copy that moves the bytes of the inputs and the outputs, so its ratio is of bandwidths."""

    def bind(inputs: Inputs) -> Call:
        result = workload.ours(*inputs)
        outputs = result if isinstance(result, tuple) else (result,)
        traffic = sum(tensor.nbytes for tensor in (*inputs, *outputs))
        source = inputs[0].new_zeros(traffic // 2, dtype=torch.uint8)
        return partial(torch.empty_like(source).copy_, source)

    return Peer("copy", bind, target=0.8, same_result=False, is_yardstick=True)


def _row(workload: Workload, shape: tuple[int, ...], *peers: Peer) -> Row:
    sampler = Sampler(shape)
    return workload.row(f"{workload.name} {sampler.shape_name}", sampler, peers)


def _bandwidth_row(workload: Workload, shape: tuple[int, ...]) -> Row:
    return _row(workload, shape, _copy_of_equal_traffic(workload), workload.torch_peer(1))


def _row_without_target(workload: Workload, shape: tuple[int, ...]) -> Row:
    return _row(workload, shape, workload.torch_peer(None))


def _randint_row(size: int) -> Row:
    return _row_without_target(random.tensor_bound((size,)), (size,))


def _bandwidth_rows(side: int) -> Iterator[Row]:
    square, elements = (side, side), side * side
    for workload in (*elementwise.workloads(), _CLAMP_TO_NUMBERS):
        yield _bandwidth_row(workload, square)
    yield _bandwidth_row(elementwise.CLAMP, (elements // 2, 3))
    for dim in (0, 1):
        for function in reduce.FUNCTIONS:
            yield _bandwidth_row(reduce.reduce_workload(function, dim), square)
        for shape in (square, (elements // 4, 4), (4, elements // 4)):
            yield _bandwidth_row(reduce.nanmin_workload(dim), shape)
    yield _bandwidth_row(reduce.reduce_workload("sum", 0), (elements,))
    yield _randint_row(elements)


def _sort_and_window_rows(side: int) -> Iterator[Row]:
    elements = side * side
    for shape in ((elements,), (elements // 2048, 2048)):
        yield _row(sort.LEXSORT, shape, sort.LEXSORT.torch_peer(2))
    yield window.rolling_max_row(elements, width=250, target=10, jax_target=3)
    yield _row(window.MAX_POOL, (side // 64, 64, 96, 96), window.MAX_POOL.torch_peer(1))


def _product_gradient_row(size: int) -> Row:
    product = reduce.reduce_workload("multiply", 0)
    return Row(
        f"backward {product.name} {size}",
        partial(product.draw, Sampler((size,))),
        backward_of(product.ours),
        [Peer("torch.prod backward", backward_of(product.torch_way), target=1)],
        exact=False,
    )


def _bind_evomos_ranking(inputs: Inputs) -> Call:
    get_backend = import_module("evomo.operators.selection").get_non_dominate_backend
    return partial(
        get_backend("triton" if inputs[0].is_cuda else "torch").non_dominate_rank, *inputs
    )


def _pareto_rows(points: int) -> Iterator[Row]:
    evomo = Peer("EvoMO", _bind_evomos_ranking, target=2, requires=("evomo",))
    evox = pareto.evox_peer("non_dominate_rank", 20)
    yield _row(pareto.RANK, (points // 5, 3), evox, evomo, pareto.RANK.torch_peer(1))
    # EvoX's comparisons of all pairs would take tens of GB. The sort needs no optional package.
    by_objective = Peer(
        "sort by each objective", lambda x: partial(x[0].sort, 0), same_result=False
    )
    yield _row(pareto.RANK, (points, 3), evomo, by_objective)
    yield _row_without_target(pareto.CROWDING, (points, 3))


def _population_rows(population: int) -> Iterator[Row]:
    """The sizes of EvoX's own calls, where launches cost more than the work."""
    for workload in elementwise.workloads():
        yield _row_without_target(workload, (population, 12))
    # A selection sees the parents and their offspring.
    for workload in (reduce.nanmin_workload(0), pareto.RANK, pareto.CROWDING):
        yield _row_without_target(workload, (2 * population, 3))
    yield _row_without_target(sort.LEXSORT, (2 * population,))
    yield _randint_row(population)


def _with_default_device(device: str, bind: Binder) -> Binder:
    """EvoX makes its tensors on the default device."""
    on_device = torch.device(device)

    def bind_there(inputs: Inputs) -> Call:
        with on_device:
            call = bind(inputs)

        def call_there() -> object:
            with on_device:
                return call()

        return call_there

    return bind_there


def _generation_rows(population: int, device: str) -> Iterator[Row]:
    names = {f"generation {algorithm} population {population}" for algorithm in _ALGORITHMS}
    for row in generations.headline_rows():
        if row.name in names:
            peers = [
                replace(peer, bind=_with_default_device(device, peer.bind), target=None)
                for peer in row.peers
                if peer.name.endswith("unpatched")
            ]
            yield replace(row, bind=_with_default_device(device, row.bind), peers=peers)


def cuda_rows(device: str) -> Iterator[Row]:
    """The rows with targets come early, in case a run is cut short."""
    divisor, populations = (1, (100, 2000)) if device == "cuda" else (_STAND_IN_DIVISOR, (100,))
    rows = [
        *_sort_and_window_rows(2**13 // divisor),
        *_pareto_rows(100_000 // divisor),
        search.nearest_row((100_000 // divisor, 10_000 // divisor, 3), [search.cdist_peer(5)]),
        _product_gradient_row(10**6 // divisor),
        *_bandwidth_rows(2**13 // divisor),
    ]
    for population in populations:
        rows += [*_population_rows(population), *_generation_rows(population, device)]
    return (replace(row, device=device) for row in rows)
