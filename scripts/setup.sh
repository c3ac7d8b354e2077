#!/usr/bin/env bash
# What ./dev installs, and how. Sourced.
set -euo pipefail

# shellcheck disable=SC2034  # read by ./dev
build_packages=(
  ca-certificates ccache cmake g++ lld ninja-build
  libcli11-dev libcurl4-openssl-dev libedit-dev libfmt-dev libpcre2-dev libssl-dev libutf8proc-dev nlohmann-json3-dev
)
# shellcheck disable=SC2034
test_packages=(libgtest-dev librapidcheck-dev python3)
lint_packages=(clang-format-19 git python3-venv shellcheck)
python_tools=(mypy==2.5.0 numpy==2.4.6 ruff==0.17.8)

# Outside the checkout, so that every clone shares it.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/treadle
tools=$cache/tools

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    return # not Debian or Ubuntu: CMake names whatever is missing
  fi
  local installed package missing=() elevate=()
  installed=$'\n'$(dpkg-query -W -f '${Package} ${db:Status-Status}\n' "$@" 2>/dev/null || true)$'\n'
  for package in "$@"; do
    [[ $installed == *$'\n'"$package installed"$'\n'* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "dev: packages are missing. As root, run: apt-get install ${missing[*]}" >&2
      exit 1
    fi
    elevate=(sudo)
  fi
  echo "dev: installing ${missing[*]}" >&2
  local apt=("${elevate[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  "${apt[@]}" update </dev/null >&2
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" </dev/null >&2
}

install_linters() {
  install_packages "${lint_packages[@]}"
  # Version 22 skips system headers, which halves its time. Ubuntu 24.04 does not have it.
  if apt-cache show clang-tidy-22 >/dev/null 2>&1; then
    install_packages clang-tidy-22
  else
    install_packages clang-tidy-19
  fi
  if [[ $(cat "$tools/installed" 2>/dev/null) != "${python_tools[*]}" ]]; then
    echo "dev: installing ${python_tools[*]} into $tools" >&2
    python3 -m venv --clear "$tools" >&2
    "$tools/bin/pip" install --quiet "${python_tools[@]}" >&2
    echo "${python_tools[*]}" >"$tools/installed"
  fi
}
