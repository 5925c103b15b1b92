"""What an init value becomes on integers."""

from math import inf

import pytest
import torch

from evox_ops import reduce_window
from tests.support.checks import refuses
from tests.support.known_answers import KnownAnswer, check_known_answers, floats, integers
from tests.support.tensors import INTEGERS, WIDE_UNSIGNED, limits


def as_tensor(number):
    return torch.tensor(number, dtype=torch.float64 if isinstance(number, float) else None)


for_each_spelling = pytest.mark.parametrize("spell", [lambda x: x, as_tensor], ids=["number", "0d"])


def answer(values, dtype, init, name, gives):
    return KnownAnswer(
        lambda x, init: reduce_window(x, init, name, [2]),
        integers(values, dtype),
        init,
        gives=integers(gives, dtype),
    )


ANSWERS = {
    "all ones": answer([7, 3, 6], torch.uint8, -1, "and", [3, 2]),
    "all ones as a tensor": answer([7, 3, 6], torch.uint8, torch.tensor(-1), "and", [3, 2]),
    "a mask beyond int64": answer([-7, -3], torch.int64, 2**64 - 1, "and", [-7]),
    "true": answer([1, 1, 0], torch.bool, -1, "and", [1, 0]),
    "below false": answer([0, 0, 1], torch.bool, floats(-1), "max", [0, 1]),
    "a whole float": answer([7, 3], torch.int8, 2.0, "add", [12]),
    "a wider tensor": answer([7, 3], torch.int8, torch.tensor(2), "mul", [42]),
}


@pytest.mark.quick
def test_known_answers(device):
    check_known_answers(ANSWERS, device)


def test_known_answers_compiled(compiled, device):
    check_known_answers(ANSWERS, device, compiled)


@for_each_spelling
@pytest.mark.parametrize("dtype", INTEGERS + WIDE_UNSIGNED, ids=str)
@pytest.mark.parametrize("computation", ["or", torch.bitwise_xor])
def test_bitwise_computations_keep_the_low_bits(computation, dtype, spell, device):
    zero, (low, high) = torch.zeros(1, dtype=dtype, device=device), limits(dtype)

    def fold(init):
        return reduce_window(zero, init, computation, [1]).item()

    for number in (-1, -2.0, 255, 2**31 + 5, -(2**63), 2**63 - 1):
        assert fold(spell(number)) == (int(number) - low) % (high - low + 1) + low
    assert (fold(spell(-inf)), fold(spell(inf))) == (low, high)
    assert fold(2**70 + 3) == 3


@for_each_spelling
@pytest.mark.parametrize(
    ("dtype", "init", "computation"),
    [
        (torch.int64, 0.5, "add"),
        (torch.int64, 2.0**63, "add"),
        (torch.int32, -inf, "mul"),
        (torch.uint8, -1, torch.add),
        (torch.int8, 128, "prod"),
        (torch.bool, 0.5, "add"),
        (torch.uint8, 0.5, "or"),
    ],
)
def test_what_would_be_lost_is_refused(dtype, init, computation, spell):
    with refuses("reduce_window", ValueError, "init_value"):
        reduce_window(integers([7, 3], dtype), spell(init), computation, [2])


def test_a_sum_from_an_int_beyond_int64_is_refused():
    with refuses("reduce_window", ValueError, "init_value"):
        reduce_window(integers([7, 3]), -(2**63) - 1, "add", [2])


def test_a_compiled_sum_refuses_it_too(compiled):
    total = compiled(lambda x, init: reduce_window(x, init, "add", [2]))
    assert total(integers([7, 3], torch.int8), torch.tensor(1)).tolist() == [11]
    with refuses("reduce_window", ValueError, "init_value"):
        total(integers([7, 3], torch.int8), torch.tensor(300))
