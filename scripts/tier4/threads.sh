#!/usr/bin/env bash
# The suite and a short soak of the server under ThreadSanitizer. Run again, it skips what has passed.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh
# shellcheck source=scripts/variant.sh
source scripts/variant.sh
# shellcheck source=scripts/sanitizers.sh
source scripts/sanitizers.sh

build="build-threads"
prepare_suite "$build"
build_sanitized "$build" -fsanitize=thread
progress=$(progress_folder "$build")
[[ -e $progress/soak ]] || run_reporting "$build" soak env TREADLE_BINARY="$build/treadle" \
  python3 -B tests/server/soak.py --requests 600 --connections 64 --skip-memory
touch "$progress/soak"
run_sanitized_suite "$build"
