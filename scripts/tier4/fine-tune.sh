#!/usr/bin/env bash
# A LoRA teaches a quantized SmolLM2 an output format, and the server follows it. TREADLE_GGUF names a GGUF file to use.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh

install_packages python3
./dev build
TREADLE_BINARY=build/treadle python3 -B tests/server/fine_tune.py
