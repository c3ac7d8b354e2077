// One token of either scan. A block keeps one head's state in registers: a thread has a patch of eight rows by four
// columns. The key and the query both read the old state, so a token needs one sum across patches.
#pragma once

#include <algorithm>

#include "treadle/backends/cuda/architecture/state_slots.cuh"
#include "treadle/backends/cuda/ptx.cuh"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda {

inline constexpr int patch_rows = 8;
inline constexpr int most_scan_threads = 512;
inline constexpr int most_bands = 32;  // of patch_rows rows

/// Sums over one band's rows, and then over all.
struct Lengths {
  float keys;
  float queries;
  float overlap;
};

struct HeadSums {
  float4 recalled[most_scan_threads];  // [band][column]: the key times the band's rows
  float4 read[most_scan_threads];      // the same for the query
  float4 written[most_scan_threads / 4];
  Lengths lengths[most_bands];
  float squares[most_scan_threads / warp_size];

  /// By the whole block, once every patch has multiplied. A thread with a column leaves what the key writes there, and
  /// gets the query's result.
  __device__ float finish(const ScanArguments& scan, const ScanStep& step, float decay, float value) {
    const int column = static_cast<int>(threadIdx.x);
    const float y = column < scan.value_width ? finish_column(scan, step, decay, value) : 0;
    const float total = warp_sum(y * y);
    if (column % warp_size == 0) squares[column / warp_size] = total;
    __syncthreads();
    return y;
  }

  __device__ float norm_scale(const ScanArguments& scan) const {
    float total = 0;
    for (int warp = 0; warp * warp_size < scan.value_width; ++warp) total += squares[warp];
    return rsqrtf(total / static_cast<float>(scan.value_width) + scan.epsilon);
  }

 private:
  __device__ float finish_column(const ScanArguments& scan, const ScanStep& step, float decay, float value) {
    const int column = static_cast<int>(threadIdx.x);
    float by_key = 0;
    float by_query = 0;
    Lengths all = {};
#pragma unroll 8
    for (int band = 0; band * patch_rows < scan.key_width; ++band) {
      by_key += reinterpret_cast<const float*>(recalled)[band * scan.value_width + column];
      by_query += reinterpret_cast<const float*>(read)[band * scan.value_width + column];
      const Lengths& part = lengths[band];
      all = {all.keys + part.keys, all.queries + part.queries, all.overlap + part.overlap};
    }
    float change = value * step.strength;
    float query_scale = 1;
    if (scan.delta) {
      const float key_scale = rsqrtf(all.keys + scan.unit_epsilon);
      query_scale = rsqrtf((all.queries + scan.unit_epsilon) * static_cast<float>(scan.key_width));
      change = (value - by_key * decay * key_scale) * step.strength * key_scale;
    }
    reinterpret_cast<float*>(written)[column] = change;
    return (by_query * decay + change * all.overlap) * query_scale;
  }
};

__device__ inline void add_scaled(float4& sum, float scale, const float4& x) {
  sum = {fmaf(scale, x.x, sum.x), fmaf(scale, x.y, sum.y), fmaf(scale, x.z, sum.z), fmaf(scale, x.w, sum.w)};
}

class Patch {
 public:
  __device__ Patch(const ScanArguments& scan, int head)
      : quads_(scan.value_width / 4),
        band_(static_cast<int>(threadIdx.x) / quads_),
        quad_(static_cast<int>(threadIdx.x) % quads_),
        exists_(band_ * patch_rows < scan.key_width),
        offset_((int64_t{head} * scan.key_width + band_ * patch_rows) * quads_ + quad_) {}

  __device__ void prefetch(const float* state) const {
    if (!exists_ || quad_ % 2 != 0) return;
#pragma unroll
    for (int row = 0; row < patch_rows; ++row)
      ptx::prefetch(reinterpret_cast<const float4*>(state) + offset_ + row * quads_);
  }

  __device__ void restore(const float* state) {
#pragma unroll
    for (int row = 0; row < patch_rows; ++row) {
      rows_[row] =
          exists_ && state != nullptr ? reinterpret_cast<const float4*>(state)[offset_ + row * quads_] : float4{};
    }
  }

  __device__ void save(float* state) const {
    if (!exists_ || state == nullptr) return;
#pragma unroll
    for (int row = 0; row < patch_rows; ++row) reinterpret_cast<float4*>(state)[offset_ + row * quads_] = rows_[row];
  }

  __device__ void multiply(const float* key, const float* query, HeadSums& sums) {
    if (!exists_) return;
    float4 recalled = {};
    float4 read = {};
    Lengths lengths = {};
#pragma unroll
    for (int row = 0; row < patch_rows; ++row) {
      const float known = key[band_ * patch_rows + row];
      const float asked = query[band_ * patch_rows + row];
      add_scaled(recalled, known, rows_[row]);
      add_scaled(read, asked, rows_[row]);
      lengths = {fmaf(known, known, lengths.keys), fmaf(asked, asked, lengths.queries),
                 fmaf(known, asked, lengths.overlap)};
    }
    sums.recalled[threadIdx.x] = recalled;
    sums.read[threadIdx.x] = read;
    if (quad_ == 0) sums.lengths[band_] = lengths;
  }

  __device__ void update(const float* key, float decay, const HeadSums& sums) {
    if (!exists_) return;
    const float4 written = sums.written[quad_];
#pragma unroll
    for (int row = 0; row < patch_rows; ++row) {
      float4& state = rows_[row];
      state = {state.x * decay, state.y * decay, state.z * decay, state.w * decay};
      add_scaled(state, key[band_ * patch_rows + row], written);
    }
  }

 private:
  int quads_;
  int band_;
  int quad_;
  bool exists_;
  int64_t offset_;  // in float4, within a slot
  float4 rows_[patch_rows];
};

inline int64_t scan_threads(int64_t key_width, int64_t value_width) {
  return divide_up<int64_t>(std::max(key_width / patch_rows * (value_width / 4), value_width), warp_size) * warp_size;
}

}  // namespace treadle::cuda
