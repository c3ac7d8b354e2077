#!/usr/bin/env bash
# Shares memory with PyTorch, and compares gradients and optimizers with it. With its CUDA packages it takes several GB.
# TREADLE_TORCH_PYTHON names a Python, of the build's version, that already has torch, NumPy and pytest.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh

./dev test -R '^python_networks$'
if [[ -z ${TREADLE_TORCH_PYTHON:-} ]]; then
  install_python "$cache/pytorch" "${python_packages[@]}" torch==2.16.0
fi
PYTHONPATH=build/python "${TREADLE_TORCH_PYTHON:-$cache/pytorch/bin/python}" -B -m pytest -q -p no:cacheprovider \
  tests/python/with_pytorch.py
