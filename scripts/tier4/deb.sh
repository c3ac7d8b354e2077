#!/usr/bin/env bash
# Installs the .deb into a new, minimal system of this distribution, and uses it there. It needs root.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh

fail() {
  echo "deb: $*" >&2
  exit 1
}

((EUID == 0)) || fail "debootstrap and chroot need root"
install_packages debootstrap
rm -f build/treadle_*.deb
./dev deb
model=HuggingFaceTB/SmolLM2-135M-Instruct
snapshot=$(build/treadle pull "$model")

system=$(mktemp -d)
trap 'rm -rf --one-file-system "$system"' EXIT
chmod 755 "$system"
# shellcheck disable=SC1091
debootstrap --variant=minbase "$(source /etc/os-release && echo "$VERSION_CODENAME")" "$system" >/dev/null
cp build/treadle_*.deb "$system/treadle.deb"
mkdir "$system/hub"
cp -a "${snapshot%/snapshots/*}" "$system/hub"

# The program reads /proc, whose mount ends with the command.
inside() {
  unshare --mount-proc="$system/proc" chroot "$system" env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root \
    DEBIAN_FRONTEND=noninteractive HF_HUB_CACHE=/hub HF_HUB_OFFLINE=1 "$@"
}
add() { inside apt-get -qq -o Dpkg::Use-Pty=0 install -y --no-install-recommends "$@" >/dev/null; }
expect() {
  local wanted=$1 output
  shift
  output=$(inside "$@")
  [[ $output == *"$wanted"* ]] || fail "$* did not say \"$wanted\", but: $output"
  echo "deb: $1 says \"$wanted\""
}

# First with its own dependencies alone.
inside apt-get -qq update
add /treadle.deb
expect "Rayleigh scattering" treadle run "$model" --prompt "Why is the sky blue?" --temperature 0 --max-tokens 16

add bash-completion cmake g++ make zsh
expect "-F _treadle" bash -c 'source /usr/share/bash-completion/bash_completion; _completion_loader treadle; complete -p treadle'
# shellcheck disable=SC2016  # zsh expands it
expect _treadle zsh -fc 'autoload compinit; compinit -D; echo $_comps[treadle]'
inside cmake -S /usr/share/doc/treadle/examples -B /examples >/dev/null
inside cmake --build /examples --target generate >/dev/null
expect "Rayleigh scattering" /examples/generate

inside dpkg --purge treadle >/dev/null
left=$(find "$system/usr" -name '*treadle*')
[[ -z $left ]] || fail "removing the package left $left"
echo "deb: passed"
