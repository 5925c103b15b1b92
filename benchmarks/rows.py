"""What a benchmark row is: its inputs, our call, and the peers that it is compared with."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor

Inputs = Sequence[Tensor]
Function = Callable[..., Any]
Call = Callable[[], Any]
# Does the untimed set-up (conversions, compilation, a forward pass) and returns the call to time.
Binder = Callable[[Inputs], Call]
# Is entered around a run of calls, and not timed.
Setting = Callable[[], AbstractContextManager[object]]


def calling(function: Function) -> Binder:
    """The binder of a function that takes the row's tensors as they are."""
    return lambda inputs: partial(function, *inputs)


@dataclass(frozen=True)
class Peer:
    name: str
    bind: Binder
    target: float | None = None  # The least ratio of its time to ours; None only informs.
    same_result: bool = True
    requires: tuple[str, ...] = ()  # Optional packages.
    threads: int | None = None  # Overrides --threads.
    is_yardstick: bool = False  # It shows a limit, and is no way for a user to do the job.


@dataclass(frozen=True)
class Row:
    name: str
    make_inputs: Callable[[], Inputs]  # Lazy, so that only the running row holds memory.
    bind: Binder
    peers: Sequence[Peer]
    exact: bool = True  # False where results agree only to rounding.
    any_target_suffices: bool = False
    threads: int | None = None  # Overrides --threads.
    device: str = "cpu"
    setting: Setting = nullcontext  # For our side only.
