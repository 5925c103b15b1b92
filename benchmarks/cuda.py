"""The rows for a GPU. Those that memory limits have 256 MB or more, which no cache holds.

Where the CPU stands in, the inputs are small, and the times mean nothing.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import product

import torch

import evox_ops
from examples.panel_features import Feature

from .families import (
    elementwise,
    generations,
    pareto,
    random,
    reduce,
    rolling,
    search,
    sort,
    variation,
    window,
)
from .rows import Binder, Call, Function, Inputs, Peer, Row, calling
from .samples import Sampler
from .training import backward_of, compiling
from .workloads import Workload

_STAND_IN_DIVISOR = 64
_ROLLING_WINDOW = 250
_ALGORITHMS = {"PSO", "DE", "NSGA2", "NSGA3", "RVEA", "HypE"}
_CLAMP_TO_NUMBERS = replace(
    elementwise.CLAMP,
    name="clamp to numbers",
    draw=lambda sampler: [sampler.values()],
    ours=lambda x: evox_ops.clamp(x, -1.0, 1.0),
    torch_way=lambda x: torch.clamp(x, -1.0, 1.0),
)
_MAX_DOWN_COLUMNS = replace(
    _CLAMP_TO_NUMBERS,
    name=f"max window {_ROLLING_WINDOW} down columns",
    ours=lambda x: evox_ops.reduce_window(x, -torch.inf, "max", [_ROLLING_WINDOW, 1]),
    torch_name="max_pool1d",
    torch_way=lambda x: torch.max_pool1d(x.T, _ROLLING_WINDOW, 1).T,
)


def _copy_of_equal_traffic(ours: Function, target: float | None) -> Peer:
    """A copy that moves the bytes of the inputs and the outputs, so its ratio is of bandwidths."""

    def bind(inputs: Inputs) -> Call:
        result = ours(*inputs)
        outputs = result if isinstance(result, tuple) else (result,)
        traffic = sum(tensor.nbytes for tensor in (*inputs, *outputs))
        source = inputs[0].new_zeros(traffic // 2, dtype=torch.uint8)
        return partial(torch.empty_like(source).copy_, source)

    return Peer("copy", bind, target, same_result=False, is_yardstick=True)


def _row(
    workload: Workload, shape: tuple[int, ...], *peers: Peer, dtype: torch.dtype = torch.float32
) -> Row:
    sampler = Sampler(shape, dtype)
    kind = "" if dtype == torch.float32 else " " + str(dtype).removeprefix("torch.")
    return workload.row(f"{workload.name} {sampler.shape_name}{kind}", sampler, peers)


def _bandwidth_row(
    workload: Workload, shape: tuple[int, ...], dtype: torch.dtype = torch.float32
) -> Row:
    eager = workload.torch_peer(1)
    # The eager peer checks our result. Inductor's can be wrong, as for the least of uint8 rows.
    fused = Peer(f"compiled {eager.name}", compiling(workload.torch_way), 1, same_result=False)
    copy = _copy_of_equal_traffic(workload.ours, 0.8)
    return _row(workload, shape, copy, eager, fused, dtype=dtype)


def _row_without_target(workload: Workload, shape: tuple[int, ...]) -> Row:
    return _row(workload, shape, workload.torch_peer(None))


def _randint_rows(size: int) -> Iterator[Row]:
    yield _row_without_target(random.tensor_bound((size,)), (size,))
    with_ints = replace(
        _CLAMP_TO_NUMBERS,
        name="randint with ints",
        ours=lambda x: evox_ops.randint(0, 1000, x.shape, device=x.device),
        torch_name="torch.randint",
        torch_way=lambda x: torch.randint(0, 1000, x.shape, device=x.device),
        same_result=False,
    )
    yield _row(with_ints, (size,), with_ints.torch_peer(1))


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
    yield from _randint_rows(elements)


def _narrow_rows(side: int) -> Iterator[Row]:
    reductions = [reduce.reduce_workload(name, dim) for name in ("sum", "max") for dim in (0, 1)]
    for dtype in (torch.bfloat16, torch.uint8):
        for workload in (*elementwise.workloads(), *reductions, reduce.nanmin_workload(1)):
            yield _bandwidth_row(workload, (2 * side, 2 * side), dtype)
    yield _bandwidth_row(reduce.reduce_workload("std", 1), (2 * side, side), torch.float16)


def _sort_and_window_rows(side: int) -> Iterator[Row]:
    elements = side * side
    for shape in ((elements,), (elements // 2048, 2048)):
        yield _row(sort.LEXSORT, shape, sort.LEXSORT.torch_peer(2))
    yield window.rolling_max_row(elements, width=250, target=10, jax_target=3)
    yield _row(_MAX_DOWN_COLUMNS, (4 * side, side // 4), _MAX_DOWN_COLUMNS.torch_peer(10))
    yield _row(window.MAX_POOL, (side // 64, 64, 96, 96), window.MAX_POOL.torch_peer(1))


def _rolling_rows(side: int) -> Iterator[Row]:
    for function, shape in product(("mean", "std"), [(side * side,), (4 * side, side // 4)]):
        ours, sampler = partial(rolling.along_dim_0, function, _ROLLING_WINDOW), Sampler(shape)
        name = f"rolling {function} {sampler.shape_name} window {_ROLLING_WINDOW}"
        draw = partial(rolling.draw_gappy, shape)
        yield Row(name, draw, calling(ours), [_copy_of_equal_traffic(ours, 0.25)])


def _statistics_rows(side: int) -> Iterator[Row]:
    sampler = Sampler((side, side // 4))
    for function in ("median", "rank", "corr", "ewm mean", "rank across"):
        ours = Feature(function, 20)
        name, peers = (
            f"feature {function} {sampler.shape_name}",
            [_copy_of_equal_traffic(ours, None)],
        )
        yield Row(name, lambda: [sampler.values(0.05), sampler.values()], calling(ours), peers)


def _backward_row(workload: Workload, shape: tuple[int, ...], target: float | None) -> Row:
    # Torch splits a gradient at a tie, and puts NaN into it for a window with no number.
    agrees = not workload.name.startswith(("maximum", "reduce max", "rolling"))
    peer = Peer(f"{workload.torch_name} backward", backward_of(workload.torch_way), target, agrees)
    row = _row(workload, shape, peer)
    return replace(row, name=f"backward {row.name}", bind=backward_of(workload.ours), exact=False)


def _backward_rows(side: int) -> Iterator[Row]:
    square = (side, side)
    for workload in (elementwise.CLAMP, _CLAMP_TO_NUMBERS, elementwise.MAXIMUM):
        yield _backward_row(workload, square, 1)
    yield _backward_row(reduce.reduce_workload("multiply", 0), (side * side // 64,), 1)
    reductions = [reduce.reduce_workload(name, 1) for name in ("sum", "std", "max")]
    for workload in (elementwise.SWITCH, *reductions):
        yield _backward_row(workload, square, None)
    yield _backward_row(window.MAX_POOL, (side // 64, 64, 96, 96), None)
    for workload in rolling.workloads():
        yield _backward_row(workload, (side // 8, side), None)


def _search_rows(points: int) -> Iterator[Row]:
    yield search.nearest_row((points, points // 10, 3), [search.cdist_peer(5)])
    yield search.nearest_row((1, 10 * points, 3), [search.cdist_peer(1)])
    yield _row_without_target(search.DOMINANCE, (points // 5, 3))


def _variation_rows(shape: tuple[int, int]) -> Iterator[Row]:
    for workload in variation.workloads():
        # Where EvoX has no such function, its algorithms use torch's way.
        evox = variation.evox_peers(workload, 3)
        peers = [*evox, workload.torch_peer(1 if evox else 3)]
        yield _row(workload, shape[:1] if workload is variation.TOURNAMENT else shape, *peers)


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
    yield from _randint_rows(population)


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
    """In case a run is cut short, the rows with targets come early, and the most compiling last."""
    divisor, populations = (1, (100, 2000)) if device == "cuda" else (_STAND_IN_DIVISOR, (100,))
    side = 2**13 // divisor
    rows = [
        *_sort_and_window_rows(side),
        *_pareto_rows(100_000 // divisor),
        *_search_rows(100_000 // divisor),
        *_rolling_rows(side),
        *_backward_rows(side),
        *_variation_rows((100, 12)),
        *_variation_rows((100_000 // divisor // 2 * 2, 500)),
        *_bandwidth_rows(side),
        *_statistics_rows(side),
    ]
    for population in populations:
        rows += [*_population_rows(population), *_generation_rows(population, device)]
    rows += _narrow_rows(side)
    return (replace(row, device=device) for row in rows)
