#!/usr/bin/env bash
# Checks the CUDA kernels on a machine that has a GPU, torch, nvcc, ninja and pytest-xdist. It
# needs no network. Each command builds in place, and leaves summary.txt and its logs in FOLDER.
#
#   tools/check_on_gpu.sh bench FOLDER      a smoke test of every family, and the benchmark
#   tools/check_on_gpu.sh suite FOLDER      every test that uses the GPU
#   tools/check_on_gpu.sh sanitize FOLDER   compute-sanitizer's memcheck, racecheck and synccheck
#
# LIMIT is the seconds for a whole command, and a stage may take 20 more to stop. DEVICE=cpu
# rehearses one with no GPU and no sanitizer. ROWS keeps the benchmark's rows whose names have it.
# WHEELS is a folder of wheels, such as EvoX's and EvoMO's, which are unpacked under build/.
set -euo pipefail

LIMIT=${LIMIT:-520}
DEVICE=${DEVICE:-cuda}
PYTHON=${PYTHON:-python3}
if [[ $# != 2 || ! $1 =~ ^(bench|suite|sanitize)$ || ! $DEVICE =~ ^(cuda|cpu)$ ||
  ! $LIMIT =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: [LIMIT=seconds] [DEVICE=cuda|cpu] $0 bench|suite|sanitize FOLDER" >&2
  exit 2
fi
mkdir -p "$2"
FOLDER=$(realpath "$2")
SUMMARY=$FOLDER/summary.txt
WHEELS=${WHEELS:+$(realpath "$WHEELS")}
cd "$(dirname "$0")/.."

export PYTHONUNBUFFERED=1
if [[ $DEVICE == cuda ]]; then
  export EVOX_OPS_CUDA=1
  ON_DEVICE=cuda
  TOOLS=(memcheck racecheck synccheck)
  BENCHMARK=(--cuda)
else
  export EVOX_OPS_CUDA=0
  ON_DEVICE='not cuda'
  TOOLS=(none)
  BENCHMARK=(--cuda --stand-in)
fi
PYTEST=(-m pytest -q -rfEs --tb=short --disable-warnings --durations=10)
# Each worker has a context of its own, and these take turns on the GPU.
WORKERS=(-n auto --maxprocesses=4)
# These tests need much of the GPU's memory, and some of them are marked slow.
HUGE='test_huge or more_than_2_to_the_31'
HUGE_TESTS=(tests/contracts/test_memory.py tests/contracts/test_huge.py
  -m "$ON_DEVICE and (slow or not slow)")
SANITIZER=()

# stage NAME PERCENT ARGUMENT... runs Python for up to that share of the time that is left.
# SIGINT stops pytest's workers too, and lets it report. A second one would cut the report short,
# and timeout sends two to its own child, so a shell stands between them.
stage() {
  local name=$1 start=$SECONDS seconds=$(((LIMIT - SECONDS) * $2 / 100)) status=0 verdict
  shift 2
  if ((seconds <= 0)); then
    echo "$name: not run, for lack of time" | tee -a "$SUMMARY"
    return
  fi
  "${SANITIZER[@]}" timeout --signal=INT --kill-after=20 "$seconds" \
    bash -c '"$0" "$@"; exit' "$PYTHON" "$@" >"$FOLDER/$name.log" 2>&1 || status=$?
  # A stage that had to be killed was out of time too.
  if ((status == 137 && SECONDS - start >= seconds)); then
    status=124
  fi
  case $status in
    0) verdict=passed ;;
    124) verdict=interrupted ;;
    *) verdict="failed with status $status" ;;
  esac
  echo "$name: $verdict after $((SECONDS - start)) s: $(tail -n 1 "$FOLDER/$name.log")" |
    tee -a "$SUMMARY"
}

all_passed() {
  ! grep -qv '^[a-z-]*: passed ' "$SUMMARY"
}

bench() {
  stage registration 10 "${PYTEST[@]}" tests/packaging/test_cuda_build.py
  stage smoke 35 "${PYTEST[@]}" "${WORKERS[@]}" -m "$ON_DEVICE and kernels and quick" \
    tests/families tests/contracts/test_values.py
  stage benchmark 100 -m benchmarks "${BENCHMARK[@]}" --markdown --json "$FOLDER/benchmark.json" \
    ${ROWS:+"$ROWS"}
}

suite() {
  export OMP_NUM_THREADS=1
  stage eager 50 "${PYTEST[@]}" "${WORKERS[@]}" -m "$ON_DEVICE and not inductor" -k "not ($HUGE)"
  stage inductor 60 "${PYTEST[@]}" "${WORKERS[@]}" -m "$ON_DEVICE and inductor"
  stage huge 60 "${PYTEST[@]}" "${HUGE_TESTS[@]}" -k "$HUGE"
  stage slow 100 "${PYTEST[@]}" "${WORKERS[@]}" -m "$ON_DEVICE and slow" -k "not ($HUGE)"
}

sanitize_with() {
  if [[ $1 != none ]]; then
    SANITIZER=(compute-sanitizer --tool "$1" --kernel-name kns=evox_ops --target-processes all
      --error-exitcode 1)
  fi
  stage "$1" 60 "${PYTEST[@]}" -m "$ON_DEVICE and kernels" tests/families tests/contracts \
    -k 'test_random.py or cuda_plans or (test_large_samples and float32)'
  # Size adds only the risk of a wrong offset. The sorts would leave no memory for the other tools.
  if [[ $1 == "${TOOLS[0]}" ]]; then
    stage "$1-huge" 100 "${PYTEST[@]}" "${HUGE_TESTS[@]}" -k "($HUGE) and not test_sort"
  fi
}

sanitize() {
  # Without torch's cache, each tensor is an allocation of its own, whose bounds memcheck knows.
  export PYTORCH_NO_CUDA_MEMORY_CACHING=1 OMP_NUM_THREADS=4
  for tool in "${TOOLS[@]}"; do
    sanitize_with "$tool" &
  done
  wait
}

: >"$SUMMARY"
# Without a GPU every test would be skipped, and its stage would pass.
"$PYTHON" -c "import torch; torch.zeros(1, device='$DEVICE')"
if [[ $WHEELS ]]; then
  stage wheels 100 -m pip install --no-index --no-deps --upgrade --target build/wheels "$WHEELS"/*.whl
  export PYTHONPATH=$PWD/build/wheels${PYTHONPATH:+:$PYTHONPATH}
fi
stage build 100 setup.py --quiet build_ext --inplace
all_passed
"$1"
all_passed
