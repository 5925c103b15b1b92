"""No sample here leaves anything to chance, which makes these operators as checkable as the rest.

That tests their shapes, dtypes, broadcasting and dispatch. Only the fuzzer's samples draw, and it
holds them to `model.py`. Each tensor is valid beside those of any other seed, so batches can mix.
"""

import functools
import itertools

import torch

from tests.families.sort.table import keys
from tests.families.variation import model, reference
from tests.support.checks import Match
from tests.support.entry import Fuzzing, Operator, PrivateOperator, Samples
from tests.support.samples import another_dtype, broadcastable_to, random_shape, small_shape
from tests.support.tensors import DTYPES, FLOATS, WIDE_UNSIGNED, drawn_from, special

# The values that each parameter may take, if it is a number or a tensor. A bound of 0 would leave
# a zero's sign open.
CERTAIN = {
    "lb": [-0.5, -0.25, -2.0],
    "ub": [1.5, 0.5, 2.0],
    "pro_c": [0.0],
    "dis_c": [15.0, 0.0],
    "pro_m": [0.0],
    "dis_m": [15.0, 0.0],
    "weight": [0.5, -1.0, 0.75],
    "rate": [1.0],
    "w": [0.5, -1.0, 0.75],
    "phi_p": [0.0],
    "phi_g": [0.0],
}
CHANCY = CERTAIN | {
    "pro_c": [1.0, 0.5, 0.0],
    "pro_m": [2.0, 0.5, 1000.0],
    "rate": [0.5, 0.125, 1.0],
    "phi_p": [2.0, 0.5],
    "phi_g": [1.5, -1.0],
}
OPERANDS = {
    "simulated_binary": ["pro_c", "dis_c"],
    "polynomial_mutation": ["lb", "ub", "pro_m", "dis_m"],
    "differential_trial": ["weight", "rate", "lb", "ub"],
    "swarm_step": ["w", "phi_p", "phi_g", "lb", "ub"],
}


def among(make, values, *shape, dtype=None):
    return make(*shape, dtype=dtype, values=functools.partial(drawn_from, values))


def donors_for(make, *shape, count=3):
    return among(make, range(max(shape[-1], 1)), *shape, count, dtype=torch.int64)


def sample_of(name, make, shape, operand_shapes, values=CERTAIN, donors=3):
    """The shapes repeat until each operand has one. None stands for a number."""
    tensors = [make(*shape)]
    if name == "differential_trial":
        tensors += [donors_for(make, *shape[:-1], count=donors)]
    if name == "swarm_step":
        tensors += [make(*shape), make(*shape), make(shape[-1])]
    operands = [
        values[operand][0] if own is None else among(make, values[operand], *own)
        for operand, own in zip(OPERANDS[name], itertools.cycle(operand_shapes))
    ]
    return *tensors, *operands


def small(make, name):
    yield sample_of(name, make, [5, 19], [None])
    yield sample_of(name, make, [2, 4, 3], [[3], [4, 1], [2, 1, 1], []], donors=5)
    yield sample_of(name, make, [2, 1, 3, 2], [[2, 1, 3, 2], None], donors=1)
    yield sample_of(name, make, [0, 3], [None, [3]])
    yield sample_of(name, make, [3, 0], [None])
    if name == "simulated_binary":
        yield make(1, 3), 0
    if name == "polynomial_mutation":
        yield make(3, 5), 2, 2
    if name == "differential_trial":  # The forced gene, and donors that all sets share.
        yield make(2, 4, 1), donors_for(make, 4), 2, 0, -1, 2


def every_overload(make, name):
    for shapes in itertools.product([None, [3]], repeat=len(OPERANDS[name])):
        yield sample_of(name, make, [4, 3], shapes)


def large(make, name):
    yield sample_of(name, make, [2_003, 7], [[7], None])
    yield sample_of(name, make, [5, 4_501], [[5, 1], [4_501]], donors=5)
    yield sample_of(name, make, [3, 2, 37, 67], [None, [3, 1, 1, 1], [37, 67]])


def typical(make, rows, columns, name):
    # Donors must still be rows once a test has selected some of dim 0.
    shape = [rows, 2, columns] if name == "differential_trial" else [rows, columns]
    # Dynamo compiles twice for a float argument of any operator, so the numbers are ints.
    tensors = ("lb", "ub", "dis_c", "weight", "w")
    shapes = [[columns] if operand in tensors else None for operand in OPERANDS[name]]
    return tuple(int(x) if type(x) is float else x for x in sample_of(name, make, shape, shapes))


def random_sample(make, rng, name):
    shape = random_shape(rng, min_rank=2)
    shapes = [rng.choice([None, broadcastable_to(shape, rng)]) for _ in OPERANDS[name]]
    return sample_of(name, make, shape, shapes, donors=rng.choice([1, 3, 5]))


def chancy_sample(make, rng, name, takes_tensor):
    make.dtype = rng.choice(FLOATS)
    shape = small_shape(rng, min_rank=2)
    shapes = [broadcastable_to(shape, rng) if takes_tensor(p) else None for p in OPERANDS[name]]
    return sample_of(name, make, shape, shapes, CHANCY, rng.choice([1, 3, 5]))


def seeds_for(make, rng, batch):
    return among(make, [0, -1, 2**40 + 7, 12345], *batch[: rng.randint(0, 2)], dtype=torch.int64)


def private_row(name):
    def sample(make, rng):
        arguments = chancy_sample(make, rng, name, lambda _: True)
        return seeds_for(make, rng, arguments[0].shape[:-2]), *arguments

    return PrivateOperator(f"_{name}", sample, getattr(model, name), name)


def row(name, certain_result, signature, **options):
    def python_sample(make, rng):
        return *chancy_sample(make, rng, name, lambda _: rng.random() < 0.5), None

    def registered_sample(make, rng, types):
        return *chancy_sample(make, rng, name, lambda operand: types[operand] == "Tensor"), None

    return Operator(
        name,
        "variation",
        certain_result,
        Samples(small, large, typical, random_sample, overloads=every_overload).given(name=name),
        f"{signature}, generator=None",
        dtypes=FLOATS,
        differentiable=False,
        refuses_gradients=True,
        onnx_refuses=FLOATS,
        has_no_temporaries=True,
        is_random=True,
        fuzzing=Fuzzing(
            calls_per_overload=20,
            reference=model.with_next_seed(getattr(model, name)),
            sample=python_sample,
            registered_sample=registered_sample,
        ),
        **options,
    )


# Tournaments, so large that the best row is left out of fewer than one round in 10^13.


def small_tournament(make):
    yield keys(make, 5), 7, 150
    yield [make(2, 3, 4)], 2, 120
    yield [make(2, 3, dtype=another_dtype(make.dtype)), *keys(make, 2, 3)], 1, 90
    yield make(2, 3, 4), 5, 120
    yield keys(make, 3, 1), 4
    yield keys(make, 0, 3), 2, 90
    yield keys(make, 2, 0), 0


def large_tournament(make):
    yield keys(make, 3), 1_031, 80
    yield keys(make, 67, 2), 3, 50
    yield keys(make, 67), 3, 2_010


def typical_tournament(make, rows, columns):
    return keys(make, rows, 2), columns, 50


def random_tournament(make, rng):
    shape = [*random_shape(rng)[:2], rng.randint(1, 5)]
    dtypes = [*rng.choices(DTYPES + WIDE_UNSIGNED, k=rng.randint(0, 3)), make.dtype]
    return [make(*shape, dtype=dtype) for dtype in dtypes], rng.randint(0, 5), 30 * shape[-1]


def chancy_tournament(make, rng):
    shape = small_shape(rng, min_rank=1)
    return [make(*shape) for _ in range(rng.randint(1, 3))], rng.randint(0, 9), rng.randint(1, 4)


def registered_tournament(make, rng, types):
    listed, *rest = chancy_tournament(make, rng)
    return torch.stack(listed) if types["keys"] == "Tensor" else listed, *rest, None


def private_tournament(make, rng):
    listed, *rest = chancy_tournament(make, rng)
    return seeds_for(make, rng, listed[0].shape[:-1]), listed, *rest, rng.random() < 0.5


def has_vast_size(*arguments):
    """It is the last argument but one in each form."""
    return type(arguments[-2]) is int and 1000 < arguments[-2] < 2**31


NAMES = ["tournament", *OPERANDS]


def chancy_call(name, make, shape, operand_shapes=(None,)):
    """Every argument but the generator, for results of about this shape that chance decides."""
    if name == "tournament":
        return [make(*shape[:-1], 7), make(*shape[:-1], 7, values=special)], shape[-1], 3
    return sample_of(name, make, shape, operand_shapes, CHANCY)


def take_rows_sample(make, rng):
    shape = small_shape(rng)
    parts = [make(rng.randint(1, 4), *shape) for _ in range(rng.randint(1, 3))]
    total, rows_shape = sum(map(len, parts)), rng.choice([[rng.randint(0, 6)], small_shape(rng)])
    return parts, among(make, range(-total, total), *rows_shape, dtype=torch.int64)


def keep_better_sample(make, rng):
    count, columns = rng.choice([0, 1, 5, 17]), rng.randint(0, 5)
    dtypes = [rng.choice([make.dtype, make.dtype, *DTYPES[::3]]) for _ in range(4)]
    shapes = [(count, columns), (count,)] * 2
    return [make(*shape, dtype=dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]


def crowded_selection_sample(make, rng):
    shape = small_shape(rng)
    parts = [make(rng.randint(1, 6), *shape) for _ in range(rng.randint(1, 3))]
    total = sum(map(len, parts))
    # With two objectives a distance is one sum, so the reference's ties are the kernel's.
    costs = make(total, rng.randint(1, 2), dtype=rng.choice([torch.float64, make.dtype]))
    return parts, costs, rng.randint(1, total)


OPERATORS = [
    Operator(
        "tournament",
        "variation",
        reference.best_row,
        Samples(small_tournament, large_tournament, typical_tournament, random_tournament),
        "keys, count, size=2, generator=None",
        dtypes=DTYPES + WIDE_UNSIGNED,
        differentiable=False,
        refuses_gradients=True,
        onnx_refuses=DTYPES + WIDE_UNSIGNED,
        is_random=True,
        fuzzing=Fuzzing(
            reference=model.with_next_seed(model.tournament),
            sample=lambda make, rng: (*chancy_tournament(make, rng), None),
            registered_sample=registered_tournament,
            is_slow_by_design=has_vast_size,
        ),
    ),
    row("simulated_binary", reference.parents, "x, pro_c=1.0, dis_c=20.0"),
    row(
        "polynomial_mutation",
        reference.clamped,
        "x, lb, ub, pro_m=1.0, dis_m=20.0",
        is_representative=True,
    ),
    row(
        "differential_trial",
        reference.mutants,
        "x, donors, weight, rate, lb, ub",
        match=Match.UP_TO_ROUNDING,
    ),
    row(
        "swarm_step",
        reference.drift,
        "x, velocity, personal_best, global_best, w, phi_p, phi_g, lb, ub",
        match=Match.UP_TO_ROUNDING,
    ),
]

PRIVATE_OPERATORS = [
    *map(private_row, OPERANDS),
    PrivateOperator("_tournament", private_tournament, model.tournament, "tournament"),
    PrivateOperator(
        "_fair_tournament",
        lambda make, rng: (*chancy_tournament(make, rng), None),
        model.with_next_seed(model.tournament, ties_by_row=False),
        "tournament",
    ),
    PrivateOperator("_take_rows", take_rows_sample, reference.take_rows),
    PrivateOperator("_keep_better", keep_better_sample, reference.keep_better),
    PrivateOperator(
        "_crowded_selection",
        crowded_selection_sample,
        reference.crowded_selection,
        other_speakers=("_take_rows", "non_dominate_rank"),
    ),
]
