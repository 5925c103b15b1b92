"""The sources depend on each other in one direction, and no folder is crowded."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

from tests.support.checks import ROOT

pytestmark = pytest.mark.quick

MOST_FILES_IN_A_FOLDER = 16


def files_under(folder, *suffixes):
    paths = (ROOT / folder).rglob("*")
    return [path.relative_to(ROOT) for path in paths if path.suffix in suffixes]


PYTHON = files_under("evox_ops", ".py", ".pyi")
CXX = files_under("csrc", ".h", ".cpp", ".cu")
MODULES = {".".join(path.with_suffix("").parts).removesuffix(".__init__"): path for path in PYTHON}


def read(path):
    return (ROOT / path).read_text("utf-8")


def imports_of(path):
    """Those in functions and for type checkers too."""
    for node in ast.walk(ast.parse(read(path))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            owner = resolve_name(
                "." * node.level + (node.module or ""), ".".join(path.parent.parts)
            )
            for alias in node.names:
                submodule = f"{owner}.{alias.name}"
                yield submodule if submodule in MODULES else owner


def includes_of(path):
    """The compiler looks beside the file first."""
    for name in re.findall(r'^\s*#\s*include "(.+?)"', read(path), re.MULTILINE):
        yield path.parent / name if path.parent / name in CXX else Path("csrc", name)


def assert_no_circle(graph):
    assert graph.keys() & set().union(*graph.values()), "no dependency was found at all"
    TopologicalSorter(graph).prepare()  # Its CycleError lists the circle.


def test_no_import_forms_a_circle():
    assert_no_circle({name: set(imports_of(path)) for name, path in MODULES.items()})


def test_no_include_forms_a_circle():
    assert_no_circle({path: set(includes_of(path)) for path in CXX})


def test_no_folder_is_crowded():
    counts = Counter(path.parent.as_posix() for path in PYTHON + CXX)
    assert not {folder: n for folder, n in counts.items() if n > MOST_FILES_IN_A_FOLDER}
