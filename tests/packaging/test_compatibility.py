"""Models that were saved with an earlier version still load and give the same answers."""

import pytest
import torch

from tests.compatibility import (
    SAVED,
    missing_from_snapshot,
    model,
    registered_schemas,
    snapshot_schemas,
)
from tests.families.pareto.reference import crowding_distance, non_dominate_rank
from tests.support.checks import Match, assert_matches
from tests.support.exporting import needs_torchscript

pytestmark = pytest.mark.quick

# Rows with a NaN used to rank first.
RANKS = {14: lambda x, _: non_dominate_rank(x), 21: lambda x, _: non_dominate_rank(x[:, :2])}
# This call passed nan_last=False, which was the default, and so was not saved.
CONSTRAINED_RANKS = {24: lambda x, _: non_dominate_rank(x, x[:, 2])}
CHANGED_DEFAULTS = {"bool nan_last=False": "bool nan_last=True"}

# Saved answers that were wrong, by position.
CORRECTIONS = {
    "0.2.0": RANKS | CONSTRAINED_RANKS,
    "0.2.0-statistics": RANKS | CONSTRAINED_RANKS,
    "0.1.0": {
        **RANKS,
        # A NaN or an inf used to erase an objective.
        15: lambda x, _: crowding_distance(x),
        22: lambda x, _: crowding_distance(x, x[:, 0] < 1),
    },
}


def load(path):
    return torch.export.load(path).module() if path.suffix == ".pt2" else torch.jit.load(path)


def serves(current, old):
    """Whether `current` is `old`, with at most some more defaulted arguments at the end."""
    head, returns = str(old).split(") -> ")
    for before, after in CHANGED_DEFAULTS.items():
        head = head.replace(before, after)
    current_head, current_returns = str(current).split(") -> ")
    return (
        f"{current_head},".startswith(f"{head}," if old.arguments else head)
        and current_returns == returns
        and all(added.has_default_value() for added in current.arguments[len(old.arguments) :])
    )


@pytest.mark.parametrize(
    ("current", "is_served"),
    [
        ("f.a(Tensor x, int dim=1) -> Tensor", True),
        ("f.a(Tensor x, int dim=1, bool more=False) -> Tensor", True),
        ("f.a(Tensor x, int dim=1, *, bool more=False) -> Tensor", True),
        ("f.a(Tensor x, int dim=1, *, bool more) -> Tensor", False),
        ("f.a(Tensor x, bool more=False, int dim=1) -> Tensor", False),
        ("f.a(Tensor x, int dim=10) -> Tensor", False),
        ("f.a(Tensor x, SymInt dim=1) -> Tensor", False),
        ("f.a(Tensor y, int dim=1) -> Tensor", False),
        ("f.a(Tensor x) -> Tensor", False),
        ("f.a(Tensor x, int dim=1) -> Tensor[]", False),
        ("f.b(Tensor x, int dim=1) -> Tensor", False),
    ],
)
def test_only_defaulted_arguments_may_be_added(current, is_served):
    old = torch._C.parse_schema("f.a(Tensor x, int dim=1) -> Tensor")
    assert serves(torch._C.parse_schema(current), old) == is_served


def test_every_schema_in_the_snapshot_is_still_served():
    registered = registered_schemas()
    lost = [str(old) for old in snapshot_schemas() if not any(serves(s, old) for s in registered)]
    assert not lost


def test_every_registered_schema_is_in_the_snapshot():
    assert not missing_from_snapshot(), "run `python -m tests.compatibility`"


@pytest.mark.parametrize(
    "file", [pytest.param("script.pt", marks=needs_torchscript), "program.pt2"]
)
def test_saved_models_give_their_answers(file):
    folders = sorted(SAVED.iterdir())
    assert folders
    for folder in folders:
        saved = torch.load(folder / "answers.pt")
        results = load(folder / file)(*saved["inputs"])
        answers = [*saved["answers"]]
        for position, correct in CORRECTIONS.get(folder.name, {}).items():
            answers[position] = correct(*saved["inputs"])
        assert_matches(results, answers, Match.UP_TO_ROUNDING, folder.name)


def test_the_model_to_save_next_gives_its_answers():
    assert_matches(model.calls(*model.INPUTS), model.answers(*model.INPUTS), Match.UP_TO_ROUNDING)
