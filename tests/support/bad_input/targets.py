"""Everything that can be called: each registered overload, and each of Python's functions."""

import dataclasses
import functools
import inspect
from collections.abc import Callable

import torch

import evox_ops
from tests.support.bad_input.spoilers import whole_numbers
from tests.support.entry import Fuzzing
from tests.support.table import HELPERS, OPERATORS, PRIVATE_OPERATORS, first_row
from tests.support.tensors import LAYOUTS, Maker


@dataclasses.dataclass(frozen=True)
class Target:
    function: Callable
    # Each parameter's type, as a schema spells it.
    types: dict
    # (make, rng) -> good arguments, one for each parameter.
    sample: Callable
    reference: Callable
    # The operators that an error may name, and the arguments.
    speakers: tuple
    argument_names: tuple
    calls: int = Fuzzing.calls
    in_python: bool = False
    is_slow_by_design: Callable = lambda *arguments: False
    refuses_gradients: bool = False


def registered_overloads():
    """Those with arguments and results, by names such as "clamp.Scalar".

    The `_spelled` ones are reached through the Python functions, whose spellings they take.
    """
    names = [
        name for name in torch._C._dispatch_get_all_op_names() if name.startswith("evox_ops::")
    ]
    overloads = {}
    for name in sorted(name.removeprefix("evox_ops::") for name in names):
        packet, _, overload = name.partition(".")
        overloads[name] = getattr(getattr(torch.ops.evox_ops, packet), overload or "default")
    return {
        name: op
        for name, op in overloads.items()
        if op._schema.arguments and op._schema.returns and not name.startswith("_spelled")
    }


def _types_of(overload):
    return {argument.name: str(argument.real_type) for argument in overload._schema.arguments}


@functools.cache
def _table_samples(name):
    """The table's small samples, as pairs of a row and a sample."""
    rows = [op for op in OPERATORS if op.name == name]
    return [
        (op, sample)
        for turn, op in enumerate(rows)
        for dtype in op.dtypes[turn % 3 :: 3 if len(rows) > 1 else 1]
        for sample in op.samples.small(Maker(dtype, "cpu", whole_numbers, LAYOUTS, turn))
    ]


def _registered_for(row, target):
    """A row whose operator is spelled otherwise says what is slow for Python's function alone."""
    if not row.fuzzing.registered_reference:
        target = dataclasses.replace(target, is_slow_by_design=row.fuzzing.is_slow_by_design)
    return dataclasses.replace(target, refuses_gradients=row.refuses_gradients)


def _private_target(name, overload):
    op, types = PRIVATE_OPERATORS[name], _types_of(overload)
    if op.public is None:
        others = [getattr(torch.ops.evox_ops, other).default for other in op.other_speakers]
        names = (*types, *(argument for other in others for argument in _types_of(other)))
        return Target(overload, types, op.sample, op.reference, (name, *op.other_speakers), names)
    if op.sample is None:
        twin = getattr(getattr(torch.ops.evox_ops, op.public), overload._overloadname)
        target = _overload_target(op.public, twin)
        return dataclasses.replace(target, function=overload, reference=op.reference)
    speakers = (name, name.removesuffix("_gradient"), op.public)
    names = (*types, *_types_of(getattr(torch.ops.evox_ops, op.public).default))
    row = first_row(op.public)
    target = Target(overload, types, op.sample, op.reference, speakers, names, row.fuzzing.calls)
    return _registered_for(row, target)


def _overload_target(name, overload):
    types, fuzzing = _types_of(overload), first_row(name).fuzzing
    defaults = tuple(argument.default_value for argument in overload._schema.arguments)
    respelled = [(op, op.registered_args(*sample)) for op, sample in _table_samples(name)]
    samples = [
        args + defaults[len(args) :] for op, args in respelled if op.overload(args) == overload
    ]

    def sample(make, rng):
        if args := fuzzing.registered_sample(make, rng, types):
            return args
        # Only Python's spelling takes a single dim.
        pairs = zip(rng.choice(samples), types.values(), strict=True)
        return [[x] if type(x) is int and "List" in kind else x for x, kind in pairs]

    reference = fuzzing.registered_reference or fuzzing.reference or first_row(name).reference
    calls = fuzzing.calls_per_overload or fuzzing.calls
    target = Target(overload, types, sample, reference, (name,), tuple(types), calls)
    return _registered_for(first_row(name), target)


def _function_target(name):
    function, fuzzing = getattr(evox_ops, name), first_row(name).fuzzing
    types = _types_of(getattr(torch.ops.evox_ops, name).default) | fuzzing.python_types
    parameters = inspect.signature(function).parameters
    types = {name: types[name] for name in parameters}
    defaults = tuple(parameter.default for parameter in parameters.values())

    def sample(make, rng):
        args = fuzzing.sample(make, rng) or rng.choice(_table_samples(name))[1]
        return args + defaults[len(args) :]

    return Target(
        function,
        types,
        sample,
        fuzzing.reference or first_row(name).reference,
        (name, *fuzzing.other_speakers),
        tuple(types),
        fuzzing.calls,
        in_python=True,
        is_slow_by_design=fuzzing.is_slow_by_design,
        refuses_gradients=first_row(name).refuses_gradients,
    )


def _helper_target(name):
    helper, function = HELPERS[name], functools.reduce(getattr, name.split("."), evox_ops)
    types = helper.types
    return Target(
        function, types, helper.sample, helper.reference, (name,), tuple(types), in_python=True
    )


NAMES = [
    *(f"torch.ops.evox_ops.{name}" for name in registered_overloads()),
    *(f"evox_ops.{name}" for name in [*sorted({op.name for op in OPERATORS}), *HELPERS]),
]


@functools.cache
def find_target(full_name):
    """Raises KeyError for a private operator that is in no family's table."""
    name = full_name.partition("evox_ops.")[2]
    if full_name.startswith("evox_ops."):
        return _helper_target(name) if name in HELPERS else _function_target(name)
    build = _private_target if name.startswith("_") else _overload_target
    return build(name.partition(".")[0], registered_overloads()[name])
