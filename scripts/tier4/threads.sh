#!/usr/bin/env bash
# A short soak of a second build, under ThreadSanitizer. A report ends the server, and so fails the soak.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh

install_packages "${build_packages[@]}" python3
build="build-threads"
if [[ ! -f $build/build.ninja ]]; then
  cmake -S . -B "$build" -G Ninja -DTREADLE_TESTS=OFF -DTREADLE_CUDA=OFF -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_CXX_FLAGS="-O1 -g1 -fsanitize=thread" --log-level=WARNING >&2
fi
flock "$build" ninja -C "$build" -j "$(nproc)" treadle_cli </dev/null >&2

export TREADLE_BINARY=$build/treadle TSAN_OPTIONS=halt_on_error=1
python3 -B tests/server/soak.py --requests 600 --connections 64 --skip-memory
