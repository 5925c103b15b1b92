"""Ten times the input costs at most 12 times the time, or 15 times for a sort."""

from collections.abc import Iterator

from ..families import elementwise, reduce, sort, window
from ..rows import Binder, Call, Function, Inputs, Peer, Row
from ..samples import Sampler

_FACTOR = 10
# A tenth of this is 40 MB, which is outside most caches and too large for malloc to recycle.
_LARGE = (10_000, 10_000)


def _on_each_tenth(function: Function) -> Binder:
    """Visits ten different slices, so that the smaller input gains nothing from the cache."""

    def bind(inputs: Inputs) -> Call:
        full_shape = inputs[0].shape
        columns = [x.chunk(_FACTOR) if x.shape == full_shape else [x] * _FACTOR for x in inputs]
        tenths = list(zip(*columns, strict=True))

        def call() -> None:
            for tenth in tenths:
                function(*tenth)

        return call

    return bind


def rows() -> Iterator[Row]:
    for workload, shape, allowed_cost in (
        (elementwise.CLAMP, _LARGE, 12),
        (reduce.nanmin_workload(0), _LARGE, 12),
        (reduce.reduce_workload("sum", 0), _LARGE, 12),
        (reduce.reduce_workload("log_sum_exp", 1), _LARGE, 12),
        (window.rolling_max(250), (10, 10**7), 12),
        (sort.LEXSORT, (2 * 10**7,), 15),
    ):
        sampler = Sampler(shape)
        bind = _on_each_tenth(workload.ours)
        peer = Peer("ten calls on a tenth", bind, _FACTOR / allowed_cost, same_result=False)
        yield workload.row(f"growth {workload.name} {sampler.shape_name}", sampler, [peer])
