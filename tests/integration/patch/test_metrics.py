"""The replacements of `igd`, `gd` and `hv`."""

import pytest
import torch

from tests.support.checks import refuses

from .twins import assert_twins_agree, call_seeded, find

pytestmark = pytest.mark.quick


@pytest.mark.usefixtures("default_float64")
@pytest.mark.parametrize("objectives", [2, 3, 8])
def test_metrics_are_the_libraries(library, objectives):
    costs, front = torch.rand(60, objectives), torch.rand(90, objectives)
    assert_twins_agree(f"{library}.metrics:gd", costs, front, rtol=1e-9)
    for power in (1, 2):
        assert_twins_agree(f"{library}.metrics:igd", costs, front, power, rtol=1e-9)
    ref = torch.full((objectives,), 1.1)
    assert_twins_agree(f"{library}.metrics:hv", costs, ref, 2000, rtol=1e-12)


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("name", ["igd", "gd", "hv"])
def test_rows_with_a_nan_are_skipped(library, name):
    costs, path = torch.rand(20, 3), f"{library}.metrics:{name}"
    rest = (torch.ones(3), 1000) if name == "hv" else (torch.rand(30, 3),)
    vacant = torch.tensor([[torch.nan] * 3, [-5, torch.nan, -5]])
    expected = call_seeded(path, costs, *rest)
    assert expected > 0
    torch.testing.assert_close(call_seeded(path, torch.cat([vacant, costs]), *rest), expected)


@pytest.mark.usefixtures("patched")
def test_known_answers(library):
    far = torch.tensor([[1000.0, 1000]]).repeat(30, 1)
    assert find(f"{library}.metrics:igd")(far + torch.tensor([0, 2**-10]), far) == 2**-10
    hv, stairs = find(f"{library}.metrics:hv"), torch.tensor([[0, 1], [1, 0]])
    assert hv(stairs, torch.tensor([2, 2]), 20000) == pytest.approx(3, abs=0.05)
    assert hv(stairs[:0], torch.tensor([2, 2])) == hv(stairs, torch.tensor([-1, -1])) == 0


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("name", ["igd", "gd"])
def test_distances_have_gradients(name):
    inputs = [torch.rand(count, 3, dtype=torch.float64, requires_grad=True) for count in (5, 7)]
    assert torch.autograd.gradcheck(find(f"evox.metrics:{name}"), inputs)


@pytest.mark.usefixtures("patched")
def test_bad_arguments_are_refused(library):
    costs = torch.rand(5, 3)
    for name in ("igd", "gd", "hv"):
        with refuses(name, ValueError, "objs"):
            find(f"{library}.metrics:{name}")(costs[None], costs)
    with refuses("hv", ValueError, "ref"):
        find(f"{library}.metrics:hv")(costs, torch.ones(2))
    with refuses("hv", ValueError, "num_sample"):
        find(f"{library}.metrics:hv")(costs, torch.ones(3), 0)


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize(
    ("row", "volume"),
    [
        *(([-1e7, beyond], 5) for beyond in (9, 4)),
        ([-torch.inf, torch.inf], 5),
        ([torch.inf, torch.inf], 5),
        ([-torch.inf, 4 - 1e-6], torch.inf),
    ],
    ids=str,
)
def test_only_rows_within_the_reference_add_volume(library, row, volume):
    costs = torch.tensor([[1, 3], [3, 1], row])
    estimate = find(f"{library}.metrics:hv")(costs, torch.tensor([4.0, 4]), 20000)
    assert estimate == pytest.approx(volume, abs=0.1)


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("scale", [1e-30, 1e20, 6e37])
def test_igd_stays_in_range(scale):
    distance = find("evox.metrics:igd")(torch.tensor([[3.0, 4]]) * scale, torch.zeros(2, 2), 2)
    assert distance / scale == pytest.approx(5)
