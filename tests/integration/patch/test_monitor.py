"""The Pareto front that `EvalMonitor` gives, against one found by comparing every pair."""

import pytest
import torch

from .workflows import evox

pytestmark = [pytest.mark.quick, pytest.mark.usefixtures("patched")]


def monitor_of(points, costs, **options):
    monitor = evox.workflows.EvalMonitor(**{"full_sol_history": True} | options)
    for some_points, their_costs in zip(points.chunk(3), costs.chunk(3), strict=True):
        monitor.post_ask(some_points)
        monitor.pre_tell(their_costs)
    return monitor


@pytest.mark.parametrize("signs", [1, -1, [1, -1, 1]], ids=str)
@pytest.mark.parametrize("deduplicate", [True, False])
def test_front_has_every_undominated_row_with_its_solution(signs, deduplicate):
    points = torch.randint(6, (300, 3)).float()
    points[:, 2] += 10 - points[:, :2].sum(1)
    costs, signs = points.masked_fill(torch.rand(300, 3) < 0.05, torch.nan), torch.tensor(signs)
    monitor = monitor_of(points, costs).set_config(opt_direction=signs)
    real = costs[~costs.isnan().any(1)]
    expected = [row for row in real if not ((real <= row).all(1) & (real < row).any(1)).any()]
    expected = torch.stack(expected).unique(dim=0) if deduplicate else torch.stack(expected)

    solutions, front = monitor.get_pf(deduplicate)
    assert torch.equal(front, expected * signs)
    assert torch.equal(solutions, expected)
    assert torch.equal(monitor.get_pf_fitness(deduplicate), front)
    assert torch.equal(monitor.get_pf_solutions(deduplicate), solutions)


def test_front_of_failures_is_empty():
    monitor = monitor_of(torch.rand(6, 4), torch.full((6, 2), torch.nan))
    assert [x.shape for x in monitor.get_pf()] == [(0, 4), (0, 2)]
    assert monitor.get_pf_fitness().shape == (0, 2)


def test_a_missing_history_or_a_single_objective_is_refused():
    points = torch.rand(6, 2)
    with pytest.raises(ValueError, match=r"get_pf: .*full_sol_history"):
        monitor_of(points, points, full_sol_history=False).get_pf()
    with pytest.raises(ValueError, match=r"get_pf_fitness: .*full_fit_history"):
        monitor_of(points, points, full_fit_history=False).get_pf_fitness()
    with pytest.raises(ValueError, match=r"get_pf: .*objectives"):
        monitor_of(points, points[:, 0]).get_pf()
