"""Two threads against one, where memory is not the limit."""

from collections.abc import Iterator
from dataclasses import replace

from ..families import elementwise, pareto, random, reduce, search, sort, window
from ..rows import Peer, Row, calling
from ..samples import Sampler

_SPEED_UP = 1.6
_NO_SLOWER = 0.9  # A small input should start no threads, and so pay nothing for them.


def rows() -> Iterator[Row]:
    for workload, shape, target in (
        (sort.LEXSORT, (10**6,), _SPEED_UP),
        (sort.LEXSORT, (5000, 200), _SPEED_UP),
        (random.RANDINT, random.RANDINT.shape, _SPEED_UP),
        (reduce.reduce_workload("log_sum_exp", 0), (2048, 2048), _SPEED_UP),
        (reduce.reduce_workload("log_sum_exp", 1), (2048, 2048), _SPEED_UP),
        (window.rolling_max(250), (1, 2**22), _SPEED_UP),
        (window.MAX_POOL, (16, 64, 56, 56), _SPEED_UP),
        (pareto.RANK, (100_000, 10), _SPEED_UP),
        (pareto.RANK, (100, 1000, 3), _SPEED_UP),
        (search.NEAREST, (50_000, 5), _SPEED_UP),
        (search.DOMINANCE, (20_000, 5), _SPEED_UP),
        (elementwise.CLAMP, (100, 10), _NO_SLOWER),
        (reduce.nanmin_workload(1), (100, 10), _NO_SLOWER),
        (sort.LEXSORT, (100,), _NO_SLOWER),
    ):
        sampler = Sampler(shape)
        peer = Peer("one thread", calling(workload.ours), target, workload.same_result, threads=1)
        row = workload.row(f"threads {workload.name} {sampler.shape_name}", sampler, [peer])
        yield replace(row, exact=True, threads=2)
