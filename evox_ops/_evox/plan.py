"""Decides what to replace in the installed releases, before anything is changed."""

import importlib.util
import pkgutil
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from typing import NamedTuple

import torch

from .patch import _Change, _Function
from .replacements import FOR_EVOMO, Replacements, for_evox


class Plan(NamedTuple):
    functions: list[_Change]
    internals: list[_Change]
    left: list[str]  # Each says what, and why.


def plan() -> Plan:
    evox = _plan_evox()
    if not evox.functions:
        return Plan([], [], ["everything, since EvoX is patched already"])
    evomo = _plan_evomo()
    return Plan(
        evox.functions + evomo.functions, evox.internals + evomo.internals, evox.left + evomo.left
    )


def _plan_evox() -> Plan:
    try:
        return _plan_library("EvoX", for_evox(_release("EvoX")))
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"evox_ops.patch_evox: needs EvoX 1.3 or later (`pip install evox`), but: {error}"
        ) from error


def _plan_evomo() -> Plan:
    """EvoMO is optional, so whatever is wrong with it must not keep EvoX from being patched."""
    try:
        if importlib.util.find_spec("evomo") is None:
            return Plan([], [], [])
        if () < _release("EvoMO") < FOR_EVOMO.tested_releases[0]:
            return Plan([], [], [f"EvoMO, since {_version('EvoMO')} is too old"])
        with _keeping_evoxs_operators():
            return _plan_library("EvoMO", FOR_EVOMO)
    except Exception as error:
        return Plan([], [], [f"EvoMO, since looking into it raised {error!r}"])


@contextmanager
def _keeping_evoxs_operators() -> Iterator[None]:
    """Importing EvoMO defines EvoX's ranking operators anew, while EvoX holds handles to them.

    The dispatcher frees an operator when its last registration goes, so this adds an unused one.
    """
    with torch.library._scoped_library("evox", "IMPL") as library:
        for suffix in ("", "_vmap", "_vmap_vmap"):
            name = f"_custom_op__iterative_get_ranks{suffix}"
            library.impl(name, torch.library.fallthrough_kernel, "PrivateUse3")
        yield


def _plan_library(name: str, replacements: Replacements) -> Plan:
    functions = _changes(replacements.functions)
    if _release(name)[:2] in replacements.tested_releases:
        return Plan(functions, _changes(replacements.internals), [])
    paths = ", ".join(replacements.internals)
    return Plan(functions, [], [f"{paths}, since they are not tested with {name} {_version(name)}"])


def _changes(table: dict[str, _Function]) -> list[_Change]:
    changes = []
    for path, ours in table.items():
        # `evox.metrics.igd` as a whole would resolve to the module of that name.
        owner, _, name = path.rpartition(".")
        changes.append(_Change(path, getattr(pkgutil.resolve_name(owner), name), ours))
    return [change for change in changes if change.theirs is not change.ours]


def _version(package: str) -> str:
    try:
        return metadata.version(package.lower())
    except metadata.PackageNotFoundError:  # A source folder on the path.
        return "of an unknown version"


def _release(package: str) -> tuple[int, ...]:
    """Empty if it is unknown."""
    return tuple(int(number) for number in re.findall(r"\d+", _version(package))[:3])
