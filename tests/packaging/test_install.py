"""What the build asks for, and what the import says when a build does not suit the torch at hand.

tools/check_install.sh runs the installs themselves.
"""

import importlib.util
import json
import shlex
import shutil
import site
import sys
from pathlib import Path

import pytest
import torch

import evox_ops
from evox_ops import _build_record

pytestmark = pytest.mark.quick

PACKAGE = Path(evox_ops.__file__).parent
BACKEND = PACKAGE.parent / "tools" / "build_backend.py"


def execute(name, path):
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def add_distribution(folder, name):
    info = folder / f"{name}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    return info


@pytest.fixture
def import_error(tmp_path):
    """Imports a copy of the package that has no library, given what its build record says."""
    package = tmp_path / "evox_ops"
    shutil.copytree(PACKAGE, package, ignore=shutil.ignore_patterns("*.so", "_build_record.*"))

    def attempt(**record):
        if record:
            lines = [f"{key} = {value!r}\n" for key, value in ({"CUDA": None} | record).items()]
            (package / "_build_record.py").write_text("".join(lines))
        with pytest.raises(ImportError) as caught:
            execute("copy_of_evox_ops", package / "__init__.py")
        return str(caught.value)

    yield attempt
    for name in [name for name in sys.modules if name.startswith("copy_of_evox_ops")]:
        del sys.modules[name]


def test_no_build(import_error):
    assert import_error().startswith("evox_ops has not been built")


def test_build_for_another_minor_version(import_error):
    expected = f"evox_ops was built for torch 2.1.2, but torch {torch.__version__} is installed"
    assert import_error(TORCH="2.1.2").startswith(expected)


@pytest.mark.parametrize(("cuda", "expected"), [(None, "no CUDA"), ("12.8", "CUDA 12.8")])
def test_build_for_another_cuda(import_error, monkeypatch, cuda, expected):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    message = import_error(TORCH=_build_record.TORCH, CUDA="13.0")
    assert f"with CUDA 13.0, but torch {torch.__version__} has {expected}." in message


def test_library_that_does_not_load(import_error, monkeypatch):
    """Another patch release, or another minor version of CUDA, is no reason not to try."""
    monkeypatch.setattr(torch.version, "cuda", "13.2")
    version = ".".join([*torch.__version__.split(".")[:2], "99"])
    message = import_error(TORCH=version, CUDA="13.0")
    assert f"built for torch {version}, and its library does not load" in message


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ({"url": "file:///a;b", "dir_info": {}}, "'file:///a;b'"),
        ({"url": "file:///a.tar.gz", "archive_info": {}}, "file:///a.tar.gz"),
        ({"url": "file:///a", "vcs_info": {"vcs": "git", "commit_id": "1f"}}, "git+file:///a@1f"),
        ({"url": "file:///a.whl", "archive_info": {}}, "<path or git URL of the source>"),
        (None, "<path or git URL of the source>"),
    ],
)
def test_command_rebuilds_the_installed_source(import_error, tmp_path, origin, source):
    info = add_distribution(tmp_path, "evox_ops")
    if origin:
        (info / "direct_url.json").write_text(json.dumps(origin))
    command = import_error(TORCH="2.1.2").splitlines()[-1]
    assert shlex.split(command)[0] == sys.executable
    assert command.endswith(f" --no-cache-dir --no-deps --force-reinstall {source}")


def test_command_rebuilds_a_checkout_in_place(import_error, tmp_path):
    (tmp_path / "setup.py").touch()
    (tmp_path / "csrc" / "ops").mkdir(parents=True)
    words = shlex.split(import_error(TORCH="2.1.2").splitlines()[-1])
    assert words[-6:] == [str(tmp_path), "&&", sys.executable, "setup.py", "build_ext", "--inplace"]


@pytest.mark.skipif(not BACKEND.exists(), reason="needs the whole checkout")
@pytest.mark.parametrize("has_torch", [True, False])
def test_isolated_build_fetches_torch_only_if_the_user_has_none(monkeypatch, tmp_path, has_torch):
    importlib.import_module("setuptools.build_meta")
    add_distribution(tmp_path, "torch" if has_torch else "numpy")
    monkeypatch.setattr(site, "getsitepackages", lambda: [str(tmp_path)])
    monkeypatch.setattr(site, "getusersitepackages", lambda: str(tmp_path))
    monkeypatch.setattr(sys, "path", [path for path in sys.path if "-packages" not in path])
    backend = execute("build_backend", BACKEND)
    assert backend.get_requires_for_build_wheel() == ([] if has_torch else ["torch"])
    assert (str(tmp_path) in sys.path) == has_torch
