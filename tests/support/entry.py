"""What a family's table holds. A sample is a tuple of positional arguments."""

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
    # (make, rows) -> a call that treats each slice along dim 0 on its own, if `typical` does not.
    rowwise: Callable | None = None
    # (make, rows) -> a call that traces to another graph than `typical`, if there is one.
    atypical: Callable | None = None
    # (make) -> a sample for each overload, where they are too many to be small samples.
    overloads: Callable | None = None

    def given(self, **options):
        """The same sources, each called with these keywords too."""

        def bind(source):
            return source and (lambda *args: source(*args, **options))

        return Samples(*map(bind, dataclasses.astuple(self)))


@dataclasses.dataclass(frozen=True)
class Fuzzing:
    """What `test_bad_input.py` needs besides a function's reference and small samples."""

    calls: int = 200
    # Fewer for each registered overload, where there are many.
    calls_per_overload: int | None = None
    # Stands in for a reference that accepts bad arguments, or is slow on extreme ones.
    reference: Callable | None = None
    # The same for `torch.ops.evox_ops`, if its spelling differs.
    registered_reference: Callable | None = None
    # (make, rng) -> good arguments, or None to take a small sample.
    sample: Callable = lambda make, rng: None
    # (make, rng, types) -> the same for the overload whose parameters have these types.
    registered_sample: Callable = lambda make, rng, types: None
    # The types of Python's parameters, where they are not the schema's.
    python_types: dict = dataclasses.field(default_factory=dict)
    # Other operators that an error of Python's function may name.
    other_speakers: tuple = ()
    is_slow_by_design: Callable = lambda *arguments: False


@dataclasses.dataclass(frozen=True)
class PrivateOperator:
    """A registered operator whose name starts with `_`. A saved model can call it."""

    name: str
    # (make, rng) -> good arguments, one for each parameter. None for the overloads of `public`.
    sample: Callable | None
    reference: Callable
    # The operator in whose name it raises errors.
    public: str | None = None
    # Without that, the operators that it calls, which its errors may name.
    other_speakers: tuple = ()


@dataclasses.dataclass(frozen=True)
class Helper:
    """A public function that has no registered operator."""

    name: str
    # Each parameter's type, as a schema would spell it.
    types: dict
    # (make, rng) -> good arguments, one for each parameter.
    sample: Callable
    reference: Callable


@dataclasses.dataclass(frozen=True)
class Operator:
    name: str
    family: str
    reference: Callable
    samples: Samples
    # People call by keyword, so the parameters' names are part of the interface.
    signature: str
    # Tells apart the rows of one function, such as those of `reduce`.
    variant: str = ""
    dtypes: tuple = DTYPES
    match: Match = Match.EXACT
    differentiable: bool = True
    # Whether an input whose gradient is being recorded is an error.
    refuses_gradients: bool = False
    # Another name for another row's kernel, which the slowest tests need not run again.
    is_alias: bool = False
    # Respells a sample for `torch.ops.evox_ops`.
    registered_args: Callable = lambda *sample: sample
    # One row for each distinct route through the dispatcher: the quick selection of slow tests.
    is_representative: bool = False
    # Its graph is another row's but for one ATen operator, so the slowest exports leave it out.
    traces_like_another: bool = False
    # The dtypes for which an ONNX export must fail, with an error that names the row.
    onnx_refuses: tuple = ()
    # Whether it allocates nothing of the input's size besides its result.
    has_no_temporaries: bool = False
    is_random: bool = False
    fuzzing: Fuzzing = dataclasses.field(default_factory=Fuzzing)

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
        """The registered overload that takes tensors and lists where `args` has them."""

        def misfits(overload):
            pairs = zip(overload._schema.arguments, args, strict=False)
            pairs = [(parameter.type, arg) for parameter, arg in pairs]
            refused_nones = sum(x is None and "Optional" not in str(t) for t, x in pairs)
            pairs = [(t, x) for t, x in pairs if x is not None]
            return [
                refused_nones,
                sum(torch.TensorType.get().isSubtypeOf(t) != torch.is_tensor(x) for t, x in pairs),
                sum(("List" in str(t)) != isinstance(x, list) for t, x in pairs),
                sum(not p.has_default_value() for p in overload._schema.arguments[len(args) :]),
            ]

        packet = getattr(torch.ops.evox_ops, self.name)
        return min((getattr(packet, name) for name in packet.overloads()), key=misfits)

    def check(self, result, sample):
        """Asserts that `result` is what the reference gives for `sample`."""
        assert_matches(result, self.reference(*on_cpu(sample)), self.match, (str(self), *sample))
