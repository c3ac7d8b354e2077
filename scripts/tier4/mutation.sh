#!/usr/bin/env bash
# mutation.sh [--seed N] [--count N]: see scripts/gates/mutation.py.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh

install_packages "${build_packages[@]}" "${test_packages[@]}" git
install_clients
mkdir -p build-mutation
install_webgpu build-mutation/source/build
flock build-mutation python3 -B scripts/gates/mutation.py "$@"
