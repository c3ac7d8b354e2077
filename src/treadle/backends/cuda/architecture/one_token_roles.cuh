// What the warps of a block of one_token_mixture.cu do. A role's constructor reads only weights, and its `run` follows
// the kernel before.
#pragma once

#include "treadle/backends/cuda/architecture/grouped_result.cuh"
#include "treadle/backends/cuda/architecture/mailbox.cuh"
#include "treadle/backends/cuda/architecture/one_token_plan.cuh"
#include "treadle/backends/cuda/architecture/one_token_router.cuh"
#include "treadle/backends/cuda/architecture/route.cuh"
#include "treadle/backends/cuda/linalg/one_token_product.cuh"

namespace treadle::cuda::one_token_roles {

inline constexpr int warps = mixture_warps;
inline constexpr int threads = (warps + 2) * warp_size;
inline constexpr int most_own_columns = 2;  // of x, for a warp
inline constexpr int most_slots = 16;       // tiles of a block, of all three matrices
inline constexpr int most_steps = 48;
inline constexpr int most_unit_bytes = Unit<DType::q6_k>::bytes;
inline constexpr int ring_bytes = 3 * warps * most_unit_bytes;  // so that a block finds room beside a product's
static_assert(most_block_logits * most_own_columns * 256 * sizeof(float) <= ring_bytes / warps);

// In the mailbox, after each block's parity.
inline constexpr int logits_at = ptx::most_exchanging_blocks;
inline constexpr int activations_at = logits_at + most_routed_experts;

enum NamedBarrier { router_summed = 1, logits_received };

struct Memory {
  alignas(128) std::byte ring[ring_bytes];  // which holds the router's weights until the routes exist
  alignas(16) std::byte chunks[warps][most_own_columns + 1][chunk_bytes];
  float sums[most_slots][tile_rows][warps];
  MixtureCopy copies[most_steps][warps];
  MixtureStep steps[most_steps];
  uint64_t arrived[most_steps];
  uint64_t multiplied[most_steps];
  RouterSums router;
  float logits[most_routed_experts];
};

__device__ __forceinline__ Memory& memory() { return *ptx::dynamic_shared<Memory>(); }
__device__ __forceinline__ int lane_index() { return threadIdx.x % warp_size; }

/// Each of eight warps takes one unit of every step.
template <int own_columns>
class Multiplier {
 public:
  __device__ __forceinline__ Multiplier(const OneTokenMixture& mixture, const BlockPlan& plan, int warp)
      : mixture_(mixture),
        plan_(plan),
        router_(mixture.router, mixture.workers,
                reinterpret_cast<float4*>(memory().ring + warp * (ring_bytes / warps))),
        warp_(warp) {
    for (int i = threadIdx.x; i < most_slots * tile_rows * warps; i += warps * warp_size)
      memory().sums[i / warps / tile_rows][i / warps % tile_rows][i % warps] = 0;
    ptx::fence_bulk_copies();
  }

  __device__ __forceinline__ void run(const Mail& mail) const {
    BlockValues x[own_columns];
    router_.multiply(memory().router, x);
    ptx::named_barrier_sync(router_summed, threads);
#pragma unroll
    for (int i = 0; i < own_columns; ++i) round(x[i], mixture_.gated.dtype, i);

    const int gated_steps = plan_.gated_steps();
    const int steps = plan_.steps();
    Letters letters = {.column = warp_ - warps};
#pragma unroll 1
    for (int index = 0, stage = 0; index < steps; ++index) {
      const MixtureStep step = memory().steps[index];
      BlockValues activations;
      if (step.receives) mail.receive(letters.words, activations.values, mixture_.lost, [&] { letters.ask(mail); });
      if (step.receives || index + 1 == gated_steps) ask_for_next_column(letters, mail);
      if (step.receives) round(activations, mixture_.down.dtype, own_columns);
      ptx::barrier_wait(memory().arrived + index, 0);
      if (warp_ < step.units) multiply(step, memory().ring + stage * mixture_.stage_bytes);
      __syncwarp();
      ptx::barrier_arrive(memory().multiplied + index);
      stage = stage + 1 < mixture_.stages ? stage + 1 : 0;
    }
  }

 private:
  /// The lane's part of a column of the activations.
  struct Letters {
    int column;
    const uint32_t* from = nullptr;  // null for zeros
    uint32_t words[BlockValues::count] = {};

    __device__ __forceinline__ void ask(const Mail& mail) {
      const uint4 zeros = {mail.parity, mail.parity, mail.parity, mail.parity};
#pragma unroll
      for (int at = 0; at < BlockValues::count; at += 4) {
        const uint4 four = from != nullptr ? ptx::load_four_relaxed(from + 4 * at) : zeros;
#pragma unroll
        for (int i = 0; i < 4; ++i) words[at + i] = word_of(four, i);
      }
    }
  };

  /// A step early, since a load takes as long as a step while memory is busy.
  __device__ __forceinline__ void ask_for_next_column(Letters& letters, const Mail& mail) const {
    letters.column += warps;
    const int width = mixture_.gated.rows;
    const int choice = static_cast<unsigned>(letters.column) / mixture_.down.columns;
    const int k = (letters.column - choice * mixture_.down.columns) * 256 + value_index(0);
    const bool exists = choice < mixture_.routes.chosen && k < width;
    letters.from = exists ? mixture_.mailbox + activations_at + choice * width + k : nullptr;
    letters.ask(mail);
  }

  __device__ __forceinline__ void round(const BlockValues& x, DType dtype, int chunk) const {
    if (dtype == DType::q4_k || dtype == DType::q5_k || dtype == DType::q6_k) {
      ColumnValues<Form::super_block> same;
#pragma unroll
      for (int i = 0; i < BlockValues::count; ++i) same.values[i] = x.values[i];
      write_chunk(same, memory().chunks[warp_][chunk]);
    } else {
      write_chunk(x, memory().chunks[warp_][chunk]);
    }
    __syncwarp();
  }

  __device__ __forceinline__ void multiply(const MixtureStep& step, const std::byte* units) const {
    float sums[2] = {};
    with_unit(step.down ? mixture_.down.dtype : mixture_.gated.dtype, [&]<class Format>(Format) {
      if constexpr (!holds_floats<Format> && Format::bytes <= most_unit_bytes) {
        const std::byte* chunk = memory().chunks[warp_][step.down ? own_columns : step.chunk];
        OneTokenProduct<Format>::add(units + warp_ * Format::bytes, chunk, sums);
      }
    });
    const bool lower = threadIdx.x % 2 == 1;
    float sum = (lower ? sums[1] : sums[0]) + __shfl_xor_sync(all_lanes, lower ? sums[0] : sums[1], 1);
    sum += __shfl_xor_sync(all_lanes, sum, 2);
    if (threadIdx.x % 4 < 2) memory().sums[step.slot][lane_index() / 4 + (lower ? 8 : 0)][warp_] += sum;
  }

  const OneTokenMixture& mixture_;
  const BlockPlan& plan_;
  BlockRouter<own_columns> router_;
  int warp_;
};

/// The warp that asks for weights. Before a step, it finds no more experts than that needs. A lane holds `held` logits.
template <int held>
struct Fetcher {
  static constexpr int open_steps = 2;  // more only form a queue, in which the mail then waits

  const OneTokenMixture& mixture;
  const BlockPlan& plan;

  __device__ __forceinline__ void run(const Mail& mail) const {
    const int lane = lane_index();
    ptx::named_barrier_sync(router_summed, threads);
    WarpRouter<held> router(mixture.routes, [&](float(&logits)[held]) { receive_logits(mail, logits); });
    const int steps = plan.steps();
    int expert = 0;  // of choice `lane`
#pragma unroll 1
    for (int index = 0, stage = 0, known = 0; index < steps; ++index) {
      const MixtureStep step = memory().steps[index];
      const MixtureCopy copy = memory().copies[index][lane % warps];
#pragma unroll 1
      for (; known < step.choices; ++known) {
        const int next = router.take();
        if (lane == known) expert = next;
      }
      const std::byte* from = copy.address + int64_t{__shfl_sync(all_lanes, expert, copy.choice)} * copy.expert_bytes;
      if (index >= open_steps) ptx::barrier_wait(memory().arrived + index - open_steps, 0);
      if (index >= mixture.stages) ptx::barrier_wait(memory().multiplied + index - mixture.stages, 0);
      if (lane == 0) ptx::barrier_expect(memory().arrived + index, step.units * step.unit_bytes);
      __syncwarp();
      std::byte* to = memory().ring + stage * mixture.stage_bytes + lane * step.unit_bytes;
      if (lane < warps && copy.bytes > 0) ptx::bulk_copy(to, from, copy.bytes, memory().arrived + index);
      stage = stage + 1 < mixture.stages ? stage + 1 : 0;
    }
    ptx::let_next_kernel_start();  // any sooner, its weights would delay the experts'
  }

  /// And shows them to the finisher.
  __device__ __forceinline__ void receive_logits(const Mail& mail, float (&logits)[held]) const {
    uint32_t words[held];
    const auto ask = [&] {
#pragma unroll
      for (int i = 0; i < held; ++i) {
        const int expert = min(i * warp_size + lane_index(), mixture.routes.count - 1);
        words[i] = ptx::load_relaxed(mixture.mailbox + logits_at + expert);
      }
    };
    ask();
    mail.receive(words, logits, mixture.lost, ask);
#pragma unroll
    for (int i = 0; i < held; ++i) memory().logits[i * warp_size + lane_index()] = logits[i];
    ptx::named_barrier_arrive(logits_received, 2 * warp_size);
  }
};

/// The warp that writes all that leaves the block.
template <int held>
class Finisher {
 public:
  __device__ __forceinline__ Finisher(const OneTokenMixture& mixture, const BlockPlan& plan)
      : mixture_(mixture), plan_(plan), logit_(plan.dealt(lane_index())) {
    if (logit_ < mixture.router.count && mixture.router.bias != nullptr) bias_ = mixture.router.bias[logit_];
    // These would otherwise come from main memory just when every block waits for them.
    const int at = logit_ * 8;
    if (at < activations_at + mixture.pairs() * tile_rows) ptx::prefetch(mixture.mailbox + at);
    if (at < mixture.routes.count && mixture.routes.choice_bias != nullptr)
      ptx::prefetch(mixture.routes.choice_bias + at);
  }

  __device__ __forceinline__ void run(const Mail& mail) const {
    const float factor = send_logits(mail);
    ptx::named_barrier_sync(logits_received, 2 * warp_size);
    WarpRouter<held> router(mixture_.routes, [&](float(&logits)[held]) {
#pragma unroll
      for (int i = 0; i < held; ++i) logits[i] = memory().logits[i * warp_size + lane_index()];
    });
    const LaneRoute route = router.weigh(router.take_experts());
#pragma unroll 1
    for (int pair = 0; pair < plan_.pairs(); ++pair) send_activations(mail, pair, route, factor);
#pragma unroll 1
    for (int first = 0; first < plan_.tiles(); first += 2) write_results(first + lane_index() / tile_rows, route);
  }

 private:
  /// Returns the norm's factor.
  __device__ __forceinline__ float send_logits(const Mail& mail) const {
    const ProductInput& input = mixture_.router.input;
    const bool sends = logit_ < mixture_.router.count;
    ptx::named_barrier_sync(router_summed, threads);
    const float2 total = memory().router.total(sends ? lane_index() : 0);
    const float factor = input.norm_weight != nullptr ? rsqrtf(__fdividef(total.y, input.width) + input.epsilon) : 1;
    if (sends) mail.send(mixture_.mailbox + logits_at + logit_, fmaf(total.x, factor, bias_));
    if (lane_index() == 0) mixture_.mailbox[blockIdx.x] = mail.parity;
    return factor;
  }

  __device__ __forceinline__ static float sum_of(int slot) {
    float total = 0;
    for (const float part : memory().sums[slot][threadIdx.x % tile_rows]) total += part;
    return total;
  }

  __device__ __forceinline__ void send_activations(const Mail& mail, int pair, const LaneRoute& route,
                                                   float factor) const {
    const GroupedProduct& gated = mixture_.gated;
    const int activation = plan_.dealt(pair) * tile_rows + threadIdx.x % tile_rows;
    const int choice = static_cast<unsigned>(activation) / gated.rows;
    const RowResult result(gated, __shfl_sync(all_lanes, route.expert, choice), activation - choice * gated.rows);
    const float weight = __shfl_sync(all_lanes, route.weight, choice);
    ptx::barrier_wait(memory().multiplied + (pair + 1) * plan_.pair_steps() - 1, 0);
    const float value = weight * result(sum_of(2 * pair) * factor, sum_of(2 * pair + 1) * factor);
    if (lane_index() < tile_rows) mail.send(mixture_.mailbox + activations_at + activation, value);
  }

  /// Each half of the warp takes a tile.
  __device__ __forceinline__ void write_results(int tile, const LaneRoute& route) const {
    const GroupedProduct& down = mixture_.down;
    const int row = plan_.dealt(min(tile, plan_.tiles() - 1)) * tile_rows + threadIdx.x % tile_rows;
    float rest = down.residual != nullptr ? down.residual[row] : 0;
#pragma unroll 1
    for (int choice = 0; down.bias != nullptr && choice < mixture_.routes.chosen; ++choice) {
      const int expert = __shfl_sync(all_lanes, route.expert, choice);
      rest = fmaf(__shfl_sync(all_lanes, route.weight, choice), down.bias[expert * down.rows + row], rest);
    }
    ptx::barrier_wait(memory().multiplied + plan_.steps() - 1, 0);
    if (tile < plan_.tiles()) down.out[row] = sum_of(2 * plan_.pairs() + tile) + rest;
  }

  const OneTokenMixture& mixture_;
  const BlockPlan& plan_;
  int logit_;  // the lane's, if it exists
  float bias_ = 0;
};

}  // namespace treadle::cuda::one_token_roles
