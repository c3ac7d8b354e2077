#!/usr/bin/env bash
# 256 connections send 10,000 mixed requests to a server on loopback.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh

install_packages python3
./dev build
TREADLE_BINARY=build/treadle python3 -B tests/server/soak.py
