#!/usr/bin/env bash
# Runs the ordinary binary under qemu-user on x86 processors that lack the newer instruction sets.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cd "$root"
# shellcheck source=scripts/setup.sh
source scripts/setup.sh
# shellcheck source=scripts/emulation.sh
source scripts/emulation.sh

[[ $(uname -m) == x86_64 ]] || fail "old-x86 checks the x86-64 build, so it needs an x86-64 machine"
install_packages binutils python3 qemu-user
./dev build

# Nehalem has no AVX at all, Sandy Bridge has AVX without AVX2, and Haswell has no AVX-512.
for processor in Nehalem SandyBridge; do
  expect_answer portable qemu-x86_64 -cpu "$processor" build/treadle
  expect_refusal avx2 qemu-x86_64 -cpu "$processor" build/treadle
done
expect_answer avx2 qemu-x86_64 -cpu Haswell build/treadle
expect_refusal avx512 qemu-x86_64 -cpu Haswell build/treadle

for set in avx2 avx512 amx; do expect_own_symbols nm build "$set"; done
