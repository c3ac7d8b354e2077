#!/usr/bin/env bash
# Runs the op harness and training on the CUDA backend, with its kernels compiled for the CPU. It needs no GPU or nvcc.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cd "$root"
# shellcheck source=scripts/setup.sh
source scripts/setup.sh
# shellcheck source=scripts/emulation.sh
source scripts/emulation.sh

[[ $(uname -m) == x86_64 ]] || fail "the CUDA emulator switches threads in x86-64 code, so it needs an x86-64 machine"
install_packages "${build_packages[@]}" "${test_packages[@]}"
cmake -S . -B build-emulator -G Ninja -DTREADLE_CUDA_EMULATOR=ON --log-level=WARNING
ninja -C build-emulator -j "$(nproc)" ops_test backends_cuda_test families_test
build-emulator/tests/ops_test --gtest_brief=1
build-emulator/tests/backends_cuda_test --gtest_brief=1 --gtest_filter='CudaTraining.*'
build-emulator/tests/families_test --gtest_brief=1 --gtest_filter='*GradientsOnCuda*'
