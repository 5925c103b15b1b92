"""Says how to rebuild this copy of the package. It is imported only when loading fails."""

import json
import shlex
import sys
from importlib import metadata
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]


def _installed_source() -> str | None:
    """The source that pip built this copy from, as it recorded it (PEP 610)."""
    for distribution in metadata.distributions(name="evox_ops", path=[str(_ROOT)]):
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        if vcs := origin.get("vcs_info"):
            return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
        if "url" in origin and not origin["url"].endswith(".whl"):
            return str(origin["url"])
    return None


def rebuild_command() -> str:
    python = shlex.quote(sys.executable)
    install_tools = f"{python} -m pip install ninja 'setuptools>=77'"
    if (_ROOT / "setup.py").is_file() and (_ROOT / "csrc" / "ops").is_dir():
        root = shlex.quote(str(_ROOT))
        return f"{install_tools} && cd {root} && {python} setup.py build_ext --inplace"
    source = _installed_source()
    # Pip's cache may hold the very wheel that does not load, and its resolver would change torch.
    return (
        f"{install_tools} && {python} -m pip install --no-build-isolation --no-cache-dir --no-deps "
        f"--force-reinstall {shlex.quote(source) if source else '<path or git URL of the source>'}"
    )
