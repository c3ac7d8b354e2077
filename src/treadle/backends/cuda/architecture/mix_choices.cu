// Decoding through experts, from the activation on. It starts once the routes exist, and reads its weights while the
// kernel before it still runs. What counts is the number of instructions after that one has ended.
#include <algorithm>

#include "treadle/backends/cuda/architecture/grouped_product.h"
#include "treadle/backends/cuda/architecture/route.cuh"
#include "treadle/backends/cuda/linalg/few_tokens.cuh"

namespace treadle::cuda {
namespace {

constexpr int warps = few_token_warps;
constexpr int threads = warps * warp_size;
constexpr int batch_units = 3;  // whose columns of the input a warp loads and rounds together

struct MixMemory {
  RingSlots rings[warps];
  alignas(16) std::byte chunks[warps][batch_units][chunk_bytes];
  RingBarriers barriers[warps];
  float sums[warps][tile_rows];
  int layers[most_chosen];
  float weights[most_chosen];
};

/// One warp's equal share of a tile's units, which are listed [choice][column].
template <bool bulk>
class MixWarp {
 public:
  __device__ __forceinline__ MixWarp(const GroupedProduct& product, int chosen)
      : product_(product),
        memory_(*ptx::dynamic_shared<MixMemory>()),
        warp_(uniform_warp()),
        x_(product.input.x + static_cast<int64_t>(blockIdx.y) * chosen * product.input.width),
        first_(chosen * product.columns * warp_ / warps),
        end_(chosen * product.columns * (warp_ + 1) / warps),
        ring_(memory_.rings[warp_], memory_.barriers[warp_], product.unit_bytes) {}

  /// Once the routes are in shared memory.
  __device__ __forceinline__ void start() {
    look_ahead();
#pragma unroll 1
    for (int stage = 0; stage < ring_.stages(); ++stage) request(stage);
  }

  /// Leaves the warp's sums in shared memory. Unless `live`, it reads nothing and its sums mean nothing.
  template <class Format>
  __device__ __forceinline__ void multiply(bool live) {
    LaneSums sums = {};
    while (first_ < end_) {
      write_chunks<Format::form>(live);
      const int count = live ? min(end_ - first_, batch_units) : 1;
#pragma unroll 1
      for (int i = 0; i < count; ++i) {
        const Operand<Format::form> x(ChunkPieces::load(memory_.chunks[warp_][i]));
        Fragments<Format>(live ? ring_.front() : memory_.rings[warp_].bytes).multiply(x, sums);
        if (live) request(i + ring_.stages());
      }
      if (!live) break;
      first_ += batch_units;
      if (first_ < end_) look_ahead();
    }
    if (const int lane = threadIdx.x % warp_size; lane % 4 == 0) {
      memory_.sums[warp_][lane / 4] = sums[0];
      memory_.sums[warp_][lane / 4 + 8] = sums[2];
    }
  }

 private:
  /// Lane i works out where unit first_ + i is, so that one division serves them all.
  __device__ __forceinline__ void look_ahead() {
    const int unit = first_ + threadIdx.x % warp_size;
    const int choice = unit < end_ ? unit / product_.columns : 0;
    const int column = unit - choice * product_.columns;
    offset_ = unit < end_ ? (memory_.layers[choice] * (product_.rows / tile_rows) + static_cast<int>(blockIdx.x)) *
                                    product_.columns +
                                column
                          : -1;
#pragma unroll
    for (int i = 0; i < batch_units; ++i) {
      const int own = __shfl_sync(all_lanes, choice, i);
      starts_[i] = own * product_.input.width;
      columns_[i] = first_ + i < end_ ? first_ + i - own * product_.columns : product_.columns;
      weights_[i] = memory_.weights[own];
    }
  }

  __device__ __forceinline__ void request(int ahead) {
    const int offset = __shfl_sync(all_lanes, offset_, ahead);
    ring_.request(offset >= 0 ? product_.units + static_cast<int64_t>(offset) * product_.unit_bytes : nullptr);
  }

  /// With the routes' weights in them.
  template <Form form>
  __device__ __forceinline__ void write_chunks(bool live) const {
    ColumnValues<form> values[batch_units];
#pragma unroll
    for (int i = 0; i < batch_units; ++i) {
      values[i] = ColumnValues<form>::load(x_ + starts_[i], live ? product_.input.width : 0, columns_[i]);
    }
#pragma unroll
    for (int i = 0; i < batch_units; ++i) {
      for (float& value : values[i].values) value *= weights_[i];
      write_chunk(values[i], memory_.chunks[warp_][i]);
    }
    __syncwarp();
  }

  const GroupedProduct& product_;
  MixMemory& memory_;
  int warp_;
  const float* x_;
  int first_;
  int end_;
  UnitRing<bulk> ring_;
  int offset_ = -1;  // in units; -1 past the last
  int starts_[batch_units] = {};
  int columns_[batch_units] = {};
  float weights_[batch_units] = {};
};

/// The grid is (tile, token). While the first warp routes, the last rehearses as in few_choices.cu.
template <bool bulk>
__global__ void __launch_bounds__(threads, 2)
    mix_tile(const __grid_constant__ GroupedProduct product, const __grid_constant__ RouteSource source) {
  ptx::let_next_kernel_start();
  if (static_cast<int>(blockIdx.x) * tile_rows >= product.rows) return ptx::wait_for_previous_kernel();
  MixMemory& memory = *ptx::dynamic_shared<MixMemory>();
  MixWarp<bulk> warp(product, source.chosen);
  const int role = uniform_warp();
  if (role == 0) {
    const LaneRoute route = find_routes(source, blockIdx.y);
    memory.layers[threadIdx.x] = route.expert;
    memory.weights[threadIdx.x] = route.weight;
  }
  const bool stores = threadIdx.x < tile_rows;
  const int row = blockIdx.x * tile_rows + threadIdx.x;
  const int64_t at = static_cast<int64_t>(blockIdx.y) * product.rows + row;
  float bias = 0;
  float total = 0;
#pragma unroll 1
  for (int round = role == warps - 1 ? 0 : 1; round < 2; ++round) {
    const bool live = round == 1;
    if (live) {
      __syncthreads();
      warp.start();

#pragma unroll 1
      for (int choice = 0; stores && product.bias != nullptr && choice < source.chosen; ++choice) {
        bias = fmaf(memory.weights[choice], product.bias[memory.layers[choice] * product.rows + row], bias);
      }
      ptx::wait_for_previous_kernel();
      if (stores && product.residual != nullptr) total = product.residual[at];
    }
    with_unit(product.dtype, [&](auto unit) { warp.template multiply<decltype(unit)>(live); });
  }
  __syncthreads();
  if (!stores) return;
  for (const auto& sums : memory.sums) bias += sums[threadIdx.x];
  product.out[at] = total + bias;
}

}  // namespace

void mix_choices(const GroupedProduct& product, const RouteSource& source, const Stream& stream) {
  const int tokens = product.input.tokens / source.chosen;
  // Blocks without a tile hold their places, so that the next kernel also gets one block on each multiprocessor.
  const int blocks = std::max(product.rows / tile_rows, tokens == 1 ? stream.properties.multiprocessors : 0);
  launch(stream.properties.hopper ? mix_tile<true> : mix_tile<false>,
         {.grid = dim3(blocks, tokens), .block = dim3(threads), .shared_bytes = sizeof(MixMemory), .overlap = true},
         stream, product, source);
}

}  // namespace treadle::cuda
