#!/usr/bin/env bash
# The builds with sanitizers, and runs that any report fails. Sourced after variant.sh, from the checkout's root.
# shellcheck disable=SC2154  # the list of packages is from variant.sh
set -euo pipefail

lists=$PWD/tests/sanitizers

# The runtime is a shared library, so that Python can preload it.
build_sanitized() {
  install_packages "${clang_packages[@]}"
  LDFLAGS="-shared-libsan -Wl,-rpath,$(clang++-19 -print-resource-dir)/lib/linux" build_variant "$@"
}

# build_address [TARGET...]: build-address serves the suite and the fuzzer.
build_address() {
  build_sanitized build-address "-fsanitize=address,undefined,fuzzer-no-link -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS \
-fsanitize-ignorelist=$lists/unchecked.txt -fsanitize-coverage-allowlist=$lists/parsers.txt" "$@"
}

# sanitizer_options [OPTION]: for every process from here on.
sanitizer_options() {
  local shared="external_symbolizer_path=/usr/bin/llvm-symbolizer-19:${1:-}"
  export ASAN_OPTIONS="$shared:handle_abort=1:check_initialization_order=1:strict_init_order=1"
  export LSAN_OPTIONS="suppressions=$lists/leaks.txt:print_suppressions=0"
  export UBSAN_OPTIONS="$shared:print_stacktrace=1"
  export TSAN_OPTIONS="$shared:suppressions=$lists/races.txt:atexit_sleep_ms=0"
}

# run_reporting FOLDER NAME COMMAND...: fails if the command does, or if any process below it reports, whatever its status.
run_reporting() {
  local reports=$PWD/$1/reports/$2 status=0
  rm -rf "$reports"
  mkdir -p "$reports"
  (sanitizer_options "log_path=$reports/report" && "${@:3}") || status=$?
  rmdir --ignore-fail-on-non-empty "$reports"
  [[ -d $reports ]] || return "$status"
  echo "A sanitizer has reported, in $reports:"
  tail -n +1 "$reports"/*
  return 1
}

# run_sanitized_suite FOLDER
run_sanitized_suite() {
  export -f sanitizer_options run_reporting
  # A sanitizer cannot look into Python's own allocator. The tests that no sanitizer can run look for the variable.
  lists=$lists PYTHONMALLOC=malloc TREADLE_SANITIZED=1 run_suite "$1" run_reporting
}
