import itertools
from math import inf, nan

import numpy as np
import pytest
import torch

from evox_ops import lexsort
from tests.families.sort import reference
from tests.support.checks import assert_matches, refuses
from tests.support.known_answers import KnownAnswer, check_known_answers, floats, integers
from tests.support.numpy_bridge import to_numpy
from tests.support.tensors import DTYPES, Maker, arbitrary_bits, special

NANS = [1, -nan, -inf, nan]
KNOWN_ANSWERS = {
    "the last key is primary": KnownAnswer(
        lexsort, [floats([1, 3, 2]), floats([9, 7, 8])], gives=integers([1, 2, 0])
    ),
    "the upper half of uint64 sorts last": KnownAnswer(
        lexsort, [integers([2**63, 1], torch.uint64)], gives=integers([1, 0])
    ),
    "keys may be a tuple": KnownAnswer(
        lexsort, (floats([2, 1, 0]), floats([1, 0, 1])), gives=integers([1, 2, 0])
    ),
    "keys may be stacked": KnownAnswer(
        lexsort, floats([[1, 3, 2], [9, 7, 8]]), gives=integers([1, 2, 0])
    ),
    "dim counts within a stacked key": KnownAnswer(
        lexsort, floats([[[4, 1], [3, 2]]]), 0, gives=integers([[1, 0], [0, 1]])
    ),
    "NaNs of either sign tie last": KnownAnswer(
        lexsort, [floats(NANS)], gives=integers([2, 0, 1, 3])
    ),
    "also in long rows": KnownAnswer(
        lexsort,
        [floats(NANS * 100)],
        gives=integers([*range(2, 400, 4), *range(0, 400, 4), *range(1, 400, 2)]),
    ),
    "zeros of either sign tie": KnownAnswer(
        lexsort, [floats([3, 2, 1]), floats([-0.0, 0.0, -0.0])], gives=integers([2, 1, 0])
    ),
    "keys keep their own dtypes": KnownAnswer(
        lexsort, [floats([0, 1]), integers([2**62 + 1, 2**62])], gives=integers([1, 0])
    ),
}

X = torch.ones(3)
REFUSALS = [
    (([],), ValueError, "keys"),
    ((torch.ones(0, 3),), ValueError, "keys"),
    ((torch.tensor(1.0),), ValueError, "keys"),
    ((X.expand(2**24 + 1, 3),), ValueError, "keys"),
    (([X, X[None]],), ValueError, "keys"),
    (([X, X[:1]],), ValueError, "keys"),
    (([X, 1.0],), TypeError, "keys"),
    (([X.cfloat()],), TypeError, "keys"),
    (([X], 1), IndexError, "dim"),
    (([X], -2), IndexError, "dim"),
]


@pytest.mark.quick
@pytest.mark.parametrize("name", KNOWN_ANSWERS)
def test_known_answer(name, device):
    check_known_answers({name: KNOWN_ANSWERS[name]}, device)


@pytest.mark.inductor
def test_known_answers_compiled(compiled, device):
    check_known_answers(KNOWN_ANSWERS, device, lambda f: compiled(f, backend="inductor"))


@pytest.mark.quick
@pytest.mark.parametrize(
    "sort",
    [
        lexsort,
        torch.ops.evox_ops.lexsort,
        lambda key: torch.vmap(lexsort)(key.expand(2, 3)),
        lambda key: torch.fx.symbolic_trace(lambda keys: lexsort(keys))(key),
        lambda key: torch.compile(lexsort, backend="eager")(key),
    ],
    ids=["eager", "torch.ops", "vmap", "fx", "compile"],
)
def test_key_with_no_list_around_it_is_refused(sort, device):
    with pytest.raises((ValueError, RuntimeError), match=r"lexsort: keys is a 1-d .* pass \[key\]"):
        sort(floats([3, 1, 2]).to(device))


@pytest.mark.quick
@pytest.mark.parametrize(("args", "error", "argument"), REFUSALS)
def test_refusal(args, error, argument):
    with refuses("lexsort", error, argument):
        lexsort(*args)


@pytest.mark.quick
def test_error_says_what_came_and_what_was_expected():
    with pytest.raises(ValueError, match="lexsort") as caught:
        lexsort([torch.ones(3), torch.ones(4)])
    message = "evox_ops.lexsort: keys[1] has shape [4], expected [3] like keys[0]"
    assert str(caught.value).splitlines()[0] == message


def check(keys, device):
    assert_matches(lexsort([key.to(device) for key in keys]), reference.lexsort(keys), sample=keys)


@pytest.mark.parametrize("length", [5, 100, 5_000, 2**17 + 5])
@pytest.mark.parametrize("dtype", [torch.int32, torch.float64])
def test_presorted_and_skewed_keys(length, dtype, device):
    ramp = torch.arange(length).to(dtype)
    one_outlier = (ramp % 7).index_fill(0, integers([length // 2]), 2**30)
    organ_pipe = torch.minimum(ramp, ramp.flip(0))
    for key in (ramp, ramp.flip(0), ramp.flip(0) // 3, ramp * 0, one_outlier, organ_pipe):
        check([key], device)
        check([-ramp, key], device)


def monotone_keys(make, length, falls):
    """Keys with many ties, of which each rises or falls wherever the later ones tie."""
    keys = [make(length) for _ in falls]
    ranks = [torch.from_numpy(np.unique(to_numpy(key), return_inverse=True)[1]) for key in keys]
    order = reference.lexsort([-r if down else r for r, down in zip(ranks, falls, strict=True)])
    return [key[order] for key in keys]


@pytest.mark.parametrize("dtype", DTYPES)
def test_keys_that_each_rise_or_fall(dtype, device):
    make = Maker(dtype, values=special)
    for length, *falls in itertools.product([513, 1_025, 2_100], *[[False, True]] * 3):
        keys = monotone_keys(make, length, falls)
        check(keys, device)
        check([keys[0], torch.zeros(length), *keys[1:]], device)


@pytest.mark.parametrize("place", [0, 63, 64, 1_023, 1_024, 1_087, 1_088, 1_098])
def test_monotone_keys_but_for_one_pair(place, device):
    for ramp in (torch.arange(1_100), torch.arange(1_100).flip(0)):
        ramp[[place, place + 1]] = ramp[[place + 1, place]]
        check([ramp], device)
        check([ramp // 2], device)
        check([ramp, torch.arange(1_100) // 550], device)


def test_monotone_lines_among_others_in_either_dim(device):
    ramp = torch.arange(1_100) // 3
    key = torch.stack([ramp, ramp.flip(0), ramp % 5, -ramp, ramp * 0])
    expected = reference.lexsort([key])
    assert_matches(lexsort([key.to(device)]), expected)
    assert_matches(lexsort([key.T.contiguous().to(device)], 0), expected.T)


@pytest.mark.parametrize("length", [23, 24, 32, 33, 65, 66, 512, 513])
def test_short_monotone_lines_but_for_one(length, device):
    key = torch.arange(length) // torch.randint(1, 3, (300, 1)) * torch.randint(-1, 2, (300, 1))
    key[200, 1] = 99
    check([key], device)
    check([key.flip(0).float(), key], device)
    check([key.T.contiguous().T], device)


@pytest.mark.parametrize("count", [254, 255, 256])
def test_ties_in_more_keys_than_a_byte_counts(count, device):
    check([-torch.arange(600) // 2, *[torch.zeros(600)] * (count - 1)], device)


@pytest.mark.parametrize("length", [13, 100, 5_000])
@pytest.mark.parametrize("dtype", [torch.int64, torch.float64])
def test_keys_that_differ_only_in_their_lowest_bits(length, dtype, device):
    # The index takes the place of these bits in a 64-bit word that packs both.
    make = Maker(torch.int64, values=arbitrary_bits)
    clusters = make(3)[torch.randint(3, (length,))]
    check([make(length), (clusters ^ torch.randint(4, (length,))).view(dtype)], device)


@pytest.mark.parametrize("shape", [(40, 16), (3, 200), (5_000,)])
def test_many_keys_of_every_dtype(shape, device):
    # Rows repeat in all but the first key, so that it alone breaks their ties.
    make, repeats = Maker(values=special), torch.randint(5, shape)
    check([make(*shape), *(make(5, dtype=dtype)[repeats] for dtype in DTYPES * 7)], device)


def test_every_short_length(device):
    make = Maker(values=special)
    for length in range(140):
        check([make(3, length), make(3, length)], device)
