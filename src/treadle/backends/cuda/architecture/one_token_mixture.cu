// One token through a router and small quantized experts, in one kernel whose blocks all run at once.
//
// Each block computes a logit, some rows of the experts' activations and some rows of the result, and gets the other
// blocks' logits and activations by mail. No expert can be read before the routes exist; from then on a warp's ring
// never runs dry, since the down projection's units follow those of the gate and the up projection.
#include <algorithm>

#include "treadle/backends/cuda/architecture/grouped_result.cuh"
#include "treadle/backends/cuda/architecture/one_token_queue.cuh"
#include "treadle/backends/cuda/architecture/one_token_router.cuh"
#include "treadle/backends/cuda/architecture/route.cuh"

namespace treadle::cuda {
namespace {

constexpr int warps = mixture_warps;
constexpr int threads = warps * warp_size;
constexpr int most_own_columns = 2;  // of x, for a warp
constexpr int most_slots = 16;       // tiles of a block, of all three matrices
static_assert(most_block_logits * most_own_columns * 256 * sizeof(float) <= queue_bytes);

// In the mailbox, after each block's parity.
constexpr int logits_at = ptx::most_exchanging_blocks;
constexpr int activations_at = logits_at + most_routed_experts;

struct Memory {
  QueueMemory queues;  // whose rings hold the router's weights until the routes exist
  float sums[most_slots][tile_rows][warps];
  RouterSums router;
  float logits[most_routed_experts];
};

template <int own_columns, int held>
class MixtureBlock {
 public:
  __device__ __forceinline__ explicit MixtureBlock(const OneTokenMixture& mixture)
      : mixture_(mixture),
        memory_(*ptx::dynamic_shared<Memory>()),
        warp_(__shfl_sync(all_lanes, threadIdx.x / warp_size, 0)),
        pairs_(mixture.routes.chosen * mixture.gated.rows / tile_rows, mixture.workers),
        tiles_(mixture.down.rows / tile_rows, mixture.workers),
        queue_(mixture, memory_.queues, pairs_, tiles_) {}

  __device__ __forceinline__ void run() {
    const BlockRouter<own_columns> router(mixture_.router, mixture_.workers,
                                          reinterpret_cast<float4*>(memory_.queues.rings[warp_]));
    for (int i = threadIdx.x; i < most_slots * tile_rows * warps; i += threads)
      memory_.sums[i / warps / tile_rows][i / warps % tile_rows][i % warps] = 0;
    prefetch_small_vectors();
    const int pair = pairs_.first + min(static_cast<int>(threadIdx.x / tile_rows), pairs_.count - 1);
    const int choice = pair / (mixture_.gated.rows / tile_rows);
    const int activation = pair * tile_rows + threadIdx.x % tile_rows;
    ptx::wait_for_previous_kernel();

    mail_.parity = mixture_.mailbox[blockIdx.x] ^ 1;
    RoundedRuns x[own_columns];
    const float factor = router.send(memory_.router, mail_, mixture_.mailbox + logits_at, x);
    if (threadIdx.x == 0) mixture_.mailbox[blockIdx.x] = mail_.parity;
    ptx::fence_bulk_copies();
    const LaneRoute route = find_routes_and_start();
    ptx::let_next_kernel_start();  // any sooner, its start would slow the routing

    const RowResult result(mixture_.gated, __shfl_sync(all_lanes, route.expert, choice),
                           activation - choice * mixture_.gated.rows);
    const float weight = __shfl_sync(all_lanes, route.weight, choice);
    const int row = tiles_.first * tile_rows + threadIdx.x;
    const bool stores = static_cast<int>(threadIdx.x) < tiles_.count * tile_rows;
    const float rest = bias_and_residual(route, row, stores);
    with_block_unit(mixture_.gated.dtype, [&](auto unit) { multiply_gated<decltype(unit)>(x); });
    __syncthreads();
    if (const int slot = threadIdx.x / tile_rows * 2; slot < 2 * pairs_.count) {
      mail_.send(mixture_.mailbox + activations_at + activation,
                 weight * result(sum_of(slot) * factor, sum_of(slot + 1) * factor));
    }
    if (tiles_.count == 0) return;
    with_block_unit(mixture_.down.dtype, [&](auto unit) { multiply_down<decltype(unit)>(); });
    __syncthreads();
    if (stores) mixture_.down.out[row] = sum_of(2 * pairs_.count + threadIdx.x / tile_rows) + rest;
  }

 private:
  template <class Use>
  __device__ __forceinline__ static void with_block_unit(DType dtype, const Use& use) {
    with_unit(dtype, [&](auto unit) {
      if constexpr (!holds_floats<decltype(unit)> && column_batch * decltype(unit)::bytes <= queue_bytes) use(unit);
    });
  }

  /// They would otherwise come from main memory just when every block waits for them.
  __device__ __forceinline__ void prefetch_small_vectors() const {
    const RouteSource& source = mixture_.routes;
    const int at = (threadIdx.x * mixture_.workers + blockIdx.x) * 8;
    if (at < activations_at + source.chosen * mixture_.gated.rows) ptx::prefetch(mixture_.mailbox + at);
    if (source.choice_bias != nullptr && at < source.count) ptx::prefetch(source.choice_bias + at);
  }

  /// Every warp chooses for itself, and weighs the choices while its first units are on their way.
  __device__ __forceinline__ LaneRoute find_routes_and_start() {
    const RouteSource& source = mixture_.routes;
#pragma unroll 1
    for (int first = warp_ * warp_size; first < held * warp_size; first += threads) {
      const int expert = first + threadIdx.x % warp_size;
      const uint32_t* word = mixture_.mailbox + logits_at + min(expert, source.count - 1);
      float logit = 0;
      await_mail(mixture_.lost, [&](uint32_t& stale) { logit = mail_.open(ptx::load_relaxed(word), stale); });
      memory_.logits[expert] = logit;
    }
    __syncthreads();
    WarpRouter<held> router(source, [&](float(&values)[held]) {
#pragma unroll
      for (int i = 0; i < held; ++i) values[i] = memory_.logits[i * warp_size + threadIdx.x % warp_size];
    });
    const int expert = router.take_experts();
    queue_.start(expert);
    return router.weigh(expert);
  }

  __device__ __forceinline__ float bias_and_residual(const LaneRoute& route, int row, bool stores) const {
    const GroupedProduct& down = mixture_.down;
    float total = stores && down.residual != nullptr ? down.residual[row] : 0;
#pragma unroll 1
    for (int choice = 0; down.bias != nullptr && choice < mixture_.routes.chosen; ++choice) {
      const int expert = __shfl_sync(all_lanes, route.expert, choice);
      total =
          fmaf(__shfl_sync(all_lanes, route.weight, choice), stores ? down.bias[expert * down.rows + row] : 0, total);
    }
    return total;
  }

  __device__ __forceinline__ void add_to(int slot, const RowParts& parts) const {
    const int lane = threadIdx.x % warp_size;
    const float sum = parts.total();
    if (lane % 4 < 2) memory_.sums[slot][lane / 4 + lane % 2 * 8][warp_] += sum;
  }

  __device__ __forceinline__ float sum_of(int slot) const {
    float total = 0;
    for (const float part : memory_.sums[slot][threadIdx.x % tile_rows]) total += part;
    return total;
  }

  template <class Format>
  __device__ __forceinline__ void multiply_gated(const RoundedRuns (&x)[own_columns]) {
#pragma unroll 1
    for (int i = 0; i < own_columns && i * warps + warp_ < mixture_.gated.columns; ++i) {
      const RoundedRuns own = i == 0 ? x[0] : x[own_columns - 1];
#pragma unroll 1
      for (int slot = 0; slot < 2 * pairs_.count; ++slot) {
        const RowParts parts = multiply_runs<Format>(queue_.peek(0), own);
        queue_.pop(1);
        add_to(slot, parts);
      }
    }
  }

  /// Of the columns `first`, and 8 and 16 more.
  __device__ __forceinline__ void receive_activations(int first, RoundedRuns (&rounded)[column_batch]) const {
    const int width = mixture_.gated.rows;
    const uint32_t* words[column_batch];
#pragma unroll
    for (int i = 0; i < column_batch; ++i) {
      const int choice = static_cast<unsigned>(first + i * warps) / mixture_.down.columns;
      const int k = (first + i * warps - choice * mixture_.down.columns) * 256 + value_index(0);
      const bool exists = choice < mixture_.routes.chosen && k < width;
      words[i] = exists ? mixture_.mailbox + activations_at + choice * width + k : nullptr;
    }
    RunValues x[column_batch];
    await_mail(mixture_.lost, [&](uint32_t& stale) {
      const uint4 zeros = {mail_.parity, mail_.parity, mail_.parity, mail_.parity};
      uint4 fours[2 * column_batch];
#pragma unroll
      for (int i = 0; i < 2 * column_batch; ++i)
        fours[i] = words[i / 2] != nullptr ? ptx::load_four_relaxed(words[i / 2] + i % 2 * 16) : zeros;
#pragma unroll
      for (int i = 0; i < column_batch * RunValues::count; ++i)
        x[i / RunValues::count].values[i % RunValues::count] = mail_.open(word_of(fours[i / 4], i % 4), stale);
    });
#pragma unroll
    for (int i = 0; i < column_batch; ++i) rounded[i] = RoundedRuns(x[i]);
  }

  template <class Format>
  __device__ __forceinline__ void multiply_down() {
    const int columns = mixture_.routes.chosen * mixture_.down.columns;
#pragma unroll 1
    for (int first = warp_; first < columns; first += column_batch * warps) {
      RoundedRuns x[column_batch];
      receive_activations(first, x);
#pragma unroll 1
      for (int tile = 0; tile < tiles_.count; ++tile) {
        // Where a unit is missing, the first stands in, against zeros.
        const std::byte* units[column_batch] = {queue_.peek(0)};
#pragma unroll
        for (int i = 1; i < column_batch; ++i) units[i] = first + i * warps < columns ? queue_.peek(i) : units[0];
        RowParts parts = {};
#pragma unroll
        for (int i = 0; i < column_batch; ++i) parts += multiply_runs<Format>(units[i], x[i]);
        add_to(2 * pairs_.count + tile, parts);
        queue_.pop(column_batch);
      }
    }
  }

  const OneTokenMixture& mixture_;
  Memory& memory_;
  int warp_;
  Share pairs_;  // of a gate's and an up tile, counted through all choices
  Share tiles_;  // of the result
  UnitQueue queue_;
  Mail mail_ = {};
};

/// A lane holds `held` logits.
template <int own_columns, int held>
__global__ void __launch_bounds__(threads, 2) mix_token(const __grid_constant__ OneTokenMixture mixture) {
  if (static_cast<int>(blockIdx.x) >= mixture.workers) return ptx::wait_for_previous_kernel();
  MixtureBlock<own_columns, held>(mixture).run();
}

int pair_count(const OneTokenMixture& mixture) { return mixture.routes.chosen * mixture.gated.rows / tile_rows; }

int block_count(const Properties& device) { return std::min(device.multiprocessors, ptx::most_exchanging_blocks); }

}  // namespace

bool can_mix_one_token(const OneTokenMixture& mixture, const Properties& device) {
  const auto fits = [](const GroupedProduct& product) {
    const UnitShape unit = unit_shape(product.dtype);
    return unit.set == FormatSet::common && column_values(unit.form) == 256 && column_batch * unit.bytes <= queue_bytes;
  };
  const int workers = std::min(block_count(device), pair_count(mixture));
  const int gated_slots = 2 * divide_up(pair_count(mixture), workers);
  const int down_slots = divide_up(mixture.down.rows / tile_rows, workers);
  const int columns = divide_up(mixture.gated.columns, warps);
  const int batches = divide_up(mixture.routes.chosen * mixture.down.columns, column_batch * warps);
  return device.hopper && fits(mixture.gated) && fits(mixture.down) && columns <= most_own_columns &&
         gated_slots + down_slots <= most_slots &&
         gated_slots * columns + down_slots * batches * column_batch <= most_warp_units &&
         mixture.routes.count <= most_block_logits * workers;
}

int64_t mailbox_words(const OneTokenMixture& mixture) { return activations_at + pair_count(mixture) * tile_rows; }

void mix_one_token(OneTokenMixture mixture, const Stream& stream) {
  // Blocks without work hold their places, so that the next kernel also gets one block on each multiprocessor.
  const int blocks = block_count(stream.properties);
  mixture.workers = std::min(blocks, pair_count(mixture));
  mixture.stage_bytes = std::max(mixture.gated.unit_bytes, mixture.down.unit_bytes);
  mixture.stages = queue_bytes / mixture.stage_bytes;
  const bool is_small = mixture.gated.columns <= warps && mixture.routes.count <= 4 * warp_size;
  const auto kernel = is_small ? mix_token<1, 4> : mix_token<most_own_columns, most_routed_experts / warp_size>;
  launch_exchanging(kernel,
                    {.grid = dim3(blocks), .block = dim3(threads), .shared_bytes = sizeof(Memory), .overlap = true},
                    stream, mixture);
}

}  // namespace treadle::cuda
