"""The manual is true: its samples run, its links lead somewhere, and it covers every name."""

import enum
import inspect
import os
import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

import evox_ops
from tests.support import manual
from tests.support.checks import ROOT

OPTIONAL_PACKAGES = ["evox", "jax", "matplotlib", "moocore", "onnx", "onnxruntime", "onnxscript"]
PUBLIC = {
    name: getattr(module, name) for module in (evox_ops, evox_ops.compat) for name in module.__all__
}
FUNCTIONS = [name for name, value in PUBLIC.items() if inspect.isfunction(value)]
# For each other public name, a function in whose section it belongs.
FUNCTION_OF = {
    "BuildInfo": "build_info",
    "DistancesAndIndices": "nearest",
    "EvoxPatch": "patch_evox",
    "ReduceFunction": "reduce",
    "ValuesAndIndices": "nanmin",
    "XAndVelocity": "swarm_step",
    "compat": "reduce_prod",
}
REFERENCE = [
    section
    for page in ("operators.md", "pareto.md", "statistics.md", "variation.md")
    for section in manual.sections(ROOT / "docs" / page)
]


def for_each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def exit_status_of():
    """A sample may patch EvoX or start a process group, so each page gets a process of its own."""
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    with subprocess.Popen(
        [sys.executable, ROOT / "tests/support/script_server.py"],
        env=os.environ | {"PYTHONPATH": search_path},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:

        def run(script):
            print(script, file=server.stdin, flush=True)
            return int(server.stdout.readline())

        yield run


@for_each([page for page in manual.PAGES if manual.as_script(page)])
def test_samples_run(page, tmp_path, exit_status_of):
    source = manual.as_script(page)
    for package in OPTIONAL_PACKAGES:
        if re.search(rf"{package}\b", source) and not find_spec(package):
            pytest.skip(f"needs {package}")
    # A file, since TorchScript reads the source. The suffix keeps evox.md from shadowing EvoX.
    script = tmp_path / f"{page.stem}_md.py"
    script.write_text(source, "utf-8")
    assert exit_status_of(script) == 0, script.with_suffix(".log").read_text()


@for_each(manual.PAGES)
def test_no_sample_escapes_by_its_label(page):
    assert "```" not in manual.prose(page)
    for block in manual.blocks(page):
        assert block.language == "python" or block.language[:2] not in ("", "py"), block


@for_each(manual.PAGES)
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", manual.prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in manual.anchors(target), link


@for_each(manual.PAGES)
def test_make_targets_exist(page):
    makefiles = "".join(path.read_text() for path in [ROOT / "Makefile", *ROOT.glob("tools/*.mk")])
    rules = re.findall(r"^([a-z][\w -]*):(?!=)", makefiles, re.MULTILINE)
    commands = [block.code for block in manual.blocks(page) if block.language in ("sh", "bash")]
    commands += manual.code_spans(manual.prose(page))
    calls = re.findall(r"(?:^|&& )(?:\w+=\S+ )*make ([a-z][\w-]*)", "\n".join(commands), re.M)
    assert set(calls) <= set(" ".join(rules).split())


def signatures_in(section):
    """Each `name(parameters)` that it lists, with one kind of space and of quote."""
    listing = " ".join(section.listing.split()).replace('"', "'")
    return re.findall(r"(?<![\w.])\w+\([^)]*\)", listing)


def signature_of(name):
    parameters = inspect.signature(PUBLIC[name]).parameters.values()
    untyped = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return f"{name}{inspect.Signature(untyped)}"


def section_of(function):
    (section,) = [each for each in REFERENCE if signature_of(function) in signatures_in(each)]
    return section


def test_reference_lists_each_signature_once():
    listed = [signature for section in REFERENCE for signature in signatures_in(section)]
    assert sorted(listed) == sorted(map(signature_of, FUNCTIONS))


@pytest.mark.parametrize("name", [name for name in PUBLIC if name not in FUNCTIONS])
def test_other_name_is_explained_beside_its_function(name):
    section, kind = section_of(FUNCTION_OF[name]), PUBLIC[name]
    assert re.search(rf"\b{name}\b", " ".join([section.listing, *manual.code_spans(section.prose)]))
    if inspect.ismodule(kind):
        return
    if issubclass(kind, enum.Enum):
        members = [member.value for member in kind]
        text = " ".join(re.findall(r"^\|([^|]*)", section.prose, re.MULTILINE))  # First cells.
    else:
        members = inspect.get_annotations(kind) or [key for key in vars(kind) if key[0] != "_"]
        text = section.prose
    assert set(members) <= {span.removesuffix("()") for span in manual.code_spans(text)}
