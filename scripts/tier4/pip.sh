#!/usr/bin/env bash
# Installs the source distribution, and then the last commit by its git URL, each into a new environment, and uses them.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh
root=$PWD

install_packages "${build_packages[@]}" git python3-dev python3-venv
install_python "$cache/python" "${python_packages[@]}"
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
sdist=$("$cache/python/bin/python" -c \
  'import sys; from scikit_build_core.build import build_sdist; print(build_sdist(sys.argv[1]))' "$folder" | tail -n 1)

cd "$folder"
for source in "$folder/$sdist" "git+file://$root"; do
  python3 -m venv --clear environment
  environment/bin/pip install --quiet --no-cache-dir "$source"
  TREADLE_ENVIRONMENT=$folder/environment "$cache/python/bin/python" -B -m pytest -q -p no:cacheprovider \
    "$root/tests/python/test_wheel.py" -k Installed
  echo "pip: $source passed"
done
