#!/usr/bin/env bash
# wheel.sh BUILD FOLDER: packs what is built in BUILD as a wheel in FOLDER, and compiles nothing.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=scripts/setup.sh
source "$root/scripts/setup.sh"

PATH=$cache/python/bin:$PATH TREADLE_PREBUILT=$(realpath "$1") \
  pip wheel --quiet --no-build-isolation --no-deps --no-index --wheel-dir "$2" "$root" >&2
