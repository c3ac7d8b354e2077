// What the kernels of `Bf16Product` share: the order of their tiles, and how a warp starts and finishes its sums.
//
// mma.sync and wgmma lay sums out alike. A warp has 16 rows, in groups of 8 columns. In each group a lane has four
// sums: two neighbours in row lane / 4, and the two that lie 8 rows below.
#pragma once

#include "treadle/backends/cuda/training/bf16.cuh"
#include "treadle/backends/cuda/training/product_kernels.h"
#include "treadle/backends/cuda/training/product_powers.cuh"

namespace treadle::cuda {

struct TilePlace {
  int row;
  int column;
};

/// Tiles go down each column of a band of rows, so that the tiles of one moment
/// share their factors in L2.
__device__ __forceinline__ TilePlace place_in_bands(int tile, int down, int across, int band) {
  const int band_top = tile / (band * across) * band;
  const int in_band = tile - band_top * across;
  const int height = min(band, down - band_top);
  return {band_top + in_band % height, in_band / height};
}

struct InnerRange {
  __device__ int steps() const { return divide_up(end - begin, product_depth); }

  int begin;
  int end;
};

__device__ __forceinline__ InnerRange range_of_part(const Bf16Product& product, const InnerParts& parts, int part) {
  if (product.part_starts != nullptr) return {product.part_starts[part], product.part_starts[part + 1]};
  const auto inner = static_cast<int>(product.sizes.inner);
  return {min(inner, part * parts.depth), min(inner, (part + 1) * parts.depth)};
}

/// Where a warp's sums begin.
struct Corner {
  int top = 0;
  int left = 0;
  int part = 0;
};

template <int Groups>
class LanePairs {
 public:
  __device__ LanePairs(const Bf16Product& product, const Corner& corner)
      : row_(corner.top + static_cast<int>(threadIdx.x % warp_size / 4)),
        column_(corner.left + static_cast<int>(threadIdx.x % 4 * 2)),
        rows_(static_cast<int>(product.sizes.rows)),
        columns_(static_cast<int>(product.sizes.columns)) {}

  /// Calls visit(the index of a pair's first sum, its place in `matrix`, how many values its row has from there on).
  /// Below the last row, that is as if the padding had ended too.
  template <class T, class Visit>
  __device__ __forceinline__ void for_each(T* matrix, int64_t stride, const Visit& visit) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      T* first = matrix + (row_ + half * 8) * stride + column_;
      const int inside = row_ + half * 8 < rows_ ? columns_ - column_ : -8;
#pragma unroll
      for (int group = 0; group < Groups; ++group) visit(group * 4 + half * 2, first + group * 8, inside - group * 8);
    }
  }

 private:
  int row_;
  int column_;
  int rows_;
  int columns_;
};

/// `Paired` promises that pairs of f32 are aligned, and lie wholly inside or outside.
template <bool Paired>
__device__ __forceinline__ float2 read_pair(const float* from, int inside) {
  if constexpr (Paired) return inside > 0 ? *reinterpret_cast<const float2*>(from) : make_float2(0, 0);
  return make_float2(inside > 0 ? from[0] : 0, inside > 1 ? from[1] : 0);
}

__device__ __forceinline__ uint32_t read_rounded_pair(const Bf16* from, int inside) {
  return inside > 0 ? *reinterpret_cast<const uint32_t*>(from) : 0;
}

__device__ __forceinline__ float half_of_pair(uint32_t pair, int which) {
  return __uint_as_float(which == 0 ? pair << 16 : pair & 0xFFFF0000U);
}

/// Sums begin as the addend and the bias: so those are read early, and into no other registers.
template <int Groups, bool Paired>
__device__ __forceinline__ void start_sums(float* sums, const Bf16Product& product, const Corner& corner) {
  const LanePairs<Groups> pairs(product, corner);
  if (product.addend != nullptr) {
    pairs.for_each(product.addend, product.out_stride, [&](int i, const float* from, int inside) {
      const float2 pair = read_pair<Paired>(from, inside);
      sums[i] = pair.x;
      sums[i + 1] = pair.y;
    });
  } else if (product.rounded_addend != nullptr) {
    pairs.for_each(product.rounded_addend, product.rounded_stride, [&](int i, const Bf16* from, int inside) {
      const uint32_t pair = read_rounded_pair(from, inside);
      sums[i] = half_of_pair(pair, 0);
      sums[i + 1] = half_of_pair(pair, 1);
    });
  } else {
#pragma unroll
    for (int i = 0; i < Groups * 4; ++i) sums[i] = 0;
  }
  if (product.bias == nullptr) return;
  const int column = corner.left + static_cast<int>(threadIdx.x % 4 * 2);
  const int inside = static_cast<int>(product.sizes.columns) - column;
#pragma unroll
  for (int group = 0; group < Groups; ++group) {
    const float2 pair = read_pair<Paired>(product.bias + column + group * 8, inside - group * 8);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[group * 4 + i] += i % 2 == 0 ? pair.x : pair.y;
  }
}

/// x logistic(linear x + cubic x^3), which is SiLU or GELU's form with tanh.
class LogisticGate {
 public:
  __device__ explicit LogisticGate(Activation function)
      : linear_(function == Activation::silu ? 1 : 1.595769122f),
        cubic_(function == Activation::silu ? 0 : 1.595769122f * 0.044715f) {}

  __device__ float value(float x) const { return x * share(x); }

  __device__ float slope(float x) const {
    const float open = share(x);
    return fmaf(fmaf(-open, open, open) * x, fmaf(3 * cubic_, x * x, linear_), open);
  }

 private:
  __device__ float share(float x) const {
    constexpr float exponent = -1.442695041f;
    return __fdividef(1, 1 + ptx::exp2(x * fmaf(exponent * cubic_, x * x, exponent * linear_)));
  }

  float linear_;
  float cubic_;
};

/// The `Memory` of `finish_sums` in which each lane reads and writes its own pairs.
template <int Groups>
class OwnPairs {
 public:
  __device__ OwnPairs(const Bf16Product& product, const Corner& corner)
      : corner(corner), product_(product), pairs_(product, corner) {}

  __device__ __forceinline__ void read_before(uint32_t (&values)[Groups * 2]) const {
    pairs_.for_each(product_.before, product_.rounded_stride,
                    [&](int i, const Bf16* from, int inside) { values[i / 2] = read_rounded_pair(from, inside); });
  }

  __device__ __forceinline__ void write_rounded(bool is_before, const uint32_t (&values)[Groups * 2]) const {
    const int in_group = static_cast<int>(threadIdx.x % 4 * 2);
    Bf16* matrix = is_before ? product_.before : product_.rounded;
    pairs_.for_each(matrix, product_.rounded_stride, [&](int i, Bf16* to, int inside) {
      if (inside + in_group > 0) *reinterpret_cast<uint32_t*>(to) = values[i / 2];
    });
  }

  __device__ __forceinline__ void write_floats(const float* sums) const {
    float* out = product_.out + corner.part * product_.sizes.rows * product_.out_stride;
    pairs_.for_each(out, product_.out_stride, [&](int i, float* to, int inside) {
      if (inside > 0) to[0] = sums[i];
      if (inside > 1) to[1] = sums[i + 1];
    });
  }

  Corner corner;

 private:
  const Bf16Product& product_;
  LanePairs<Groups> pairs_;
};

/// `finish` is the product's, and may be a constant.
template <int Groups, class Memory>
__device__ __forceinline__ void finish_sums(float* sums, const Bf16Product& product, Finish finish, Memory&& memory) {
  const LogisticGate gate(product.function);
  uint32_t rounded[Groups * 2];
  if (finish == Finish::activate) {
    if (product.before != nullptr) {
#pragma unroll
      for (int i = 0; i < Groups * 2; ++i) rounded[i] = round_pair(sums[2 * i], sums[2 * i + 1]);
      memory.write_rounded(true, rounded);
    }
#pragma unroll
    for (int i = 0; i < Groups * 4; ++i) sums[i] = gate.value(sums[i]);
  } else if (finish == Finish::times_slope) {
    memory.read_before(rounded);
#pragma unroll
    for (int i = 0; i < Groups * 4; ++i) sums[i] *= gate.slope(half_of_pair(rounded[i / 2], i % 2));
  } else if (finish == Finish::exponentiate) {
    if constexpr (Groups * 8 == powers_width) exponentiate(sums, product, memory.corner.top, memory.corner.left);
  }
  if (product.out != nullptr) memory.write_floats(sums);
  if (product.rounded == nullptr) return;
#pragma unroll
  for (int i = 0; i < Groups * 2; ++i) rounded[i] = round_pair(sums[2 * i], sums[2 * i + 1]);
  memory.write_rounded(false, rounded);
}

}  // namespace treadle::cuda
