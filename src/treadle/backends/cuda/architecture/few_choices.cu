// Decoding through experts. The first kernel cannot read a weight before the router has ended. It lets the second start
// only after that, so the second finds its routes and reads its weights while the first still runs.
#include <algorithm>

#include "treadle/backends/cuda/architecture/grouped_result.cuh"
#include "treadle/backends/cuda/architecture/route.cuh"
#include "treadle/backends/cuda/linalg/few_tokens.cuh"
#include "treadle/backends/cuda/linalg/format_sets.cuh"

namespace treadle::cuda {
namespace {

constexpr int warps = few_token_warps;
constexpr int threads = warps * warp_size;

/// The grid is (run of tiles, choice, token).
template <FormatSet set, bool bulk>
__global__ void __launch_bounds__(threads, 2)
    multiply_each_choice(const __grid_constant__ GroupedProduct product, const __grid_constant__ RouteSource source) {
  const int tiles = product.rows / tile_rows;
  const int first_tile = tiles * blockIdx.x / gridDim.x;
  const int end_tile = tiles * (blockIdx.x + 1) / gridDim.x;
  ProductInput input = product.input;
  input.x += static_cast<int64_t>(blockIdx.z) * input.width;
  input.tokens = 1;
  float* out = product.out + static_cast<int64_t>(blockIdx.z * gridDim.y + blockIdx.y) * product.rows;
  ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();

  const int layer = find_expert(source, blockIdx.z, blockIdx.y);
  const int64_t skipped = product.tile_offset(layer, first_tile);
  FewTokenBlock<true, bulk> block({.units = product.units + skipped,
                                   .up_units = product.up_units != nullptr ? product.up_units + skipped : nullptr,
                                   .tiles = end_tile - first_tile,
                                   .columns = product.columns,
                                   .unit_bytes = product.unit_bytes},
                                  1);
  for (; block.has_pass(); block.next_pass()) {
    const auto place = block.place();
    const int row = first_tile * tile_rows + place.row;
    const RowResult upper(product, layer, row);
    const RowResult lower(product, layer, row + 8);
    with_unit_in<set>(product.dtype, [&](auto unit) { block.template multiply<decltype(unit)>(input, nullptr); });
    LaneSums sums = {};
    LaneSums up_sums = {};
    block.read_sums(input, sums, up_sums);
    if (!place.exists) continue;
    out[row] = upper(sums[0], up_sums[0]);
    out[row + 8] = lower(sums[2], up_sums[2]);
  }
}

struct MixMemory {
  RingSlots rings[warps];
  alignas(16) std::byte chunks[warps][chunk_bytes];
  RingBarriers barriers[warps];
  float sums[warps][tile_rows];
};

/// One warp's equal share of a tile's units, which are listed [choice][column].
template <bool bulk>
class MixWarp {
 public:
  __device__ __forceinline__ MixWarp(const GroupedProduct& product, const RouteSource& source)
      : product_(product),
        memory_(*ptx::dynamic_shared<MixMemory>()),
        warp_(uniform_warp()),
        chosen_(source.chosen),
        first_(chosen_ * product.columns * warp_ / warps),
        end_(chosen_ * product.columns * (warp_ + 1) / warps),
        ring_(memory_.rings[warp_], memory_.barriers[warp_], product.unit_bytes),
        route_(find_routes(source, blockIdx.y)) {
#pragma unroll 1
    for (int stage = 0; stage < ring_.stages(); ++stage) request(first_ + stage);
  }

  /// The weighted sum of the chosen layers' biases.
  __device__ __forceinline__ float bias(int row) const {
    float total = 0;
    for (int choice = 0; choice < chosen_ && product_.bias != nullptr; ++choice) {
      const int layer = __shfl_sync(all_lanes, route_.expert, choice);
      total = fmaf(__shfl_sync(all_lanes, route_.weight, choice), product_.bias[layer * product_.rows + row], total);
    }
    return total;
  }

  /// Leaves the warp's sums in shared memory.
  template <class Format>
  __device__ __forceinline__ void multiply() {
    using Values = ColumnValues<Format::form>;
    const int width = product_.input.width;
    const auto values_of = [&](int unit) {
      const int choice = unit / product_.columns;
      const float* row = product_.input.x + static_cast<int64_t>(blockIdx.y * chosen_ + choice) * width;
      return unit < end_ ? Values::load(row, width, unit - choice * product_.columns) : Values{};
    };
    float totals[2] = {};
    Values next = values_of(first_);
    for (int unit = first_; unit < end_; ++unit) {
      const Values own = next;
      next = values_of(unit + 1);
      write_chunk(own, memory_.chunks[warp_]);
      __syncwarp();
      const Operand<Format::form> x(ChunkPieces::load(memory_.chunks[warp_]));
      LaneSums sums = {};
      Fragments<Format>(ring_.front()).multiply(x, sums);
      const float weight = __shfl_sync(all_lanes, route_.weight, unit / product_.columns);
      for (int half = 0; half < 2; ++half) totals[half] = fmaf(weight, sums[2 * half], totals[half]);
      request(unit + ring_.stages());
    }
    if (const int lane = threadIdx.x % warp_size; lane % 4 == 0) {
      for (int half = 0; half < 2; ++half) memory_.sums[warp_][lane / 4 + 8 * half] = totals[half];
    }
  }

 private:
  __device__ __forceinline__ void request(int unit) {
    const int choice = unit / product_.columns;
    const int layer = __shfl_sync(all_lanes, route_.expert, choice % warp_size);
    const int64_t at =
        product_.tile_offset(layer, blockIdx.x) + (unit - choice * product_.columns) * product_.unit_bytes;
    ring_.request(unit < end_ ? product_.units + at : nullptr);
  }

  const GroupedProduct& product_;
  MixMemory& memory_;
  int warp_;
  int chosen_;
  int first_;
  int end_;
  UnitRing<bulk> ring_;
  LaneRoute route_;
};

/// The grid is (tile, token).
template <FormatSet set, bool bulk>
__global__ void __launch_bounds__(threads, 2)
    mix_tile(const __grid_constant__ GroupedProduct product, const __grid_constant__ RouteSource source) {
  ptx::let_next_kernel_start();
  MixWarp<bulk> warp(product, source);
  const int row = blockIdx.x * tile_rows + threadIdx.x % tile_rows;
  const int64_t at = static_cast<int64_t>(blockIdx.y) * product.rows + row;
  const float bias = threadIdx.x < warp_size ? warp.bias(row) : 0;
  ptx::wait_for_previous_kernel();

  const float residual = threadIdx.x < tile_rows && product.residual != nullptr ? product.residual[at] : 0;
  with_unit_in<set>(product.dtype, [&](auto unit) { warp.template multiply<decltype(unit)>(); });
  __syncthreads();
  if (threadIdx.x >= tile_rows) return;
  float total = bias;
  for (const auto& sums : ptx::dynamic_shared<MixMemory>()->sums) total += sums[threadIdx.x];
  product.out[at] = total + residual;
}

template <FormatSet set>
auto each_choice_kernel(const Stream& stream) {
  return stream.properties.hopper ? multiply_each_choice<set, true> : multiply_each_choice<set, false>;
}

template <FormatSet set>
auto mix_kernel(const Stream& stream) {
  return stream.properties.hopper ? mix_tile<set, true> : mix_tile<set, false>;
}

}  // namespace

void multiply_choices(const GroupedProduct& product, const RouteSource& source, const Stream& stream) {
  const int tokens = product.input.tokens;
  // One token leaves half of each multiprocessor to the next kernel.
  const int room = stream.properties.multiprocessors * (tokens == 1 ? 1 : 2);
  const int runs = std::clamp(room / (tokens * source.chosen), 1, product.rows / tile_rows);
  launch(kernel_for(product.dtype, each_choice_kernel<FormatSet::common>(stream),
                    each_choice_kernel<FormatSet::extra>(stream)),
         {.grid = dim3(runs, source.chosen, tokens),
          .block = dim3(threads),
          .shared_bytes = sizeof(FewTokenMemory),
          .overlap = true},
         stream, product, source);
}

void mix_choices(const GroupedProduct& product, const RouteSource& source, const Stream& stream) {
  launch(kernel_for(product.dtype, mix_kernel<FormatSet::common>(stream), mix_kernel<FormatSet::extra>(stream)),
         {.grid = dim3(product.rows / tile_rows, product.input.tokens / source.chosen),
          .block = dim3(threads),
          .shared_bytes = sizeof(MixMemory),
          .overlap = true},
         stream, product, source);
}

}  // namespace treadle::cuda
