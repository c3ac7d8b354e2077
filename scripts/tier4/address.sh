#!/usr/bin/env bash
# The suite under AddressSanitizer, LeakSanitizer and UBSan. Run again, it skips the tests that have passed.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh
# shellcheck source=scripts/variant.sh
source scripts/variant.sh
# shellcheck source=scripts/sanitizers.sh
source scripts/sanitizers.sh

prepare_suite build-address
build_address all
run_sanitized_suite build-address
