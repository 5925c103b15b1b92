"""From the same state, a patched step of PSO or of a DE variant does what EvoX's own does."""

import pytest
import torch

from ..workflows import evox
from . import assert_rows_alike, bowl, needs_evox_1_4, on_both_sides, standalone

# Four kinds of point, from best to worst. The best twentieth ends within the second kind.
KINDS = torch.tensor([[0.5, 0, 0.25], [-0.5, 1, 0], [1, -1, 1.5], [-1.75, 1.5, -1]])
KIND = torch.arange(4).repeat_interleave(torch.tensor([1200, 1200, 17_600, 20_000]))
COUNT = len(KIND)
SHADE = pytest.param("SHADE", marks=needs_evox_1_4)


def by_kind(*values):
    return torch.tensor(values)[KIND]


def one_step(name, **options):
    """The points that it evaluates, and the state that it leaves."""
    asked = []
    algorithm = standalone(name, COUNT, 3, **options)
    algorithm.evaluate = lambda points: asked.append(points) or bowl(points)
    algorithm.pop, algorithm.fit = KINDS[KIND], bowl(KINDS[KIND])
    settings = torch.stack([by_kind(0.5, 0.5, 0.3, 0.95), by_kind(0.5, 0.5, 0.7, 0.05)])
    if name == "JaDE":
        algorithm.F_u, algorithm.CR_u = settings
    if name == "SHADE":
        algorithm.Memory_FCR = settings
    if name == "PSO":
        algorithm.velocity, algorithm.local_best_location = KINDS[3 - KIND] * 2, KINDS[KIND // 2]
        algorithm.local_best_fit = bowl(algorithm.local_best_location)
    algorithm.step()
    return asked, algorithm.state_dict()


@pytest.mark.quick
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("PSO", {}),
        ("PSO", {"w": 0.9, "phi_p": 0.5, "phi_g": 1.75}),
        ("DE", {}),
        ("DE", {"base_vector": "best", "differential_weight": 0.75, "cross_probability": 0.3}),
        ("DE", {"num_difference_vectors": 3, "differential_weight": torch.tensor([1, 0.5, 0.25])}),
        ("ODE", {"cross_probability": 0.5}),
        ("ODE", {"base_vector": "best"}),
        ("JaDE", {}),
        ("JaDE", {"num_difference_vectors": 2}),
        pytest.param("SHADE", {}, marks=needs_evox_1_4),
    ],
    ids=str,
)
def test_step_has_the_same_distribution(name, options):
    def outcomes():
        asked, state = one_step(name, **options)
        moved = [state[key] for key in ("pop", "fit", "velocity") if key in state]
        return torch.column_stack([*asked, *moved])

    ours, theirs = on_both_sides(outcomes)
    for kind in range(4):
        assert_rows_alike(ours[kind == KIND], theirs[kind == KIND])


@pytest.mark.quick
@pytest.mark.parametrize("name", ["DE", "ODE"])
@pytest.mark.parametrize("rate", [-0.5, 1.5])
def test_rate_beyond_0_and_1(name, rate):
    def changed_genes():
        asked, algorithm = [], standalone(name, 2000)
        algorithm.cross_probability, start = evox.core.Parameter(rate), algorithm.pop
        algorithm.evaluate = lambda points: asked.append(points) or bowl(points)
        algorithm.step()
        return ((asked[0] - start).abs() > 1e-5).sum(1).median()

    assert on_both_sides(changed_genes) == (1 if rate < 0 else 4,) * 2


@pytest.fixture
def same_settings(monkeypatch):
    """Both sides then give a point the same weight and rate, whatever else they draw."""
    rand = torch.rand

    def ramp(count, **_):
        return torch.linspace(3, -3, count)

    monkeypatch.setattr(torch, "randn", ramp)
    monkeypatch.setattr(torch, "randn_like", lambda x: ramp(x.shape[-1]).expand_as(x))
    monkeypatch.setattr(torch, "rand", lambda *size, **_: rand(size) if size[1:] else ramp(*size))


GAINS = {
    "some win": torch.linspace(0, 19, 20).sin(),
    "one wins": torch.eye(20)[7] * 2 - 1,
    "all tie": torch.zeros(20),
    "all lose": -torch.ones(20),
    "some fail": torch.tensor([1, torch.nan, 2, -torch.inf]).repeat(5),
    "an infinite gain": torch.tensor([1, torch.inf]).repeat(10),
}


@pytest.mark.quick
@pytest.mark.usefixtures("default_float64", "same_settings")
@pytest.mark.parametrize("name", ["JaDE", SHADE])
@pytest.mark.parametrize("gains", GAINS)
@pytest.mark.parametrize("shift", [0, -2], ids=["any weights", "weights of 0"])
def test_settings_adapt_by_the_same_formula(name, gains, shift):
    def state():
        algorithm = standalone(name, **({"c": 0.3} if name == "JaDE" else {}))
        means = torch.rand(2, 20) + torch.tensor([[shift], [0]])
        if name == "JaDE":
            algorithm.F_u, algorithm.CR_u = means
        else:
            algorithm.Memory_FCR = means
        algorithm.evaluate = lambda points: algorithm.fit - GAINS[gains]
        algorithm.step()
        return {key: x for key, x in algorithm.state_dict().items() if key != "pop"}

    torch.testing.assert_close(*on_both_sides(state), rtol=1e-7, atol=1e-7)


@pytest.mark.quick
@pytest.mark.usefixtures("patched")
def test_shade_learns_in_every_release():
    algorithm = standalone("SHADE", 200)
    for _ in range(3):
        algorithm.step()
    assert (algorithm.Memory_FCR != 0.5).sum(0).tolist() == [2] * 3 + [0] * 197
    assert algorithm.best_index == algorithm.fit.argmin()


@pytest.mark.quick
@pytest.mark.parametrize("leader_cost", [0.0, 1.0, 2.0], ids=["holds", "ties", "loses"])
@pytest.mark.parametrize("is_mapped", [False, True], ids=["eager", "vmap"])
def test_swarm_keeps_the_same_bests(leader_cost, is_mapped):
    def bests():
        swarm = standalone("PSO")
        swarm.fit, swarm.local_best_fit = torch.randint(1, 4, (2, 20)).float()
        swarm.local_best_location, swarm.global_best_location = torch.rand(20, 4), torch.rand(4)
        swarm.global_best_fit = torch.tensor(leader_cost)
        step, state = evox.core.use_state(swarm.step), swarm.state_dict()
        if is_mapped:
            step = torch.vmap(step, randomness="different")
            state = {key: torch.stack([x, x]) for key, x in state.items()}
        return {key: x for key, x in step(state).items() if "best" in key}

    torch.testing.assert_close(*on_both_sides(bests), rtol=0, atol=0)
