"""What a row of the table holds. A sample is a tuple of positional arguments."""

import dataclasses
from collections.abc import Callable

import torch

import evox_ops
from tests.support.checks import Match, assert_matches, on_cpu
from tests.support.tensors import DTYPES


@dataclasses.dataclass(frozen=True)
class Samples:
    """Sources of samples. Each takes a `Maker`, which decides dtype, values, layout and device."""

    # (make) -> small samples that cover every overload, option and degenerate shape.
    small: Callable
    # (make) -> samples that reach every path of the kernels, threaded ones included.
    large: Callable
    # (make, rows, columns) -> the commonest call, at any size.
    typical: Callable
    # (make, rng) -> a sample whose shapes and options come from a `random.Random`.
    random: Callable

    def given(self, **options):
        """The same sources, each called with these keywords too."""

        def bind(source):
            return lambda *args: source(*args, **options)

        return Samples(*map(bind, dataclasses.astuple(self)))


@dataclasses.dataclass(frozen=True)
class Operator:
    name: str
    family: str
    reference: Callable
    samples: Samples
    # Tells apart the rows of one function, such as the twelve of `reduce`.
    variant: str = ""
    dtypes: tuple = DTYPES
    match: Match = Match.EXACT
    differentiable: bool = True
    # Another name for another row's kernel, which the slowest tests need not run again.
    is_alias: bool = False
    # Respells a sample for `torch.ops.evox_ops`.
    registered_args: Callable = lambda *sample: sample
    # Whether a script can call the Python function as well as the registered operator.
    scriptable_function: bool = True

    def __str__(self):
        return f"{self.name}.{self.variant}" if self.variant else self.name

    @property
    def function(self):
        return getattr(evox_ops, self.name)

    @property
    def default_dtype(self):
        return torch.float32 if torch.float32 in self.dtypes else torch.int32

    @property
    def accumulates(self):
        return self.match is Match.UP_TO_ROUNDING

    def overload(self, args):
        """The registered overload that takes tensors just where `args` has them."""
        packet = getattr(torch.ops.evox_ops, self.name)
        (match,) = [
            overload
            for overload in (getattr(packet, name) for name in packet.overloads())
            if all(
                torch.TensorType.get().isSubtypeOf(parameter.type) == isinstance(arg, torch.Tensor)
                for parameter, arg in zip(overload._schema.arguments, args, strict=False)
                if arg is not None
            )
        ]
        return match

    def check(self, result, sample):
        """Asserts that `result` is what the reference gives for `sample`."""
        assert_matches(result, self.reference(*on_cpu(sample)), self.match, (str(self), *sample))
