#!/usr/bin/env bash
# Makes a new, minimal system of this distribution in $system, which goes when the script ends. Sourced after setup.sh.
set -euo pipefail

fail() {
  echo "$(basename "$0" .sh): $*" >&2
  exit 1
}

((EUID == 0)) || fail "debootstrap and chroot need root"
install_packages debootstrap
system=$(mktemp -d)
export system
trap 'rm -rf --one-file-system "$system"' EXIT
chmod 755 "$system"
# shellcheck disable=SC1091
debootstrap --variant=minbase "$(source /etc/os-release && echo "$VERSION_CODENAME")" "$system" >/dev/null
environment=()
shared_folders=(/dev /sys)

# inside COMMAND...: with only $environment set. The mounts end with the command.
inside() {
  # shellcheck disable=SC2016  # the inner shell expands them
  folders=$(printf '%s\n' "${shared_folders[@]}") unshare --mount-proc="$system/proc" bash -ec '
    while read -r folder; do mount --mkdir --rbind "$folder" "$system$folder"; done <<<"$folders"
    exec chroot "$system" env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root "$@"' - "${environment[@]}" "$@"
}

# expect TEXT COMMAND...
expect() {
  local wanted=$1 output
  shift
  output=$(inside "$@")
  [[ $output == *"$wanted"* ]] || fail "$* did not say \"$wanted\", but: $output"
  echo "$1 says \"$wanted\""
}
