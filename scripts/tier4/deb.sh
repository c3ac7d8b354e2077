#!/usr/bin/env bash
# Installs the .deb into a new, minimal system of this distribution, and uses it there. It needs root.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh
# shellcheck source=scripts/new_system.sh
source scripts/new_system.sh

rm -f build/treadle_*.deb
./dev deb
model=HuggingFaceTB/SmolLM2-135M-Instruct
snapshot=$(build/treadle pull "$model")

cp build/treadle_*.deb "$system/treadle.deb"
mkdir "$system/hub"
cp -a "${snapshot%/snapshots/*}" "$system/hub"
environment=(DEBIAN_FRONTEND=noninteractive HF_HUB_CACHE=/hub HF_HUB_OFFLINE=1)

add() { inside apt-get -qq -o Dpkg::Use-Pty=0 install -y --no-install-recommends "$@" >/dev/null; }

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
