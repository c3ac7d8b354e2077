#!/usr/bin/env bash
# faults.sh [CASE...]: kill -9 and a full disk under pull, convert, train and fit. Run again, it skips what has passed.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh
# shellcheck source=scripts/variant.sh
source scripts/variant.sh

install_packages python3 strace
./dev build
progress=$(progress_folder build)
export TREADLE_BINARY=$PWD/build/treadle CUDA_VISIBLE_DEVICES='' TREADLE_WEBGPU=off
cd tests/cli
(($# > 0)) || set -- Pull ConvertToGguf ConvertToApr ConvertToFolder Calibrate Train Fit
for case in "$@"; do
  [[ -e $progress/$case ]] || unshare --map-root-user --mount python3 -B -m unittest "faults.$case"
  touch "$progress/$case"
done
