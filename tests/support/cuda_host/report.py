"""`make cuda-report`: what each case would cost on a GPU, in counts. docs/cuda.md has the method.

Arguments: the folder of nvcc's objects, and that of cuobjdump and nvdisasm. Exits with 1 if a count
misses its budget.
"""

import dataclasses
import functools
import math
import re
import sys
from collections.abc import Callable

import torch

import evox_ops
from tests.support.cuda_host import model, sass

# 256 MB of float32. No kernel runs, so the memory is never touched.
SIDE = 8192
N = SIDE**2


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    function: Callable
    # The shapes of its inputs. The first counts the elements.
    shapes: list
    launches: float = math.inf
    scratch: float = math.inf
    instructions: float = math.inf
    dtype: torch.dtype = torch.float32
    # The least bytes for the first kernel's widest load.
    load: int = 0
    # The least threads for the launch that compares a search's pairs in slices.
    threads: int = 0
    # On a GPU torch draws the seed in a launch, which a run on the host cannot see.
    draws_seed: bool = False


def reduce(function, dim, **budgets):
    name = f"`reduce` {function}, " + ("all dims" if dim is None else f"dim {dim}")
    return Case(name, lambda x: evox_ops.reduce(x, function, dim), [(SIDE, SIDE)], 2, **budgets)


def narrow(name, function, shapes, dtype, instructions):
    name += ", " + str(dtype).removeprefix("torch.")
    return Case(name, function, shapes, 1, 0, instructions, dtype, load=16)


def along_rows(function):
    return lambda x: evox_ops.reduce(x, function, 1)


def switch(label, *values):
    return evox_ops.switch(label, values)


def clamp_and_backward(*inputs):
    result = evox_ops.clamp(*(x.requires_grad_() for x in inputs))
    torch.autograd.grad(result, inputs, result.detach())


def randint(x):
    return evox_ops.randint(0, 10, x.shape)


def max_window(window, strides=None):
    return lambda x: evox_ops.reduce_window(x, -math.inf, "max", window, strides)


def rolling(function):
    return lambda x: evox_ops.rolling(x, function, 250, 0)


def rolling_pair(window, *budgets):
    corr = functools.partial(evox_ops.rolling_pair, function="corr", window=window)
    return Case(f"`rolling_pair` corr, window {window}", corr, [(N,)] * 2, *budgets)


def ewm(function, dim, instructions, shape=(SIDE, SIDE), launches=3, dtype=torch.float32):
    name = f"`ewm` {function}, " + ("one line" if len(shape) == 1 else f"dim {dim}")
    name += "" if dtype == torch.float32 else ", " + str(dtype).removeprefix("torch.")
    call = functools.partial(evox_ops.ewm, function=function, alpha=0.1, dim=dim)
    return Case(name, call, [shape], launches, N // 2, instructions, dtype)


def lexsort(*keys):
    return evox_ops.lexsort(keys, -1)


def product_gradient(x):
    torch.ops.evox_ops._window_product_gradient(x, x[:, :, :1], [x.numel(), 1, 0, 0, 1, 1])


def variation(name, function, shapes):
    return Case(name, function, shapes, 2, 0, draws_seed=True)


def tournament(*keys):
    return evox_ops.tournament(keys, N)


def differential_trial(x, lb, ub):
    donors = torch.empty(SIDE, 3, dtype=torch.int64)
    return evox_ops.differential_trial(x, donors, 0.5, 0.9, lb, ub)


def swarm_step(x, velocity, personal_best, global_best, lb, ub):
    return evox_ops.swarm_step(x, velocity, personal_best, global_best, 0.6, 2.5, 0.8, lb, ub)


GENES, ROW = (SIDE, SIDE), (SIDE,)
ONE_QUERY = [(1, 3), (10**6, 3)]
rank = evox_ops.non_dominate_rank
CASES = [
    Case("`clamp`, dense", evox_ops.clamp, [(N,)] * 3, 2, instructions=20),
    Case("`clamp`, numbers", lambda x: evox_ops.clamp(x, 0, 1), [(N,)], 1, instructions=20),
    Case("`maximum`, dense", evox_ops.maximum, [(N,)] * 2, 2, instructions=20),
    Case("`switch`, 3 dense values", switch, [(N,)] * 4, 2, 0, 20),
    Case("`clamp` [n, 3], bounds [3]", evox_ops.clamp, [(N // 3, 3), (3,), (3,)], 1, 0, 25),
    Case("`clamp` and its backward", clamp_and_backward, [(N,)] * 3, 2, 0, 55),
    narrow("`clamp`", evox_ops.clamp, [(N,)] * 3, torch.float16, 28),
    narrow("`clamp`", evox_ops.clamp, [(N,)] * 3, torch.int8, 20),
    narrow("`switch`", switch, [(N,)] * 4, torch.float16, 36),
    narrow("`switch`", switch, [(N,)] * 4, torch.int8, 26),
    Case("`randint` with ints", randint, [(N,)], 2, 0, draws_seed=True),
    Case("`nanmin`, dim 1", lambda x: evox_ops.nanmin(x, 1), [(SIDE, SIDE)], 2, instructions=20),
    Case("`nanmin`, dim 0", lambda x: evox_ops.nanmin(x, 0), [(SIDE, SIDE)], 2, instructions=20),
    *(reduce("sum", dim, instructions=20) for dim in (None, 0, 1)),
    *(reduce(function, 1, instructions=20) for function in ("max", "argmax", "average", "l2")),
    reduce("count", 1, instructions=20),
    reduce("log_sum_exp", 1),
    *(reduce(function, 1, instructions=35) for function in ("var", "std")),
    narrow("`reduce` sum", along_rows("sum"), [GENES], torch.float16, 20),
    narrow("`reduce` max", along_rows("max"), [GENES], torch.uint8, 20),
    narrow("`nanmin`", lambda x: evox_ops.nanmin(x, 1), [GENES], torch.float16, 20),
    Case("`max` window 250", max_window([250]), [(N,)], 1, 0, 80),
    Case("`max` window 250, down columns", max_window([250, 1]), [(SIDE, SIDE)], 1, 0, 80),
    Case("`max` window 100,000", max_window([100_000]), [(N,)]),
    Case("`rolling` max, window 250", rolling("max"), [(N,)], 1, 0),
    *(
        Case(f"`rolling` {name}, window 250", rolling(name), [(N,)], 1, 0, 160)
        for name in ("mean", "std")
    ),
    Case("`rolling` std, window 250, down columns", rolling("std"), [(SIDE, SIDE)], 1, 0, 200),
    rolling_pair(20, 1, 0, 1300),
    rolling_pair(250, 5, 8 * N, 12_000),
    ewm("mean", 1, 240),
    ewm("std", 0, 600),
    ewm("mean", 0, 240, (N,), 7),
    ewm("mean", 1, math.inf, dtype=torch.float64),
    *(
        Case(f"`rolling` {name}, window 250", rolling(name), [(N,)], 1, 0)
        for name in ("median", "rank", "last")
    ),
    Case("3x3 stride-2 pooling", max_window([1, 3, 3], [1, 2, 2]), [(4096, 128, 128)], 1, 0),
    Case("`lexsort`, 2 keys, rows of 2048", lexsort, [(N // 2048, 2048)] * 2, 1, 0),
    Case("`lexsort`, 2 keys, one row", lexsort, [(N,)] * 2),
    Case("`rank`, rows of 2048", evox_ops.rank, [(N // 2048, 2048)], 2, 8 * N),
    Case("`reduce` median, rows of 2048", along_rows("median"), [(N // 2048, 2048)], 2, 8 * N),
    Case("`reduce` median, rows of 8192", along_rows("median"), [GENES], 57, 12 * N),
    Case("`reduce` median, one row", along_rows("median"), [(1, N)], 19, 2**17),
    Case("`non_dominate_rank` 1024x3", rank, [(1024, 3)], 1),
    Case("`non_dominate_rank` 20,000x3", rank, [(20_000, 3)], 100),
    Case("`non_dominate_rank` 100,000x3", rank, [(100_000, 3)], 300),
    Case("`nearest` 100,000 in 10,000x3", evox_ops.nearest, [(100_000, 3), (10_000, 3)], 3),
    Case("`dominance_sum`, the same", evox_ops.dominance_sum, [(100_000, 3), (10_000, 3)], 3),
    Case("`nearest` 1 in 10^6x3", evox_ops.nearest, ONE_QUERY, 4, threads=10**5),
    Case("`dominance_sum`, the same", evox_ops.dominance_sum, ONE_QUERY, 4, threads=10**5),
    Case("gradient of a product of 10^6", product_gradient, [(1, 1, 10**6, 1)], 4),
    variation("`tournament`, 2 keys", tournament, [(N,)] * 2),
    variation("`simulated_binary`", evox_ops.simulated_binary, [GENES]),
    variation("`polynomial_mutation`", evox_ops.polynomial_mutation, [GENES, ROW, ROW]),
    variation("`differential_trial`, 3 donors", differential_trial, [GENES, ROW, ROW]),
    variation("`swarm_step`", swarm_step, [GENES] * 3 + [ROW] * 3),
]

# Torch's operators that start no kernel.
VIEWS_AND_ALLOCATIONS = {
    *("alias", "as_strided", "contiguous", "detach", "empty", "empty_like", "empty_strided"),
    *("expand", "permute", "reshape", "select", "slice", "squeeze", "to", "unsqueeze", "view"),
}


def launches_by_torch(function):
    """Its outermost operators that are no view, and have more than 0-d CPU tensors to work on."""

    def count(event):
        is_torchs = event.name.startswith("aten::")
        if is_torchs and event.name.removeprefix("aten::") not in VIEWS_AND_ALLOCATIONS:
            return any(event.input_shapes)
        return sum(map(count, event.cpu_children))

    with torch.profiler.profile(record_shapes=True) as run:
        model.trace(function)
    return sum(count(event) for event in run.events() if event.cpu_parent is None)


def launches_by_cub(bits):
    """A histogram, its scan and a pass for each byte, with a memset before each."""
    return 2 * (2 + math.ceil(bits / 8))


@dataclasses.dataclass(frozen=True)
class Cell:
    count: int | None
    budget: float = math.inf
    unit: str = ""
    is_floor: bool = False

    def holds(self):
        if self.is_floor:
            return self.count >= self.budget
        return self.budget == math.inf or (self.count is not None and self.count <= self.budget)

    def __str__(self):
        text = "-" if self.count is None else f"{self.count:,}{self.unit}"
        if self.budget == math.inf:
            return text
        return f"{text} ({self.budget:,})" if self.holds() else f"**{text}** (not {self.budget:,})"


def measure(case, find_kernel):
    """The cells of a case's row."""
    inputs = [torch.empty(shape, dtype=case.dtype) for shape in case.shapes]
    call = functools.partial(case.function, *inputs)
    trace = model.trace(call)
    kernels = [find_kernel(launch.kernel) for launch in trace.launches]
    paths = [longest_path(launch.kernel, launch.rounds, find_kernel) for launch in trace.launches]
    instructions = None
    if None not in paths and not trace.radix_sorts:
        total = sum(each.threads * path for each, path in zip(trace.launches, paths, strict=True))
        instructions = math.ceil(total / inputs[0].numel())
    launches = len(kernels) + sum(map(launches_by_cub, trace.radix_sorts)) + launches_by_torch(call)
    floors = []
    if case.load:
        widest = sass.widest_load(sass.parse(kernels[0].listing))
        floors.append(Cell(widest, case.load, "-byte loads", is_floor=True))
    if case.threads:
        floors.append(Cell(trace.threads_in("FoldSlices"), case.threads, " threads", is_floor=True))
    return [
        Cell(launches + case.draws_seed, case.launches),
        Cell(trace.peak_scratch, case.scratch),
        Cell(max(kernel.registers for kernel in kernels)),
        Cell(max(kernel.shared_bytes for kernel in kernels)),
        Cell(instructions, case.instructions),
        *floors,
    ]


@functools.cache
def longest_path(functor, rounds, find_kernel):
    """Without redo_in_float64, which only data near the ends of float32's range reach."""
    listing = re.sub(r"CALL.*redo_in_float64.*;", "NOP;", find_kernel(functor).listing)
    return sass.longest_path(sass.parse(listing), rounds)


def main(objects, tools):
    find_kernel = functools.cache(sass.Kernels(objects, tools).__getitem__)
    print("Counts for sm_90, with their budgets in brackets. They are not timings.\n")
    columns = "launches | scratch bytes | registers | shared bytes | instructions an element"
    print(f"| case | {columns} | at least |\n|---|--:|--:|--:|--:|--:|---|")
    all_hold = True
    for case in CASES:
        cells = measure(case, find_kernel)
        print("|", " | ".join([case.name, *map(str, cells)]), "|", flush=True)
        all_hold &= all(cell.holds() for cell in cells)
    return 0 if all_hold else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
