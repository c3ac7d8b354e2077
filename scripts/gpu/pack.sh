#!/usr/bin/env bash
# Packs the binary, the device's tests and the benchmark for a GPU machine without network. `./dev pack-gpu` runs it.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
archive=$(realpath "${1:-$root/build-gpu/treadle-gpu.tar.xz}" --canonicalize-missing)
cd "$root"
# shellcheck source=scripts/setup.sh
source scripts/setup.sh

tests=(ops_test backends_cuda_test backends_webgpu_test families_test encoders_test)
install_packages "${build_packages[@]}" "${test_packages[@]}"
install_webgpu "$root/build-gpu"
# A folder of its own, since build/ may be set to one card.
cmake -S . -B build-gpu -G Ninja -DTREADLE_CUDA=ON --log-level=WARNING >&2
ninja -C build-gpu -j "$(nproc)" treadle_cli kernels compare_layers "${tests[@]}" >&2

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
pack=$staging/treadle-gpu
mkdir -p "$pack/build/tests" "$pack/build/bench"
cp -r --parents bench/*.py tests/fixtures LICENSE "$pack"
strip -o "$pack/build/treadle" build-gpu/treadle
strip -o "$pack/build/bench/compare_layers" build-gpu/bench/compare_layers
if [[ -f build-gpu/libtreadle_mpi.so ]]; then
  cp build-gpu/libtreadle_mpi.so "$pack/build"
fi
strip -o "$pack/build/bench/kernels" build-gpu/bench/kernels
for test in "${tests[@]}"; do
  strip -o "$pack/build/tests/$test" "build-gpu/tests/$test"
done
wgpu=${TREADLE_WEBGPU_PREFIX:-$cache/webgpu}/lib/libwgpu_native.so
if [[ -f $wgpu ]]; then # each program looks beside itself
  cp "$wgpu" "$pack/build"
  ln -s ../libwgpu_native.so "$pack/build/tests"
fi
model=$(build-gpu/treadle pull HuggingFaceTB/SmolLM2-135M-Instruct)
python3 scripts/gpu/cut_model.py "$model" "$pack/build/cut-model"
cp -L "$(build-gpu/treadle pull openai-community/gpt2)/tokenizer.json" "$pack/build/gpt2-tokenizer.json"

# The name chooses the compression. The programs share most of their code, which only a long dictionary sees.
XZ_OPT=--lzma2=preset=1,dict=128MiB tar -caf "$staging/archive-${archive##*/}" -C "$staging" treadle-gpu
mv "$staging/archive-${archive##*/}" "$archive"
echo "Wrote $archive. Unpack it on the GPU machine, and run: python3 treadle-gpu/bench/gpu_check.py"
