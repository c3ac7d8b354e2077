#!/usr/bin/env bash
# Cross-compiles for 64-bit Arm and tests under qemu-user, on processors with and without the dot-product extension.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cd "$root"
# shellcheck source=scripts/setup.sh
source scripts/setup.sh
# shellcheck source=scripts/emulation.sh
source scripts/emulation.sh

arm_packages=(
  libcli11-dev libfmt-dev libgtest-dev libpcre2-dev libpugixml-dev librapidcheck-dev libutf8proc-dev nlohmann-json3-dev
  zlib1g-dev
)
sysroot=$cache/arm64
build="build-arm64"
export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
with_dot_product=(qemu-aarch64 -cpu neoverse-n1)
without_dot_product=(qemu-aarch64 -cpu cortex-a53)

# apt keeps its lists in a folder of our own, so the host's packages and architectures stay as they are.
unpack_arm_packages() (
  [[ $(cat "$sysroot/installed" 2>/dev/null) != "${arm_packages[*]}" ]] || return 0
  echo "dev: unpacking ${arm_packages[*]} into $sysroot" >&2
  state=$scratch/apt
  mkdir -p "$state/lists/partial"
  cd "$state"
  touch status
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state")
  "${apt[@]}" update </dev/null >&2
  "${apt[@]}" download "${arm_packages[@]}" </dev/null >&2
  rm -rf "$sysroot"
  mkdir -p "$sysroot"
  for package in ./*.deb; do dpkg-deb --extract "$package" "$sysroot"; done
  echo "${arm_packages[*]}" >"$sysroot/installed"
)

# run_tests PROGRAM [FLAG...]: TREADLE_CPU makes every backend that names no instruction set take neon, or fail.
run_tests() {
  echo "running $*"
  TREADLE_CPU=neon "${with_dot_product[@]}" "$build/tests/$1" --gtest_brief=1 --gtest_output="xml:$scratch/$1.xml" "${@:2}"
}

# expect_neon_in PROGRAM: a test that goes through the instruction sets records the backend that it got for each.
expect_neon_in() {
  grep -q 'name="on_neon" value="cpu neon,' "$scratch/$1.xml" || fail "$1 passed, but did not test neon"
  echo "ok: $1 tested neon"
}

install_packages "${build_packages[@]}" "${test_packages[@]}" g++-aarch64-linux-gnu qemu-user
unpack_arm_packages
ln -sfn /usr/include/eigen3 "$sysroot/usr/include/eigen3"
ln -sfn /usr/include/boost "$sysroot/usr/include/boost" # headers alone, the same for every processor
if [[ ! -f $build/build.ninja ]]; then
  cmake -S . -B "$build" -G Ninja --toolchain "$root/cmake/arm64.cmake" -DARM64_SYSROOT="$sysroot" \
    --log-level=WARNING >&2
fi
flock "$build" ninja -C "$build" -j "$(nproc)" ops_test backends_cpu_test engine_test treadle_cli </dev/null >&2

expect_own_symbols aarch64-linux-gnu-nm "$build" neon
expect_answer neon "${with_dot_product[@]}" "$build/treadle"
expect_answer portable "${without_dot_product[@]}" "$build/treadle"
expect_refusal neon "${without_dot_product[@]}" "$build/treadle"

run_tests ops_test
expect_neon_in ops_test
run_tests backends_cpu_test
run_tests engine_test --gtest_filter='*SameAnswer*'
expect_neon_in engine_test
