"""Tells EvoX's algorithms of a failure in terms that their formulas can bear.

Each function runs a step of theirs. Monitors get the costs as they came.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._ops.reduce import nanmax
from ..costs import nan_as_worst

_Step = Callable[[Any], None]


def comparing(theirs: _Step, self: Any) -> None:
    """A NaN counts as inf."""
    _run_translated(theirs, self, nan_as_worst)


def comparing_in_place(theirs: _Step, self: Any) -> None:
    """The same for less time, where a step only copies the costs into `fit`."""
    theirs(self)
    self.fit.nan_to_num_(torch.inf, torch.inf, -torch.inf)


def weighting(theirs: _Step, self: Any) -> None:
    """A failure counts as its generation's worst success. Without any, nothing has weight."""

    def translate(costs: Tensor) -> Tensor:
        costs = costs.to(torch.promote_types(costs.dtype, self.center.dtype))
        is_finite = costs.isfinite()
        worst = nanmax(costs.where(is_finite, torch.nan), 0).values
        return costs.where(is_finite, worst.nan_to_num(0, 0, 0))

    _run_translated(theirs, self, translate)


def _run_translated(step: _Step, algorithm: Any, translate: Callable[[Tensor], Tensor]) -> None:
    """A workflow puts `evaluate` in a subclass, so only an attribute of the object can hide it."""
    attributes, evaluate = algorithm.__dict__, algorithm.evaluate
    is_attribute = "evaluate" in attributes
    attributes["evaluate"] = lambda population: translate(evaluate(population))
    try:
        step(algorithm)
    finally:
        if is_attribute:
            attributes["evaluate"] = evaluate
        else:
            del attributes["evaluate"]
