#!/usr/bin/env bash
# A LoRA's format survives merging, quantizing and `ollama create`. TREADLE_OLLAMA is Ollama's path, if PATH lacks it.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh

if ! ollama=$(command -v "${TREADLE_OLLAMA:-ollama}"); then
  echo "dev: Ollama is not found. Install it (conda-forge has it), and put it in PATH or name it in TREADLE_OLLAMA." >&2
  exit 1
fi
install_packages python3
./dev build
TREADLE_BINARY=build/treadle TREADLE_OLLAMA=$ollama python3 -B tests/server/ollama_chain.py
