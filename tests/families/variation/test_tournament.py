"""Who wins how often. Each check is also shown to fail on a planted fault."""

from math import inf, nan

import pytest
import torch

from evox_ops import tournament
from tests.families.variation import model
from tests.families.variation.statistics import are_alike, has_shares
from tests.support.checks import import_with
from tests.support.known_answers import floats, integers
from tests.support.tensors import DTYPES, WIDE_UNSIGNED, Maker, special

ROUNDS = 90_000


def shares_of(places, size):
    """A row wins if all entrants have its place or a later one, but not all a later one."""
    return [(len(places) - place) ** size - (len(places) - place - 1) ** size for place in places]


@pytest.mark.quick
def test_nan_loses(device):
    def fits(middle):
        return has_shares(tournament([floats([2, middle, 1]).to(device)], ROUNDS), [3, 1, 5])

    assert fits(nan)
    assert not fits(-inf)  # It would win `argmin`.


# Keys, and each row's place in their order.
ORDERS = {
    "one key": ([floats([0.5, -inf, inf, 0.25, nan])], [2, 0, 3, 1, 4]),
    "ties": ([floats([nan, 0.0, -0.0, -nan, 0.0])], [3, 0, 1, 4, 2]),
    "last key first": ([floats([3, 1, 2, nan, 0]), integers([0, 1, 0, 0, 1])], [1, 4, 0, 2, 3]),
    "beyond float64": ([integers([2**62 + 1, 2**62, -(2**63), 2**62 + 2])], [2, 1, 0, 3]),
    "three dtypes": (
        [integers([1, 0, 0, 0]), floats([1, 1, 0, nan]).half(), integers([0, 0, 1, 0]).bool()],
        [1, 0, 3, 2],
    ),
    "40 keys": ([integers([3, 2, 1, 0]), *[floats([0, 0, 1, 1])] * 39], [1, 0, 3, 2]),
}


@pytest.mark.parametrize("size", [1, 2, 3, 7])
@pytest.mark.parametrize("order", ORDERS)
def test_shares_follow_from_the_places(order, size, device):
    keys, places = ORDERS[order]
    keys = [key.to(device) for key in keys]
    assert has_shares(tournament(keys, ROUNDS, size), shares_of(places, size))
    assert not has_shares(tournament(keys, ROUNDS, size + 1), shares_of(places, size))


def test_every_row_of_many_takes_part(device):
    winners = tournament([torch.zeros(1, device=device).expand(3 * 2**40)], ROUNDS, 1)
    for labels in (winners >> 40, winners % 3):
        assert has_shares(labels, [1, 1, 1])
        assert not has_shares(labels, [1, 1, 1.1])


@pytest.mark.parametrize("count", [1, 32, 33, 40])
def test_private_form_shares_a_tie_fairly(count, device):
    keys, shares = [floats([1, 0, 1, 0]).to(device)] * count, [1, 3, 1, 3]
    assert has_shares(torch.ops.evox_ops._fair_tournament(keys, ROUNDS), shares)
    assert not has_shares(tournament(keys, ROUNDS), shares)


@pytest.mark.parametrize("count", [31, 32, 33, 70])
def test_the_least_of_many_keys_still_counts(count, device):
    make = Maker(device=device, values=special)
    dtypes = (DTYPES + WIDE_UNSIGNED) * count
    keys = [make(2, 9), *(make(2, 1, dtype=dtype).expand(2, 9) for dtype in dtypes[: count - 2])]
    model.check("tournament", ([*keys, make(2, 9, dtype=torch.bool)], 101, 3), device)


def test_tournament_is_evoxs():
    theirs = import_with("evox", "evox.operators.selection")
    keys = [torch.rand(50), torch.randint(3, (50,)).float()]
    for given, expected in [
        (keys[:1], theirs.tournament_selection(ROUNDS, keys[0], 3)),
        (keys, theirs.tournament_selection_multifit(ROUNDS, keys, 3)),
    ]:
        score = sum(given)
        assert are_alike(score[tournament(given, ROUNDS, 3)], score[expected])
        assert not are_alike(score[tournament(given, ROUNDS, 4)], score[expected])
