"""The variation operators have no derivatives, so such calls are left to EvoX's own code."""

import pytest
import torch
from torch.autograd import forward_ad

from tests.support.checks import gradient

from ..twins import find
from ..workflows import evox, make_workflow, our_operators_in
from . import STEPPED, bowl, crossover, mutation, on_both_sides, selection, standalone

pytestmark = pytest.mark.usefixtures("default_float64")

X = torch.linspace(0.1, 0.9, 24, dtype=torch.float64).view(6, 4).square()
ZERO, ONE = X.new_zeros(4), X.new_ones(4)

# Each is a function of a number near 1.
CALLS = {
    "crossed points": lambda t: crossover.simulated_binary(t * X),
    "crossover's index": lambda t: crossover.simulated_binary(X, 1.0, 2 * t),
    "half's points": lambda t: crossover.simulated_binary_half(t * X),
    "mutated points": lambda t: mutation.polynomial_mutation(t * X, ZERO, ONE),
    "lower bound": lambda t: mutation.polynomial_mutation(X, -t * ONE, ONE, 4),
    "upper bound": lambda t: mutation.polynomial_mutation(X, ZERO, t * ONE, 4),
    "mutation's index": lambda t: mutation.polynomial_mutation(X, ZERO, ONE, 4, 2 * t),
    "mutants": lambda t: crossover.DE_binary_crossover(t * X, -X, ONE[0] / 2),
    "targets": lambda t: crossover.DE_binary_crossover(X, -t * X, ONE[0] / 4),
}


def by_dual(function, t):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(t, t))).tangent


def mapped(function):
    return torch.vmap(function, randomness="different")


MODES = {
    "reverse": gradient,
    "forward": by_dual,
    "jvp": lambda f, t: torch.func.jvp(f, (t,), (t,))[1],
    "reverse of vmap": lambda f, t: gradient(mapped(f), t.expand(2)),
    "reverse of two vmaps": lambda f, t: gradient(mapped(mapped(f)), t.expand(2, 2)),
    "forward of vmap": lambda f, t: by_dual(mapped(f), t.repeat(2)),
    "vmap of grad": lambda f, t: mapped(torch.func.grad(f))(t.expand(2)),
}


def assert_same_derivative(function, mode):
    def derivative():
        return MODES[mode](lambda t: function(t).square().sum(), torch.tensor(1.0))

    ours, theirs = on_both_sides(derivative)
    torch.testing.assert_close(ours, theirs)
    assert ours.all()


@pytest.mark.quick
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("call", CALLS)
def test_function_has_evoxs_derivative(call, mode):
    assert_same_derivative(CALLS[call], mode)


@pytest.mark.quick
@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("call", CALLS)
def test_without_recording_the_call_is_ours(call):
    t = torch.tensor(1.0, requires_grad=True)
    ours = {"simulated_binary", "polynomial_mutation", "differential_trial"}
    assert not ours & our_operators_in(lambda: CALLS[call](t))
    with torch.no_grad():
        assert ours & our_operators_in(lambda: CALLS[call](t))


@pytest.mark.quick
@pytest.mark.usefixtures("patched")
def test_selected_rows_carry_their_gradients():
    def select(points):
        torch.manual_seed(0)
        costs, min_by = bowl(points), find("evox.algorithms.so.pso_variants.utils:min_by")
        return (
            points[selection.tournament_selection(5, costs)],
            points[selection.tournament_selection_multifit(5, [costs, -costs])],
            selection.select_rand_pbest(0.5, points, costs),
            crossover.DE_differential_sum(5, torch.tensor(2), torch.arange(6), points)[0],
            *selection.nd_environmental_selection(points, points[:, :2], 3)[:2],
            *min_by(points.split(3), costs.split(3)),
        )

    points = torch.rand(6, 4, requires_grad=True)
    assert all(x.requires_grad for x in select(points))
    assert torch.autograd.gradcheck(select, points, check_forward_ad=True)


HYPERPARAMETERS = [
    *(("PSO", key) for key in ("w", "phi_p", "phi_g")),
    ("DE", "differential_weight"),
    ("ODE", "differential_weight"),
]


@pytest.mark.quick
@pytest.mark.parametrize(("name", "key"), HYPERPARAMETERS)
def test_steps_have_evoxs_gradient_for_a_parameter(name, key):
    def derivative():
        algorithm, parameter = standalone(name), evox.core.Parameter(0.4, requires_grad=True)
        setattr(algorithm, key, parameter)
        for _ in range(3):
            algorithm.step()
        return torch.autograd.grad(algorithm.fit.sum(), parameter)[0]

    ours, theirs = on_both_sides(derivative)
    torch.testing.assert_close(ours, theirs)
    assert ours != 0


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("name", "key"), [("PSO", "w"), ("DE", "differential_weight"), ("JaDE", "F_u")]
)
def test_step_of_a_state_has_evoxs_derivative(name, key, mode):
    algorithm = standalone(name)
    step, state = evox.core.use_state(algorithm.step), algorithm.state_dict()
    assert_same_derivative(lambda t: step(state | {key: t * state[key]})["fit"], mode)


@pytest.mark.usefixtures("patched")
def test_compiled_step_has_a_gradient(compiled):
    algorithm = standalone("DE")
    algorithm.differential_weight = weight = evox.core.Parameter(0.4, requires_grad=True)
    compiled(algorithm.step)()
    assert torch.autograd.grad(algorithm.fit.sum(), weight)[0].abs() > 0


@pytest.mark.quick
@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("name", [*STEPPED, "NSGA2", "NSGA3", "RVEA"])
@pytest.mark.parametrize("source", ["points", "problem"])
def test_gradient_reaches_the_first_points_or_the_problem(name, source):
    workflow, scale = make_workflow(name), torch.ones((), requires_grad=True)
    algorithm, evaluate = workflow.algorithm, workflow.problem.evaluate
    if source == "points":
        algorithm.pop = algorithm.pop * scale
    else:
        workflow.problem.evaluate = lambda points: evaluate(points) * scale
    workflow.init_step()
    for _ in range(0 if name == "SHADE" else 2):  # After one step, EvoX's own gives NaN.
        workflow.step()
    assert torch.autograd.grad(algorithm.fit.nansum(), scale)[0].abs() > 0
