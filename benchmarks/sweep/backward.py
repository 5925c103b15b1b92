"""A backward pass costs at most 4 times its forward pass or torch's own, whichever is more."""

from collections.abc import Iterator
from functools import partial

from ..families import elementwise, reduce, search, window
from ..rows import Peer, Row, calling
from ..samples import Sampler
from ..training import backward_of

_ALLOWED_FORWARD_PASSES = 4


def rows() -> Iterator[Row]:
    for workload in (
        elementwise.CLAMP,
        elementwise.MAXIMUM,
        elementwise.SWITCH,
        reduce.nanmin_workload(0),
        reduce.nanmin_workload(1),
        reduce.reduce_workload("max", 0),
        reduce.reduce_workload("max", 1),
        window.rolling_max(250),
        window.rolling_sum(25),
        window.MAX_POOL,
        window.SUM_POOL,
        search.NEAREST,
    ):
        forward = calling(workload.ours)
        torch_backward = backward_of(workload.torch_way)
        yield Row(
            f"backward {workload.name}",
            partial(workload.draw, Sampler(workload.shape)),
            backward_of(workload.ours),
            [
                Peer("our forward", forward, 1 / _ALLOWED_FORWARD_PASSES, same_result=False),
                # Torch splits the gradient at a tie, and a million random floats hold a few.
                Peer(f"{workload.torch_name} backward", torch_backward, 1, same_result=False),
            ],
            any_target_suffices=True,
        )
