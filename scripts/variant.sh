#!/usr/bin/env bash
# Builds with clang's instrumentation, and runs that can resume. Sourced after setup.sh, from the checkout's root.
# shellcheck disable=SC2154  # the lists of packages and the cache are from setup.sh
set -euo pipefail

clang_packages=(clang-19 libclang-rt-19-dev llvm-19)

# build_variant FOLDER FLAGS [TARGET...]: a build of its own, without CUDA.
build_variant() {
  local folder=$1 flags=$2
  shift 2
  install_packages "${build_packages[@]}" "${test_packages[@]}" "${clang_packages[@]}"
  if [[ ! -f $folder/build.ninja ]]; then
    cmake -S . -B "$folder" -G Ninja -DTREADLE_CUDA=OFF -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_COMPILER=clang++-19 \
      -DCMAKE_PROJECT_treadle_INCLUDE="$PWD/cmake/precompile.cmake" -DCMAKE_CXX_FLAGS="-O1 -gline-tables-only $flags" \
      --log-level=WARNING >&2
  fi
  flock "$folder" ninja -C "$folder" -j "$(nproc)" "$@" </dev/null >&2
}

# prepare_suite FOLDER: what the tests need beside the build.
prepare_suite() {
  install_packages "${test_packages[@]}"
  install_python "$cache/python" "${python_packages[@]}"
  install_clients
  install_webgpu "$1"
}

# progress_folder FOLDER: prints where to note what has passed. Any change of the sources empties it.
progress_folder() {
  local sources
  sources=$(git ls-files -z --cached --others --exclude-standard -- ':!*.md' | xargs -0 sha1sum 2>&1 | sha1sum || true)
  if [[ $(cat "$1/progress/sources" 2>/dev/null) != "$sources" ]]; then
    rm -rf "$1/progress"
    mkdir "$1/progress"
    echo "$sources" >"$1/progress/sources"
  fi
  realpath "$1/progress"
}

# run_suite FOLDER [WRAPPER]: the tests that have not yet passed on these sources, but for those that pack or install
# the build. WRAPPER gets the folder, the test's name and its command.
run_suite() {
  local folder=$1 wrapper=${2:-} progress
  progress=$(progress_folder "$folder")
  export folder wrapper progress
  # shellcheck disable=SC2016  # the inner shell expands them
  ctest --test-dir "$folder" -N -E '^(package_|python_wheel)' | sed -n '/(Disabled)/d; s/^ *Test *#[0-9]*: //p' |
    xargs -I{} -P "$(nproc)" bash -c '
    [[ -e $progress/$0 ]] && exit
    if ${wrapper:+"$wrapper" "$folder" "$0"} ctest --test-dir "$folder" -R "^$0$" --output-on-failure --no-tests=error \
      >"$progress/$0.log" 2>&1; then
      touch "$progress/$0" && echo "$0 passed"
    else
      echo "$0 FAILED: see $progress/$0.log" >&2 && false
    fi' {}
}
