"""The model that is saved next. Those already saved carry their own inputs and answers."""

from math import inf, nan

import torch

from tests.families.elementwise import reference as elementwise
from tests.families.ewm import reference as ewm
from tests.families.pair import reference as pair
from tests.families.pareto import reference as pareto
from tests.families.reduce import reference as reduce
from tests.families.rolling import reference as rolling
from tests.families.search import reference as search
from tests.families.sort import reference as sort
from tests.families.variation import reference as variation
from tests.families.window import reference as window

INPUTS = (
    torch.tensor(
        [
            [0.5, 2.0, -1.0],
            [nan, 1.5, 3.0],
            [0.5, -0.25, 4.0],
            [1.0, 2.5, inf],
            [0.75, 2.0, 0.0],
            [-2.0, 3.0, 0.25],
        ]
    ),
    torch.tensor([2, 0, 1]),
)


def calls(x, labels):
    """Private operators are called as the composites call them, so this pins what they mean."""
    # Per dim: window, stride, low and high padding, base dilation and window dilation.
    geometry = [3, 2, 4, 0, 1, 2, 2, 1, 0, 3, 2, 1]
    least, where_least = torch.ops.evox_ops.nanmin(x, 0)
    most, where_most = torch.ops.evox_ops.nanmax(x, 1, True)
    distances, neighbours = torch.ops.evox_ops.nearest(x, None, 2)
    angles, directions = torch.ops.evox_ops._nearest(x, x[:3] + 1, 3, "angle")
    # As in the tables, these calls of the random operators leave nothing to chance.
    seed, one = labels[0], x[3, 0]
    zero, low, high, donors = 0 * one, x[0] - 1, x[4] + 1.5, torch.stack([labels, 5 - labels] * 3)
    moved, velocity = torch.ops.evox_ops.swarm_step(x, -x, x, x[0], 0.5, 0, 0, low, 2)
    moved_too, velocity_too = torch.ops.evox_ops._swarm_step(
        seed, x, x[4], x[0], x[2], x[5], zero, zero, low, high
    )
    kept, kept_costs, has_won = torch.ops.evox_ops._keep_better(x, x[:, 0], -x, x[:, 2])
    chosen, costs, ranks, crowding = torch.ops.evox_ops._crowded_selection([x[:2], -x[2:]], x, 3)
    return [
        torch.ops.evox_ops.clamp(x, 0.0, x[0]),
        torch.ops.evox_ops.clamp_float(x, 0.25, 2.0),
        torch.ops.evox_ops.clip(x),
        torch.ops.evox_ops.maximum(x, labels),
        torch.ops.evox_ops.minimum_int(labels, 1),
        torch.ops.evox_ops.switch(labels, [x, -x, x[0]]),
        least,
        where_least,
        most,
        where_most,
        torch.ops.evox_ops.reduce(x, "log_sum_exp", [1]),
        torch.ops.evox_ops.lexsort([x, x.isfinite()]),
        torch.ops.evox_ops.randint(labels, labels + 1, [2, 3]),
        torch.ops.evox_ops.reduce_window(x, 1.0, "add", [3, 2], [2, 1], [4, 0, 0, 3], [1, 2]),
        torch.ops.evox_ops.non_dominate_rank(x),
        torch.ops.evox_ops.crowding_distance(x),
        torch.ops.evox_ops._reduce(x, "l2", [1]),
        torch.ops.evox_ops._reduce(x, "nanargmax", [0]),
        torch.ops.evox_ops._lexsort([-x, x > 1], 0),
        torch.ops.evox_ops._randint(labels[0], labels, labels + 1, [2, 3], torch.int16),
        torch.ops.evox_ops._reduce_window(x, x[0, 0], "fmax", geometry),
        torch.ops.evox_ops._non_dominate_rank(x[:, :2]),
        torch.ops.evox_ops._crowding_distance(x, x[:, 0] < 1),
        torch.ops.evox_ops.non_dominate_rank(x, x[:, 0] - 0.5, True),
        torch.ops.evox_ops._non_dominate_rank(x, x[:, 2], False),
        torch.ops.evox_ops.reduce(x, "var", [1], False, 0),
        torch.ops.evox_ops._reduce(x, "std", [0], 1.5),
        torch.ops.evox_ops._window_select(x, x[0, 0], "fmax", geometry)[0],
        distances,
        neighbours,
        angles,
        directions,
        torch.ops.evox_ops.nearest(x, -x, 1, "plus")[0],
        torch.ops.evox_ops.dominance_sum(x, x),
        torch.ops.evox_ops._dominance_sum(x, x - 1, x[:, 1]),
        torch.ops.evox_ops.reduce(x, "mean", [0], False, 1, True),
        torch.ops.evox_ops._reduce(x, "argmin", [0], 1.0, True),
        torch.ops.evox_ops.rolling(x, "std", [3], [0], [1], "SAME", 2),
        torch.ops.evox_ops.rolling(x, "sum", [2], [0], [2], [1, 1]),
        # Per dim: window, stride, and low and high padding.
        torch.ops.evox_ops._rolling(x, "argmax", [1, 0], [2, 1, 1, 0, 3, 2, 0, 2], 2, 1.0),
        torch.ops.evox_ops._rolling_v2(labels, "sum", 2),
        torch.ops.evox_ops.rolling(labels, "max", 2, 0, 1, "CAUSAL", 2),
        torch.ops.evox_ops._rolling_gradient(
            x[:, :2], x[:, 1:2].expand(6, 2), "std", [0], [3, 1, 2, 0], 2, 1.0
        ),
        torch.ops.evox_ops._rolling_tangent(
            x[:, :2], x[:, 1:2].expand(6, 2), "var", [0], [3, 2, 0, 1], 2, 0.5
        ),
        torch.ops.evox_ops.rolling(x, "quantile", 3, 0, 1, "CAUSAL", 1, 1, 0.25),
        torch.ops.evox_ops._rolling(x, "rank", [0], [3, 1, 2, 0], 1, 1.0),
        torch.ops.evox_ops._rolling_picks(x, "median", [1], [2, 1, 1, 0], 1)[0],
        torch.ops.evox_ops.switch(labels, x),
        torch.ops.evox_ops.lexsort(x),
        torch.ops.evox_ops.reduce_window(labels.to(torch.uint8), -1, "and", [2]),
        torch.ops.evox_ops.clamp(x, None, x[0]),
        torch.ops.evox_ops.clamp_float(x, 0.25, None),
        torch.ops.evox_ops.reduce_window(x, 1.0, "multiply", [3, 2], None, "CAUSAL"),
        torch.ops.evox_ops.reduce_window(x, x[0, 0], "fmax", [3, 2], [2, 1], "SAME"),
        torch.ops.evox_ops._spelled_reduce_window(x, 1.0, "add", [3, 2], None, "SAME_LOWER"),
        torch.ops.evox_ops._spelled_rolling(labels, "sum", 2),
        # Only a script can hold pairs.
        torch.ops.evox_ops._spelled_reduce_window(x, 1.0, "add", [3, 2], None, [(4, 0), (0, 3)])
        if torch.jit.is_scripting()
        else torch.ops.evox_ops.reduce_window(x, 1.0, "add", [3, 2], [1, 1], [4, 0, 0, 3]),
        torch.ops.evox_ops._spelled_rolling(x, "max", [2], [0], [1], [[1, 1]], 1)
        if torch.jit.is_scripting()
        else torch.ops.evox_ops._spelled_rolling(x, "max", [2], [0], [1], [1, 1], 1),
        torch.ops.evox_ops._spelled_switch(labels, [0.5, 2.0]),
        torch.ops.evox_ops.tournament([x, x > 1], 2, 90),
        torch.ops.evox_ops.tournament(x, 4, 90),
        torch.ops.evox_ops._tournament(seed, [x > 1], 2, 90, True),
        torch.ops.evox_ops._fair_tournament([-x], 2, 90),
        torch.ops.evox_ops.simulated_binary(x[:5], 0.0),
        torch.ops.evox_ops._simulated_binary(seed, x, zero, x[4]),
        torch.ops.evox_ops.polynomial_mutation(x, low, 2, 0),
        torch.ops.evox_ops.polynomial_mutation(x, 2, 2),
        torch.ops.evox_ops._polynomial_mutation(seed, x, low, high, zero, one),
        torch.ops.evox_ops.differential_trial(x, donors, x[5], 1, -2, high),
        torch.ops.evox_ops._differential_trial(seed, x, donors, x[2], one, low, high),
        moved,
        velocity,
        moved_too,
        velocity_too,
        torch.ops.evox_ops._take_rows([x, -x[:2]], labels * 4 - 1),
        torch.ops.evox_ops._take_rows([x], donors),
        torch.ops.evox_ops._take_rows([x], seed),
        torch.ops.evox_ops._first_front(x),
        kept,
        kept_costs,
        has_won,
        chosen,
        costs,
        ranks,
        crowding,
        torch.ops.evox_ops.rank(x),
        torch.ops.evox_ops._rank(x, 0),
        torch.ops.evox_ops.reduce(x, "count", [0]),
        torch.ops.evox_ops.reduce(x, "median", [1]),
        torch.ops.evox_ops.reduce(x, "quantile", None, False, 1, True, 0.3),
        torch.ops.evox_ops._quantile(x, [0], 0.75, True),
        torch.ops.evox_ops.rolling_pair(x, x[:, 1:2], "corr", 4, 0, 1, "SAME", 3),
        torch.ops.evox_ops.rolling_pair(x, labels, "cov", 2, 1, 1, [1, 1]),
        torch.ops.evox_ops._rolling_pair(x, -x, "slope", 0, [3, 1, 2, 0], 2, 1.0),
        torch.ops.evox_ops._spelled_rolling_pair(x, -x, "cov", 2),
        torch.ops.evox_ops.ewm(x, "std", 0.25, 0, 3),
        torch.ops.evox_ops._ewm(x, "mean", 0.5, 1, 1, torch.float64),
        torch.ops.evox_ops._ewm(x, "old_share", 0.5, 0, 1, torch.float64),
        torch.ops.evox_ops._ewm(x, "new_share", 0.5, 0, 1, torch.float64),
        torch.ops.evox_ops._ewm(x, "old_pairs", 0.5, 0, 1, torch.float64),
        torch.ops.evox_ops._ewm(x, "new_pairs", 0.5, 0, 1, torch.float64),
        torch.ops.evox_ops._ewm(x, "half_deviation", 0.5, 0, 1, torch.float64),
        torch.ops.evox_ops._ewm_carry(x[:, 1], -x[:, 1], 0, True),
    ]


def answers(x, labels):
    """What `calls` must return, from the references."""
    padding, weights = [(4, 0), (0, 3)], x[:, 1:2].expand(6, 2)
    low, high, donors = x[0] - 1, x[4] + 1.5, torch.stack([labels, 5 - labels] * 3)
    return [
        elementwise.clamp(x, 0.0, x[0]),
        elementwise.clamp(x, 0.25, 2.0),
        elementwise.clip(x),
        elementwise.maximum(x, labels),
        elementwise.minimum(labels, 1),
        elementwise.switch(labels, [x, -x, x[0]]),
        *reduce.nanmin(x, 0),
        *reduce.nanmax(x, 1, True),
        reduce.reduce(x, "log_sum_exp", [1]),
        sort.lexsort([x, x.isfinite()]),
        labels.expand(2, 3),
        window.reduce_window(x, 1.0, "add", [3, 2], [2, 1], padding, [1, 2]),
        pareto.non_dominate_rank(x),
        pareto.crowding_distance(x),
        reduce.reduce(x, "l2", [1], keepdim=True),
        reduce.nanmax(x, 0, keepdim=True)[1],
        sort.lexsort([-x, x > 1], 0),
        labels.expand(2, 3).to(torch.int16),
        window.reduce_window(x, x[0, 0], "fmax", [3, 2], [2, 1], padding, [1, 2], [2, 1]),
        pareto.non_dominate_rank(x[:, :2]),
        pareto.crowding_distance(x, x[:, 0] < 1),
        pareto.non_dominate_rank(x, x[:, 0] - 0.5, nan_last=True),
        pareto.non_dominate_rank(x, x[:, 2], nan_last=False),
        reduce.reduce(x, "var", [1], correction=0),
        reduce.reduce(x, "std", [0], keepdim=True, correction=1.5),
        window.reduce_window(x, x[0, 0], "fmax", [3, 2], [2, 1], padding, [1, 2], [2, 1]),
        *search.nearest(x, k=2),
        *search.nearest(x, x[:3] + 1, 3, "angle"),
        search.nearest(x, -x, metric="plus")[0],
        search.dominance_sum(x, x),
        search.dominance_sum(x, x - 1, x[:, 1]),
        reduce.reduce(x, "mean", [0], skip_nan=True),
        reduce.reduce(x, "argmin", [0], keepdim=True, skip_nan=True),
        rolling.rolling(x, "std", 3, 0, 1, "SAME", 2),
        rolling.rolling(x, "sum", 2, 0, 2, [(1, 1)]),
        rolling.rolling(x, "argmax", [3, 2], [0, 1], [2, 1], [(0, 2), (1, 0)], 2),
        rolling.rolling(labels, "sum", 2),
        rolling.rolling(labels, "max", 2),
        rolling.private_gradient(x[:, :2], weights, "std", [0], [3, 1, 2, 0], 2, 1.0),
        rolling.private_tangent(x[:, :2], weights, "var", [0], [3, 2, 0, 1], 2, 0.5),
        rolling.rolling(x, "quantile", 3, 0, 1, "CAUSAL", 1, 1, 0.25),
        rolling.rolling(x, "rank", 3, 0, 1, "CAUSAL", 1),
        rolling.private_picks(x, "median", [1], [2, 1, 1, 0], 1)[0],
        elementwise.switch(labels, [*x]),
        sort.lexsort([*x]),
        window.reduce_window(labels.to(torch.uint8), -1, "and", [2]),
        elementwise.minimum(x, x[0]),
        elementwise.maximum(x, 0.25),
        window.reduce_window(x, 1.0, "mul", [3, 2], None, [(2, 0), (1, 0)]),
        window.reduce_window(x, x[0, 0], "fmax", [3, 2], [2, 1], "SAME"),
        window.reduce_window(x, 1.0, "add", [3, 2], None, "SAME_LOWER"),
        rolling.rolling(labels, "sum", 2),
        window.reduce_window(x, 1.0, "add", [3, 2], None, padding),
        rolling.rolling(x, "max", 2, 0, 1, [(1, 1)], 1),
        elementwise.switch(labels, [0.5, 2.0]),
        variation.best_row([x, x > 1], 2, 90),
        variation.best_row([*x], 4, 90),
        variation.best_row([x > 1], 2, 90),
        variation.best_row([-x], 2, 90),
        x[:4],
        x,
        variation.clamped(x, low, 2, 0),
        variation.clamped(x, 2, 2),
        variation.clamped(x, low, high, 0),
        variation.mutants(x, donors, x[5], 1, -2, high),
        variation.mutants(x, donors, x[2], 1, low, high),
        *variation.drift(x, -x, x, x[0], 0.5, 0, 0, low, 2),
        *variation.drift(x, x[4], x[0], x[2], x[5], 0, 0, low, high),
        variation.take_rows([x, -x[:2]], labels * 4 - 1),
        x[donors],
        x[labels[0]],
        pareto.first_front(x),
        *variation.keep_better(x, x[:, 0], -x, x[:, 2]),
        *variation.crowded_selection([x[:2], -x[2:]], x, 3),
        sort.rank(x),
        sort.rank(x, 0),
        reduce.reduce(x, "count", [0]),
        reduce.reduce(x, "median", [1]),
        reduce.reduce(x, "quantile", skip_nan=True, q=0.3),
        reduce.quantile(x, [0], 0.75, skip_nan=True),
        pair.rolling_pair(x, x[:, 1:2], "corr", 4, 0, 1, "SAME", 3),
        pair.rolling_pair(x, labels, "cov", 2, 1, 1, [(1, 1)]),
        pair.rolling_pair(x, -x, "slope", 3, 0, 1, "CAUSAL", 2),
        pair.rolling_pair(x, -x, "cov", 2),
        ewm.ewm(x, "std", 0.25, 0, 3),
        ewm.private_ewm(x, "mean", 0.5, 1, 1, torch.float64),
        *(ewm.private_ewm(x, name, 0.5, 0, 1, torch.float64) for name in ewm.COEFFICIENTS),
        ewm.carry(x[:, 1], -x[:, 1], 0, True),
    ]
