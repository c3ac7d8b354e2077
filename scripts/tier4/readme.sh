#!/usr/bin/env bash
# Runs the README's first two commands on the last commit, in a new, minimal system of this distribution. It needs root.
# That system shares this one's certificates and compiler cache, and downloads everything else.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh
# shellcheck source=scripts/new_system.sh
source scripts/new_system.sh

install_packages ca-certificates ccache git
git archive --prefix=treadle/ HEAD | tar -x -C "$system"
compiler_cache=$(ccache --get-config cache_dir)
mkdir -p "$compiler_cache"
shared_folders+=("$compiler_cache" /usr/local/share/ca-certificates)
environment=("CCACHE_DIR=$compiler_cache" "CCACHE_MAXSIZE=$(ccache --get-config max_size)" PIP_CERT=/etc/ssl/certs/ca-certificates.crt)

mapfile -t commands < <(grep -m 2 '^\./dev ' README.md)
expect blue bash -c "cd /treadle && ${commands[0]}"
inside bash -c "cd /treadle && ${commands[1]}"
echo "readme: passed"
