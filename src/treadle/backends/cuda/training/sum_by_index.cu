// The op "sum_by_index", which is an embedding's gradient. Each index's first and last place are found first. A warp
// then reads the indices between them, and adds 128 columns of the rows that match, in order.
#include <algorithm>

#include "treadle/backends/cuda/strided.cuh"

namespace treadle::cuda {
namespace {

constexpr int lane_columns = 4;

struct ForgetPlaces {
  __device__ void operator()(int64_t index) const { places[index] = make_int2(INT32_MAX, -1); }

  int2* places;
};

struct FindPlaces {
  __device__ void operator()(int64_t row) const {
    if (!in_range(indices[row], count, outside)) return;
    atomicMin(&places[indices[row]].x, static_cast<int>(row));
    atomicMax(&places[indices[row]].y, static_cast<int>(row));
  }

  const int32_t* indices;
  int64_t count;
  Fault outside;
  int2* places;
};

struct AddRows {
  __device__ void operator()(int64_t thread) const {
    const int lane = static_cast<int>(thread % warp_size);
    const int64_t index = thread / warp_size / slices;
    const int64_t left = (thread / warp_size - index * slices) * lane_columns * warp_size + lane;
    const int2 span = places[index];
    float sums[lane_columns] = {};
    for (int64_t first = span.x; first <= span.y; first += warp_size) {
      unsigned matches = __ballot_sync(all_lanes, first + lane <= span.y && indices[first + lane] == index);
      for (; matches != 0; matches &= matches - 1) {
        const float* row = rows + (first + __ffs(matches) - 1) * width;
#pragma unroll
        for (int i = 0; i < lane_columns; ++i) {
          if (left + i * warp_size < width) sums[i] += row[left + i * warp_size];
        }
      }
    }
#pragma unroll
    for (int i = 0; i < lane_columns; ++i) {
      if (left + i * warp_size < width) out[index * width + left + i * warp_size] = sums[i];
    }
  }

  const float* rows;
  const int32_t* indices;
  const int2* places;
  int64_t width;
  int64_t slices;
  float* out;
};

}  // namespace

bool sum_by_index_kernel(const Node& node, Kernel& kernel) {
  const Tensor& out = node.outputs[0];
  if (!std::ranges::all_of(node.inputs, is_dense) || out.count() == 0) return false;
  const int64_t count = out.size(0);
  const int64_t width = out.count() / count;
  const int64_t slices = divide_up<int64_t>(width, int64_t{lane_columns} * warp_size);
  const Tensor places = kernel.add_workspace(count * int64_t{sizeof(int2)});
  const Fault outside = index_fault(kernel, "sum_by_index");
  kernel.add_launch([=, rows = node.inputs[0], indices = node.inputs[1]](const Stream& stream) {
    launch_values(stream, count, ForgetPlaces{data<int2>(places)});
    launch_values(stream, indices.count(), FindPlaces{data<int32_t>(indices), count, outside, data<int2>(places)});
    launch_values(
        stream, count * slices * warp_size,
        AddRows{data<float>(rows), data<int32_t>(indices), data<int2>(places), width, slices, data<float>(out)});
  });
  return true;
}

}  // namespace treadle::cuda
