#!/usr/bin/env bash
# Checks the CUDA kernels on a machine that has a GPU, torch, nvcc and pytest. It installs nothing.
#
#   tools/check_on_gpu.sh [STAGE...]     all of the stages below by default
#
# Each stage stops after STAGE_SECONDS. `build` builds in place, and the others need it to have run.
set -euo pipefail
cd "$(dirname "$0")/.."

STAGES=(build values derivatives compile memcheck initcheck bench)
PYTHON=${PYTHON:-python3}
STAGE_SECONDS=${STAGE_SECONDS:-580}
KERNEL_TESTS=(tests/contracts/test_cuda_plans.py tests/contracts/test_values.py)
DERIVATIVE_TESTS=(tests/contracts/test_autograd.py tests/contracts/test_vmap.py tests/contracts/test_registration.py)
COMPILE_TESTS=(tests/contracts/test_compile.py tests/contracts/test_fusion.py)
HUGE=more_than_2_to_the_31

limited() {
  local left=$((deadline - SECONDS))
  timeout "$((left > 0 ? left : 1))" "$@"
}

# Without a GPU every test would be skipped, and the stage would pass.
require_gpu() {
  limited "$PYTHON" -c '
import sys, torch, evox_ops
if not torch.cuda.is_available():
    sys.exit("torch finds no GPU")
if evox_ops.build_info()["cuda"] is None:
    sys.exit("evox_ops has no CUDA kernels; run the stage `build`")'
}

parallel_tests() {
  local workers=()
  if "$PYTHON" -c 'import xdist' 2>/dev/null; then
    workers=(-n "$(($(nproc) < 12 ? $(nproc) : 12))")
  fi
  OMP_NUM_THREADS=1 limited "$PYTHON" -m pytest -q -m cuda "${workers[@]}" "$@"
}

# Without torch's cache, each tensor is an allocation of its own, whose bounds the tool knows.
# Every kernel is watched, since initcheck must see torch's own writes too.
sanitized_tests() {
  PYTORCH_NO_CUDA_MEMORY_CACHING=1 limited compute-sanitizer --tool "$1" --error-exitcode 1 \
    "$PYTHON" -m pytest -q -m cuda "${KERNEL_TESTS[@]}" \
    -k 'test_cuda_plans or (test_large_samples and float32)'
}

run_stage() {
  if [[ $1 != build ]]; then
    require_gpu
  fi
  case $1 in
    build)
      EVOX_OPS_CUDA=1 limited "$PYTHON" setup.py --quiet build_ext --inplace
      EVOX_OPS_CUDA=1 limited "$PYTHON" -m pytest -q tests/packaging/test_cuda_build.py
      ;;
    values)
      local others=("${DERIVATIVE_TESTS[@]}" "${COMPILE_TESTS[@]}")
      parallel_tests -m 'cuda and not inductor' -k "not $HUGE" "${others[@]/#/--ignore=}"
      # These need the GPU's memory to themselves.
      limited "$PYTHON" -m pytest -q -m cuda -k "$HUGE" tests/contracts/test_memory.py
      ;;
    derivatives) parallel_tests "${DERIVATIVE_TESTS[@]}" ;;
    compile) parallel_tests -k 'inductor or test_compile.py or test_fusion.py' ;;
    memcheck | initcheck) sanitized_tests "$1" ;;
    bench) limited "$PYTHON" -m benchmarks --cuda --markdown ;;
  esac
}

for stage in "$@"; do
  if [[ " ${STAGES[*]} " != *" $stage "* ]]; then
    echo "$0: there is no stage '$stage'; the stages are: ${STAGES[*]}" >&2
    exit 2
  fi
done
if (($# == 0)); then
  set -- "${STAGES[@]}"
fi
for stage in "$@"; do
  echo "== $stage"
  deadline=$((SECONDS + STAGE_SECONDS))
  run_stage "$stage"
done
