"""Each bad value, shape and donor has its error. `contracts` has the refusal of gradients."""

import re
from math import inf, nan

import pytest
import torch

import evox_ops
from tests.support.checks import refuses
from tests.support.known_answers import floats, integers

X = torch.ones(4, 3)
BOUNDS = {"lb": 0, "ub": 1}
GOOD = {
    "tournament": {"keys": [X], "count": 2},
    "simulated_binary": {"x": X},
    "polynomial_mutation": {"x": X, **BOUNDS},
    "differential_trial": {"x": X, "donors": X.long(), "weight": 1, "rate": 1, **BOUNDS},
    "swarm_step": dict.fromkeys(["x", "velocity", "personal_best", "global_best"], X)
    | {"w": 1, "phi_p": 1, "phi_g": 1, **BOUNDS},
}
BOUNDED = ["polynomial_mutation", "differential_trial", "swarm_step"]
ON_GENES = ["simulated_binary", *BOUNDED]


def call(name, **changes):
    return getattr(evox_ops, name)(**GOOD[name] | changes)


BAD_VALUES = [
    *(("simulated_binary", "pro_c", value) for value in (-0.5, 1.5, nan)),
    *(("differential_trial", "rate", value) for value in (-0.5, 1.5, nan)),
    *(
        (name, argument, value)
        for name, argument in [
            ("simulated_binary", "dis_c"),
            ("polynomial_mutation", "pro_m"),
            ("polynomial_mutation", "dis_m"),
        ]
        for value in (-0.5, inf, nan)
    ),
    *((name, argument, nan) for name in BOUNDED for argument in BOUNDS),
    *((name, "ub", -0.5) for name in BOUNDED),
    ("polynomial_mutation", "lb", -inf),
    ("polynomial_mutation", "ub", inf),
]


def refuses_value(name, argument, value, error=ValueError):
    start = re.escape(f"evox_ops.{name}: {argument} has the value ")
    return pytest.raises(error, match=rf"^{start}{'-?nan' if value is nan else value}, expected")


@pytest.mark.quick
@pytest.mark.parametrize(("name", "argument", "value"), BAD_VALUES)
def test_bad_number(name, argument, value, device):
    arguments = {k: x.to(device) if torch.is_tensor(x) else x for k, x in GOOD[name].items()}
    for given in (value, torch.tensor(value)):
        with refuses_value(name, argument, value):
            call(name, **arguments | {argument: given})


@pytest.mark.cpu_kernels  # CUDA's kernel refuses these with a device assert.
@pytest.mark.parametrize(("name", "argument", "value"), BAD_VALUES)
def test_one_bad_value_in_a_tensor(name, argument, value):
    for dtype in (torch.float16, torch.float32, torch.float64):
        with refuses_value(name, argument, value):
            call(name, **{argument: floats([1, value, 1], dtype)})
    with refuses_value(name, argument, value):
        torch.vmap(lambda x: call(name, **{argument: x}), randomness="same")(floats([1, value]))


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("shape", [(5_001, 7), (7, 5_001), (1, 1)], ids=str)
def test_bad_value_is_found_in_any_tile_and_lane(shape):
    x = torch.zeros(shape)
    for size in (shape, shape[1:], (shape[0], 1)):
        count = torch.Size(size).numel()
        for place in (0, count // 2, count - 1):
            pro_m = torch.ones(count).index_fill(0, torch.tensor(place), -0.5).view(size)
            with refuses_value("polynomial_mutation", "pro_m", -0.5):
                call("polynomial_mutation", x=x, pro_m=pro_m)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("name", BOUNDED)
def test_bounds_are_compared_gene_by_gene(name):
    call(name, lb=floats([0, 2, 4]), ub=floats([1, 3, 5]))
    with pytest.raises(ValueError, match="ub has the value 3, expected at least lb, 4"):
        call(name, lb=floats([0, 4, 4]), ub=floats([[5, 5, 5]] * 3 + [[1, 3, 5]]))


@pytest.mark.cpu_kernels
def test_error_shows_the_digits_in_which_the_bounds_differ():
    with pytest.raises(ValueError, match=r"value 0\.1, expected at least lb, 0\.10000000149"):
        call("polynomial_mutation", x=X.double(), lb=floats([0.1] * 3), ub=0.1)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("donor", [-1, 4, 2**32, -(2**63)])
@pytest.mark.parametrize("column", range(3))
def test_donor_that_is_no_row_even_if_no_gene_needs_it(donor, column):
    donors = X.long()
    donors[-1, column] = donor
    with refuses_value("differential_trial", "donors", donor, IndexError):
        call("differential_trial", donors=donors, weight=0, rate=0)


def test_compiled_call_still_checks_values(compiled):
    function = compiled(lambda pro_m: call("polynomial_mutation", pro_m=pro_m), dynamic=True)
    for good, bad in [(5, -5), (torch.ones(3), -5 * torch.ones(3))]:
        function(good)
        with refuses_value("polynomial_mutation", "pro_m", -5):
            function(bad)


REFUSALS = [
    ("tournament", "keys", [], ValueError),
    ("tournament", "keys", X[0], ValueError),
    ("tournament", "keys", [X[0, 0]], ValueError),
    ("tournament", "keys", [X[:, :0]], ValueError),
    ("tournament", "keys", [X, X[0]], ValueError),
    ("tournament", "keys", [X, 1], TypeError),
    ("tournament", "count", -1, ValueError),
    ("tournament", "count", 1.5, TypeError),
    ("tournament", "size", 0, ValueError),
    ("tournament", "size", 2**31, ValueError),
    ("tournament", "size", 2.0, TypeError),
    *((name, "generator", 7, TypeError) for name in GOOD),
    *((name, "x", X[0], ValueError) for name in ON_GENES),
    *((name, "x", X.long(), TypeError) for name in ON_GENES),
    *((name, "x", 1.0, TypeError) for name in ON_GENES),
    *(
        (name, argument, given, error)
        for name, arguments in [
            ("simulated_binary", "pro_c dis_c"),
            ("polynomial_mutation", "lb ub pro_m dis_m"),
            ("differential_trial", "weight rate lb ub"),
            ("swarm_step", "velocity personal_best global_best w phi_p phi_g lb ub"),
        ]
        for argument in arguments.split()
        for given, error in [(X[:, 0], ValueError), (X[None], ValueError), (1j, TypeError)]
    ),
    ("polynomial_mutation", "ub", 1e39, ValueError),
    ("polynomial_mutation", "lb", None, TypeError),
    ("differential_trial", "donors", X.int(), TypeError),
    ("differential_trial", "donors", X.long()[0], ValueError),
    ("differential_trial", "donors", X.long()[:3], ValueError),
    ("differential_trial", "donors", X.long()[:, :2], ValueError),
    ("differential_trial", "donors", X.long()[:, :0], ValueError),
    ("differential_trial", "donors", X.long()[None], ValueError),
    ("differential_trial", "donors", integers(0).expand(4, 2**40 + 1), ValueError),
]


@pytest.mark.quick
@pytest.mark.parametrize(("name", "argument", "given", "error"), REFUSALS)
def test_refusal(name, argument, given, error):
    with refuses(name, error, argument):
        call(name, **{argument: given})
