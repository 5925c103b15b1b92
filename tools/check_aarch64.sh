#!/usr/bin/env bash
# Cross-compiles the CPU kernels for aarch64, runs them under qemu, and compares their results with
# this machine's. On Debian it needs the packages g++-aarch64-linux-gnu and qemu-user.
set -euo pipefail
cd "$(dirname "$0")/.."

flags=$(cd tools && python3 -c 'import kernels; print(*kernels.COMPILE_FLAGS)')
sources=($(python3 tools/sources.py CPU) $(python3 tools/sources.py SIMD) tests/support/cross/kernels.cpp)

# Builds build/cross/$1/kernels with the compiler $2 and the linker flags $3.
build() {
  local folder=build/cross/$1
  local objects=("${sources[@]/#/$folder/}")
  make --silent -j "${MAX_JOBS:-$(nproc)}" -f - <<MAKEFILE
$folder/kernels: ${objects[*]/%/.o}
	$2 -static ${3:-} \$^ -o \$@
$folder/%.o: % tools/kernels.py
	mkdir -p \$(@D)
	$2 $flags -Werror -Icsrc -MMD -MP -c \$< -o \$@
-include ${objects[*]/%/.d}
MAKEFILE
}

# Only the baseline is compiled and run, though on x86-64 the kernels name the AVX loops too.
build host "${CXX:-c++}" -Wl,--unresolved-symbols=ignore-all
build aarch64 aarch64-linux-gnu-g++
build/cross/host/kernels write | qemu-aarch64 build/cross/aarch64/kernels compare
echo "aarch64 agrees with $(uname -m)"
