"""Decides what to replace in the installed releases, before anything is changed."""

import importlib.util
import pkgutil
import re
from functools import partial
from importlib import metadata
from typing import NamedTuple

from .bindings import LIBRARIES, Change
from .redirect import can_redirect, copy_of, is_redirected
from .replacements import FOR_EVOMO, Around, Imported, Replacements, Table, for_evox
from .shared_operators import keep_shared_operators_alive


class Plan(NamedTuple):
    functions: list[Change]  # Each is changed for everyone who holds it.
    imports: list[Change]  # Each changes what one module calls by a name that it imported.
    left: list[str]  # Each says what, and why.


def plan() -> Plan:
    keep_shared_operators_alive()
    try:
        if is_redirected(pkgutil.resolve_name("evox.utils.jit_fix_operator:clamp")):
            return Plan([], [], ["everything, since EvoX is patched already"])
        evox = _plan_library("EvoX", for_evox(_release("EvoX")))
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"evox_ops.patch_evox: needs EvoX 1.3 or later (`pip install evox`), but: {error}"
        ) from error
    evomo = _plan_evomo()
    return Plan(
        evox.functions + evomo.functions, evox.imports + evomo.imports, evox.left + evomo.left
    )


def _plan_evomo() -> Plan:
    """EvoMO is optional, so whatever is wrong with it must not keep EvoX from being patched."""
    try:
        if importlib.util.find_spec("evomo") is None:
            return Plan([], [], [])
        if () < _release("EvoMO") < FOR_EVOMO.tested_releases[0]:
            return Plan([], [], [f"EvoMO, since {_version('EvoMO')} is too old"])
        return _plan_library("EvoMO", FOR_EVOMO)
    except Exception as error:
        return Plan([], [], [f"EvoMO, since looking into it raised {error!r}"])


def _plan_library(name: str, replacements: Replacements) -> Plan:
    if _release(name)[:2] in replacements.tested_releases:
        return _plan_table(replacements.functions | replacements.internals)
    paths, result = ", ".join(replacements.internals), _plan_table(replacements.functions)
    result.left.append(f"{paths}, since they are not tested with {name} {_version(name)}")
    return result


def _plan_table(table: Table) -> Plan:
    result = Plan([], [], [])
    for path, entry in table.items():
        # `evox.metrics.igd` as a whole would resolve to the module of that name.
        owner, _, name = path.rpartition(".")
        theirs = getattr(pkgutil.resolve_name(owner), name)
        if isinstance(entry, Imported):
            result.imports.append(Change(path, theirs, entry.function))
        elif can_redirect(theirs) and theirs.__module__.partition(".")[0] in LIBRARIES:
            ours = partial(entry.function, copy_of(theirs)) if isinstance(entry, Around) else entry
            result.functions.append(Change(path, theirs, ours))
        else:
            result.left.append(f"{path}, since it is not the library's own plain function")
    return result


def _version(package: str) -> str:
    try:
        return metadata.version(package.lower())
    except metadata.PackageNotFoundError:  # A source folder on the path.
        return "of an unknown version"


def _release(package: str) -> tuple[int, ...]:
    """Empty if it is unknown."""
    return tuple(int(number) for number in re.findall(r"\d+", _version(package))[:3])
