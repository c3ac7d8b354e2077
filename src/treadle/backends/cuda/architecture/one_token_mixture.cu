// One token through a router and small quantized experts, in one kernel whose blocks all run at once.
//
// Each block computes a logit, some rows of the experts' activations and some rows of the result, and gets the other
// blocks' logits and activations by mail. No expert can be read before the routes exist. From then on memory must not
// rest, so one warp does nothing but ask for weights, eight multiply, and one turns their sums into mail and results.
#include <algorithm>

#include "treadle/backends/cuda/architecture/one_token_roles.cuh"

namespace treadle::cuda {
namespace {

using namespace one_token_roles;

/// By the two warps that do not multiply.
__device__ __forceinline__ void write_plan(const BlockPlan& plan) {
#pragma unroll 1
  for (int i = threadIdx.x - warps * warp_size; i < plan.steps() * warps; i += 2 * warp_size) {
    const int index = i / warps;
    plan.describe(index, i % warps, memory().steps[index], memory().copies[index][i % warps]);
    if (i % warps == 0) ptx::barrier_init(memory().arrived + index);
    if (i % warps == 1) ptx::barrier_init(memory().multiplied + index, warps * warp_size);
  }
  ptx::fence_bulk_copies();
}

template <class Role>
__device__ __forceinline__ void perform(const Role& role, const OneTokenMixture& mixture) {
  ptx::wait_for_previous_kernel();
  role.run({ptx::load_relaxed(mixture.mailbox + blockIdx.x) ^ 1});
}

// Three of its warps share a quarter of a multiprocessor's registers with two of a neighbouring kernel's.
template <int own_columns, int held>
__global__ void __launch_bounds__(12 * warp_size, 2) mix_token(const __grid_constant__ OneTokenMixture mixture) {
  if (static_cast<int>(blockIdx.x) >= mixture.workers) return ptx::wait_for_previous_kernel();
  const BlockPlan plan(mixture, blockIdx.x);
  const int warp = __shfl_sync(all_lanes, threadIdx.x / warp_size, 0);
  if (warp < warps) return perform(Multiplier<own_columns>(mixture, plan, warp), mixture);
  write_plan(plan);
  if (warp == warps) return perform(Fetcher<held>{mixture, plan}, mixture);
  perform(Finisher<held>(mixture, plan), mixture);
}

int block_count(const Properties& device) { return std::min(device.multiprocessors, ptx::most_exchanging_blocks); }

OneTokenMixture with_blocks(OneTokenMixture mixture, const Properties& device) {
  mixture.workers = std::min(block_count(device), mixture.pairs());
  mixture.stage_bytes = warps * std::max(mixture.gated.unit_bytes, mixture.down.unit_bytes);
  mixture.stages = ring_bytes / mixture.stage_bytes;
  return mixture;
}

}  // namespace

bool can_mix_one_token(const OneTokenMixture& mixture, const Properties& device) {
  const auto fits = [](const GroupedProduct& product) {
    const UnitShape unit = unit_shape(product.dtype);
    return unit.set == FormatSet::common && column_values(unit.form) == 256 && unit.bytes <= most_unit_bytes;
  };
  if (!device.hopper || !fits(mixture.gated) || !fits(mixture.down)) return false;
  const OneTokenMixture placed = with_blocks(mixture, device);
  const BlockPlan longest(placed, 0);
  return mixture.gated.columns <= most_own_columns * warps && 2 * longest.pairs() + longest.tiles() <= most_slots &&
         longest.steps() <= most_steps && mixture.routes.count <= most_block_logits * placed.workers;
}

int64_t mailbox_words(const OneTokenMixture& mixture) { return activations_at + mixture.pairs() * tile_rows; }

void mix_one_token(OneTokenMixture mixture, const Stream& stream) {
  mixture = with_blocks(mixture, stream.properties);
  const bool is_small = mixture.gated.columns <= warps && mixture.routes.count <= 4 * warp_size;
  const auto kernel = is_small ? mix_token<1, 4> : mix_token<most_own_columns, most_routed_experts / warp_size>;
  // Blocks without work hold their places, so that the next kernel also gets one block on each multiprocessor.
  const LaunchShape shape = {.grid = dim3(block_count(stream.properties)),
                             .block = dim3(threads),
                             .shared_bytes = sizeof(Memory),
                             .overlap = true};
  launch_exchanging(kernel, shape, stream, mixture);
}

}  // namespace treadle::cuda
