#!/usr/bin/env bash
# Installs the last commit by every route in docs/install.md, in new environments, and checks each
# result from outside the checkout. It downloads the newest torch, needs 15 GB, and builds six times.
#   [PYTHON=python3] [TORCH=2.13.0] tools/check_install.sh [empty folder to work in]
set -euo pipefail

python=${PYTHON:-python3}
torch=${TORCH:-2.13.0} # of an older minor version than the newest
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(realpath "${1:-$(mktemp -d)}")
if [ $# = 0 ]; then trap 'rm -rf "$work"' EXIT; fi
cd "$work"
git clone --quiet "$checkout" source
url=git+file://$work/source@$(git -C source rev-parse HEAD)
unset PYTHONPATH
export PIP_CACHE_DIR=$work/pip-cache PIP_QUIET=1 PIP_COMPILE=false

step() { printf '\n== %s\n' "$*"; }
fail() { echo "failed: $*" >&2 && exit 1; }

new_environment() {
  "$python" -m venv --clear "$work/venv"
  export PATH=$work/venv/bin:$PATH
  hash -r
  pip install --upgrade pip
}

# The package works, on the torch version $1 if that is given, and is tied to no build folder.
check_installed() {
  python -W ignore - "${1:-}" <<'PYTHON'
import subprocess, sys
from importlib import metadata
import torch, evox_ops

print(evox_ops.build_info())
assert evox_ops.__file__.startswith(sys.prefix), evox_ops.__file__
assert torch.__version__.startswith(sys.argv[1]), torch.__version__
x = torch.tensor([3.0, torch.nan, -1.0], requires_grad=True)
evox_ops.nanmin(x).values.backward()
assert x.grad.tolist() == [0, 0, 1]
assert evox_ops.reduce(torch.arange(10**6), "sum") == sum(range(10**6))
assert evox_ops.reduce_window(torch.arange(4), 0, "add", (2,)).tolist() == [1, 3, 5]

minor = ".".join(torch.__version__.split(".")[:2])
assert [line for line in metadata.requires("evox_ops") if "torch" in line] == [f"torch=={minor}.*"]
assert "Tag: cp3" in metadata.distribution("evox_ops").read_text("WHEEL")
elf = subprocess.check_output(["readelf", "-Wds", evox_ops.library_path()], text=True)
for unwanted in ("RPATH", "RUNPATH", "python", "UND Py", "UND _Py", "omp.so"):
    assert unwanted not in elf, unwanted
PYTHON
  pip check
}

reinstall() {
  pip uninstall --yes evox_ops
  pip install --no-cache-dir "$@"
  check_installed "$torch"
}

step "a git URL, with no build isolation"
new_environment
pip install "torch==$torch" ninja 'setuptools>=77'
reinstall --no-build-isolation "git+file://$work/source"

step "plain pip install of a folder, which keeps the installed torch"
reinstall ./source

step "the sdist, with no build isolation"
pip install build
python -m build --sdist --no-isolation --outdir dist source >sdist.log 2>&1
tar -xOf dist/*.tar.gz --wildcards '*[0-9]/PKG-INFO' >PKG-INFO
grep -q '^Requires-Dist: torch>=' PKG-INFO || fail "the sdist should accept any supported torch"
grep -qi '^Dynamic: requires-dist' PKG-INFO || fail "the sdist should say that wheels differ"
reinstall --no-build-isolation dist/*.tar.gz

step "a wheel, in a clean environment"
pip wheel --no-build-isolation --no-deps --wheel-dir dist dist/*.tar.gz
new_environment
pip install dist/*.whl
check_installed "${torch%.*}."

# This leaves a wheel for the newest torch in pip's cache, which the next step must not take.
step "plain pip install of a git URL, with no torch installed"
new_environment
pip install "$url"
check_installed

step "another torch, then the command that the import error gives"
pip install "torch==$torch"
! python -c 'import evox_ops' 2>error.txt || fail "the import should have failed"
tail -2 error.txt
grep -q "^ImportError: evox_ops was built for torch .*, but torch $torch" error.txt
bash -c "$(tail -1 error.txt)"
check_installed "$torch"

step "every route works"
