#!/usr/bin/env bash
# Which lines of host code the suite runs. Run again, it skips the tests that have passed. See scripts/gates/line_coverage.py.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh
# shellcheck source=scripts/variant.sh
source scripts/variant.sh

build="build-coverage"
prepare_suite "$build"
# Flags in a mapped file, not counters in memory: threads cannot spoil them, and a killed process keeps its own.
LDFLAGS=-Qunused-arguments build_variant "$build" "-fprofile-instr-generate -fcoverage-mapping -mllvm=-enable-single-byte-coverage -mllvm=-runtime-counter-relocation"
progress=$(progress_folder "$build")
LLVM_PROFILE_FILE=$progress/%m%c.profraw run_suite "$build"
python3 -B scripts/gates/line_coverage.py "$build"
