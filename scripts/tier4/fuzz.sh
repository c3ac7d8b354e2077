#!/usr/bin/env bash
# fuzz.sh [TARGET...]: three minutes of libFuzzer on each parser, in 2 GiB. Run again, it skips those that have passed.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh
# shellcheck source=scripts/variant.sh
source scripts/variant.sh
# shellcheck source=scripts/sanitizers.sh
source scripts/sanitizers.sh

build="build-address"
build_address fuzzer
progress=$(progress_folder "$build")
fuzzer=$build/tests/fuzz/fuzzer
sanitizer_options halt_on_error=1
# Most targets write each input to a file.
TMPDIR=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$TMPDIR"' EXIT

search() {
  local target=$1 corpus=$build/corpus/$1 log=$build/corpus/$1.log
  [[ ! -e $progress/fuzz-$target ]] || return 0
  mkdir -p "$corpus"
  if timeout 600 "$fuzzer" "--target=$target" "--seeds=$corpus" -max_total_time=180 -rss_limit_mb=2048 -timeout=25 \
    -entropic_scale_per_exec_time=1 "-artifact_prefix=$corpus-" "$corpus" >"$log" 2>&1; then
    echo "$target: $(tail -n 1 "$log")" | tee "$progress/fuzz-$target"
  else
    echo "$target: a finding, in $log. Repeat it with: $fuzzer --target=$target FILE" >&2
    return 1
  fi
}
export -f search
export build progress fuzzer TMPDIR HF_HUB_OFFLINE=1

if (($# > 0)); then printf '%s\n' "$@"; else "$fuzzer"; fi | xargs -P "$(nproc)" -I{} bash -c 'search {}'
