// The op "sum_by_index", which is an embedding's gradient. The rows of each index are counted and then listed, in
// order. A warp adds 64 columns of one list's rows. It loads 32 of them at once, since one token may be a third of a
// text.
#include <algorithm>

#include "treadle/backends/cuda/strided.cuh"

namespace treadle::cuda {
namespace {

constexpr int lane_columns = 4;
constexpr int slice_columns = lane_columns * warp_size;
constexpr int longest_for_warp = 128;

/// Where an index's rows lie. The lists' order varies from run to run, but not that within one.
struct Places {
  int first;
  int last;
  int count;
  int list;
};

struct Totals {
  int listed;
  int long_lists;
};

struct ForgetPlaces {
  __device__ void operator()(int64_t index) const {
    places[index] = {INT32_MAX, -1, 0, 0};
    if (index == 0) *totals = {};
  }

  Places* places;
  Totals* totals;
};

struct FindPlaces {
  __device__ void operator()(int64_t row) const {
    if (!in_range(indices[row], count, outside)) return;
    Places& own = places[indices[row]];
    atomicMin(&own.first, static_cast<int>(row));
    atomicMax(&own.last, static_cast<int>(row));
    atomicAdd(&own.count, 1);
  }

  const int32_t* indices;
  int64_t count;
  Fault outside;
  Places* places;
};

/// A warp for each index.
struct ListRows {
  __device__ void operator()(int64_t thread) const {
    constexpr int batch = 16;
    const int lane = static_cast<int>(thread % warp_size);
    const int64_t index = thread / warp_size;
    const int64_t last = places[index].last;
    if (last < 0) return;
    int end = 0;
    if (lane == 0) {
      end = places[index].list = atomicAdd(&totals->listed, places[index].count);
      if (places[index].count > longest_for_warp) frequent[atomicAdd(&totals->long_lists, 1)] = static_cast<int>(index);
    }
    end = __shfl_sync(all_lanes, end, 0);
    for (int64_t row = places[index].first + lane; row - lane <= last; row += batch * warp_size) {
      int32_t seen[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) seen[i] = row + i * warp_size <= last ? indices[row + i * warp_size] : -1;
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const unsigned matches = __ballot_sync(all_lanes, seen[i] == index);
        if (seen[i] == index) lists[end + __popc(matches & ((1U << lane) - 1))] = static_cast<int>(row) + i * warp_size;
        end += __popc(matches);
      }
    }
  }

  const int32_t* indices;
  Places* places;
  Totals* totals;
  int* lists;
  int* frequent;  // the indices that have long lists
};

using Sums = float[lane_columns];

struct Lists {
  /// The lane's columns of a slice, in the rows of a list from `begin` on, `step` apart.
  __device__ __forceinline__ void add(Sums& sums, const Places& own, int64_t slice, int begin, int step) const {
    constexpr int batch = 4;
    for (int at = begin; at < own.count; at += batch * step) {
      Sums values[batch];
#pragma unroll
      for (int row = 0; row < batch; ++row) {
        const float* from = rows + lists[own.list + min(at + row * step, own.count - 1)] * width;
#pragma unroll
        for (int i = 0; i < lane_columns; ++i) values[row][i] = from[min(column(slice, i), width - 1)];
      }
#pragma unroll
      for (int row = 0; row < batch; ++row) {
#pragma unroll
        for (int i = 0; i < lane_columns; ++i) sums[i] += at + row * step < own.count ? values[row][i] : 0;
      }
    }
  }

  __device__ static int64_t column(int64_t slice, int i) {
    return slice * slice_columns + i * warp_size + threadIdx.x % warp_size;
  }

  const float* rows;
  const Places* places;
  const int* lists;
  int64_t width;
  int64_t slices;
  float* out;
};

struct AddShortLists : Lists {
  __device__ void operator()(int64_t thread) const {
    const int64_t index = thread / warp_size / slices;
    const int64_t slice = thread / warp_size - index * slices;
    const Places own = places[index];
    if (own.count > longest_for_warp) return;
    Sums sums = {};
    add(sums, own, slice, 0, 1);
#pragma unroll
    for (int i = 0; i < lane_columns; ++i) {
      if (column(slice, i) < width) out[index * width + column(slice, i)] = sums[i];
    }
  }
};

struct AddLongLists : Lists {
  __device__ void operator()(int64_t block) const {
    constexpr int warps = most_threads / warp_size;
    __shared__ float of_warps[warps][slice_columns];
    if (block / slices >= totals->long_lists) return;
    const int64_t index = frequent[block / slices];
    const auto warp = static_cast<int>(threadIdx.x / warp_size);
    Sums sums = {};
    add(sums, places[index], block % slices, warp, warps);
#pragma unroll
    for (int i = 0; i < lane_columns; ++i) of_warps[warp][column(0, i)] = sums[i];
    __syncthreads();
    const int64_t at = block % slices * slice_columns + threadIdx.x;
    if (threadIdx.x >= slice_columns || at >= width) return;
    float total = 0;
    for (const auto& of_warp : of_warps) total += of_warp[threadIdx.x];
    out[index * width + at] = total;
  }

  const Totals* totals;
  const int* frequent;
};

}  // namespace

bool sum_by_index_kernel(const Node& node, Kernel& kernel) {
  const Tensor& out = node.outputs[0];
  if (!std::ranges::all_of(node.inputs, is_dense) || out.count() == 0) return false;
  const int64_t count = out.size(0);
  const int64_t width = out.count() / count;
  const int64_t slices = divide_up<int64_t>(width, slice_columns);
  const int64_t most_long_lists = node.inputs[1].count() / (longest_for_warp + 1);
  const Tensor of_indices = kernel.add_workspace(count * int64_t{sizeof(Places)});
  const Tensor of_all = kernel.add_workspace(sizeof(Totals));
  const Tensor of_rows = kernel.add_workspace((node.inputs[1].count() + most_long_lists) * int64_t{sizeof(int)});
  const Fault outside = index_fault(kernel, "sum_by_index");
  kernel.add_launch([=, rows = node.inputs[0], indices = node.inputs[1]](const Stream& stream) {
    auto* places = data<Places>(of_indices);
    auto* totals = data<Totals>(of_all);
    int* listed = data<int>(of_rows);
    int* frequent = listed + indices.count();
    launch_values(stream, count, ForgetPlaces{places, totals});
    launch_values(stream, indices.count(), FindPlaces{data<int32_t>(indices), count, outside, places});
    launch_values(stream, count * warp_size, ListRows{data<int32_t>(indices), places, totals, listed, frequent});
    const Lists lists = {data<float>(rows), places, listed, width, slices, data<float>(out)};
    launch_values(stream, count * slices * warp_size, AddShortLists{lists});
    launch_lines(stream, most_long_lists * slices, int64_t{4} * most_threads, AddLongLists{lists, totals, frequent});
  });
  return true;
}

}  // namespace treadle::cuda
