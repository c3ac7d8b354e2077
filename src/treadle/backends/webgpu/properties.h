#pragma once

#include <bit>
#include <cstdint>

namespace treadle::webgpu {

inline constexpr int64_t vector_bytes = 16;  // the widest load of a shader

/// What kernels may use on an adapter.
struct Properties {
  static constexpr int64_t binding_alignment = 256;  // the most that any adapter asks

  int64_t binding_bytes = 0;  // the most that a shader sees of one tensor
  int most_threads = 0;       // of a workgroup
  bool f16 = false;
  bool subgroups = false;  // of 8 lanes or more. Products with packed int8 need them too
  bool timestamps = false;
  bool cuts_loops = false;  // lavapipe ends a thread's loops, unannounced, after 65,535 turns in all

  /// How many of a tensor's rows one binding holds. If not all, a power of two, so that pieces of two tensors line up.
  int64_t rows_per_binding(int64_t rows, int64_t row_bytes) const {
    const int64_t fitting = row_bytes == 0 ? rows : (binding_bytes - binding_alignment) / row_bytes;
    if (fitting >= rows) return rows > 0 ? rows : 1;
    return fitting > 0 ? static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(fitting))) : 1;
  }
};

constexpr int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }
constexpr int64_t round_up(int64_t count, int64_t size) { return divide_up(count, size) * size; }

}  // namespace treadle::webgpu
