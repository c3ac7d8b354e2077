#!/usr/bin/env bash
# What ./dev installs, and how. Sourced.
set -euo pipefail

# shellcheck disable=SC2034  # read by ./dev
build_packages=(
  ca-certificates ccache cmake g++ lld ninja-build libboost-dev libopenmpi-dev libeigen3-dev
  libcli11-dev libcurl4-openssl-dev libedit-dev libfmt-dev libpcre2-dev libssl-dev libutf8proc-dev nlohmann-json3-dev
  libpugixml-dev libvulkan-dev zlib1g-dev
)
# shellcheck disable=SC2034
test_packages=(dpkg-dev file libgtest-dev librapidcheck-dev mesa-vulkan-drivers python3 python3-dev python3-venv zsh)
lint_packages=(clang-format-19 git python3-venv shellcheck)
python_tools=(mypy==2.5.0 numpy==2.4.6 ruff==0.17.8)
# shellcheck disable=SC2034  # what builds and tests the Python package
python_packages=(
  nanobind==3.1.0 numpy==2.4.6 pandas==3.1.2 patchelf==0.19.3.0 pytest==9.2.0 scikit-build-core==1.2.1 scikit-learn==1.9.1
)
python_clients=(anthropic==2.25.0 jsonschema==4.26.0 ollama==0.6.5 openai==3.76.1)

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

# install_python FOLDER PACKAGE...: a virtual environment with exactly these.
install_python() {
  local folder=$1
  shift
  [[ $(cat "$folder/installed" 2>/dev/null) != "$*" ]] || return 0
  echo "dev: installing $* into $folder" >&2
  python3 -m venv --clear "$folder" >&2
  "$folder/bin/pip" install --quiet "$@" >&2
  echo "$*" >"$folder/installed"
}

# install_webgpu BUILD: wgpu-native and its headers, unless TREADLE_WEBGPU_PREFIX names a folder that has them.
install_webgpu() {
  local folder=$cache/webgpu packages=(wgpu-native=27.0.4.0 webgpu-headers=0.0.0.2024.11.12.bac5208)
  [[ -z ${TREADLE_WEBGPU_PREFIX:-} && ! -f $folder/lib/libwgpu_native.so ]] || return 0
  if command -v micromamba >/dev/null; then
    echo "dev: installing wgpu-native into $folder" >&2
    if micromamba create --yes --quiet --no-deps --prefix "$folder" -c conda-forge "${packages[@]}" </dev/null >&2; then
      [[ ! -f $1/CMakeCache.txt ]] || touch "$1/CMakeCache.txt" # so that CMake looks again
      return 0
    fi
  elif [[ -f $1/build.ninja ]]; then
    return 0 # it was said at the first build
  fi
  echo "dev: no --device webgpu without wgpu-native 27: install micromamba, or set TREADLE_WEBGPU_PREFIX" >&2
}

install_linters() {
  install_packages "${lint_packages[@]}"
  # Version 22 skips system headers, which halves its time. Ubuntu 24.04 does not have it.
  if apt-cache show clang-tidy-22 >/dev/null 2>&1; then
    install_packages clang-tidy-22
  else
    install_packages clang-tidy-19
  fi
  install_python "$tools" "${python_tools[@]}"
}

# Installing nginx would start it on port 80, so it is only unpacked, with package lists of its own.
unpack_nginx() (
  [[ ! -x $cache/nginx/usr/sbin/nginx ]] && command -v apt-get >/dev/null || return 0
  echo "dev: unpacking nginx into $cache/nginx" >&2
  state=$(mktemp -d)
  trap 'rm -rf "$state"' EXIT
  mkdir -p "$state/lists/partial" "$cache"
  cd "$state"
  apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Dir::State::lists="$state/lists" -o Dir::Cache="$state")
  "${apt[@]}" update </dev/null >&2
  "${apt[@]}" download nginx </dev/null >&2
  dpkg-deb --extract ./nginx_*.deb "$cache/nginx"
)

# What judges the product from outside: the official clients, a schema validator, a proxy and a browser.
install_clients() {
  install_python "$cache/clients" "${python_clients[@]}"
  unpack_nginx
  if grep -qsx ID=debian /etc/os-release; then install_packages chromium; fi # Ubuntu has it only as a snap
}
