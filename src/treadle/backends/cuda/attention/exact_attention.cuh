#pragma once

#include "treadle/backends/cuda/attention/rows.cuh"
#include "treadle/backends/cuda/cache/pool.cuh"

namespace treadle::cuda {

template <class Number>
__device__ __forceinline__ float exact_product(const Number* query, DType dtype, const char* key_row, int width) {
  float sum = 0;
  for (int i = 0; i < width; ++i) sum += static_cast<float>(query[i]) * read_value(dtype, key_row, i);
  return sum;
}

/// One warp computes columns [begin, end) of one row's result, in f32. `query[i] * scale` is the scaled query.
///
/// It touches no key that the row does not see. Tensor cores give such a key a weight of 0, which does not remove an
/// infinity, so their kernels call this where a result is not finite.
template <class Number>
__device__ void attend_exactly(const AttentionProblem& problem, int sequence, const Row& row, const Number* query,
                               float scale, int begin, int end) {
  constexpr int each = 4;
  const int lane = threadIdx.x % warp_size;
  const int kv_head = head_of(problem, row) / problem.group;
  const DType dtype = problem.keys.dtype;
  for (int column = begin + lane; column - lane < end; column += each * warp_size) {
    float mixed[each] = {};
    float top = lowest_score;
    float total = 0;
    for (int first = row.first_key; first <= row.last_key; first += warp_size) {
      const int key = min(first + lane, row.last_key);
      const int slot = slot_of(problem, page_of(problem, sequence, key), key);
      const char* key_row = problem.keys.row(slot, kv_head);
      float score = exact_product(query, dtype, key_row, problem.keys.width) * scale;
      if (problem.soft_cap > 0) score = problem.soft_cap * tanhf(score / problem.soft_cap);
      score -= slope_of(problem, row) * static_cast<float>(abs(row.position - key));

      const float next_top = fmaxf(top, warp_max(score));
      const float fade = exp2f(top - next_top);
      const float weight = key == first + lane ? exp2f(score - next_top) : 0;
      top = next_top;
      total = total * fade + warp_sum(weight);
      for (float& sum : mixed) sum *= fade;
#pragma unroll 1
      for (int other = 0; other < warp_size && first + other <= row.last_key; ++other) {
        const char* value_row = problem.values.row(__shfl_sync(all_lanes, slot, other), kv_head);
        const float share = __shfl_sync(all_lanes, weight, other);
        for (int i = 0; i < each; ++i)
          mixed[i] += share * read_value(dtype, value_row, min(column + i * warp_size, end - 1));
      }
    }
    const float factor = normalizer(problem, row, top, total);
    float* result = problem.result + int64_t{row.index} * problem.value_width;
    for (int i = 0; i < each; ++i) {
      if (column + i * warp_size < end) result[column + i * warp_size] = mixed[i] * factor;
    }
  }
}

}  // namespace treadle::cuda
