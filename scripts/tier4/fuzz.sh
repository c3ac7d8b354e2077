#!/usr/bin/env bash
# fuzz.sh [TARGET...]: three minutes of libFuzzer on each parser, in 2 GiB. Run again, it skips those that have passed.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh
# shellcheck source=scripts/variant.sh
source scripts/variant.sh

build="build-fuzz"
build_variant "$build" "-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all" fuzzer
progress=$(progress_folder "$build")
fuzzer=$build/tests/fuzz/fuzzer
export ASAN_SYMBOLIZER_PATH=/usr/bin/llvm-symbolizer-19 UBSAN_OPTIONS=print_stacktrace=1

search() {
  local target=$1 corpus=$build/corpus/$1 log=$build/corpus/$1.log
  [[ ! -e $progress/$target ]] || return 0
  mkdir -p "$corpus"
  if "$fuzzer" "--target=$target" "--seeds=$corpus" -max_total_time=180 -rss_limit_mb=2048 -timeout=25 \
    "-artifact_prefix=$corpus-" "$corpus" >"$log" 2>&1; then
    echo "$target: $(tail -n 1 "$log")" | tee "$progress/$target"
  else
    echo "$target: a finding, in $log. Repeat it with: $fuzzer --target=$target FILE" >&2
    return 1
  fi
}
export -f search
export build progress fuzzer

if (($# > 0)); then printf '%s\n' "$@"; else "$fuzzer"; fi | xargs -P "$(nproc)" -I{} bash -c 'search {}'
