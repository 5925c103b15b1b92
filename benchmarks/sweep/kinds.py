"""No size, dtype, layout or order of the data makes an operator slower than torch's own way."""

from collections.abc import Iterator

from ..families import FAMILIES
from ..rows import Row
from ..samples import Sampler
from ..workloads import Workload


def _samplers(workload: Workload) -> Iterator[tuple[str, Sampler]]:
    """Each differs in one way from random, contiguous float32."""
    shape = workload.shape
    yield "odd sizes", Sampler(tuple((size - 2) | 1 for size in shape))
    for dtype in workload.dtypes:
        yield str(dtype).removeprefix("torch."), Sampler(shape, dtype)
    if len(shape) > 1:
        yield "transposed", Sampler(shape, layout="transposed")
    yield "sliced", Sampler(shape, layout="sliced")
    if workload.image_shape:
        yield "channels-last", Sampler(workload.image_shape, layout="channels-last")
    for order in ("sorted", "reversed", "constant"):
        yield order, Sampler(shape, order=order)


def rows() -> Iterator[Row]:
    for family in FAMILIES:
        for workload in family.workloads():
            for kind, sampler in _samplers(workload):
                name = f"kinds {workload.name} {kind}"
                yield workload.row(name, sampler, [workload.torch_peer(1)])
