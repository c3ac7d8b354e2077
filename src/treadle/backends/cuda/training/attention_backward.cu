// The scores are computed again, twice: by blocks that own queries and meet keys, and by blocks that own keys and meet
// queries. The two are one kernel, since each is the other's transpose.
#include "treadle/backends/cuda/training/attention_tiles.cuh"

namespace treadle::cuda {
namespace packed {
namespace {

enum class Wanted { queries, keys, values, keys_and_values };

/// A token has two vectors: a query and its result's gradient, or a key and its value.
template <int Width>
struct BackwardTiles {
  static constexpr int met = met_tokens(Width, true);

  Tile<own_tokens, Width> own[2];
  Tile<met, Width> stages[2][2];
  float2 statistics[2][met];  // where queries are met
};

/// Eight lanes for each head of each token.
struct Statistics {
  static constexpr int lanes = 8;

  __device__ void operator()(int64_t thread) const {
    const RoundedHeads& given = gradients.given;
    const auto token = static_cast<int>(thread / lanes / given.heads);
    const auto head = static_cast<int>(thread / lanes - int64_t{token} * given.heads);
    const bool exists = token < problem.tokens;
    const float log_total = exists ? problem.log_totals[thread / lanes] : 0;
    float agreement = 0;
    // `given` is rounded as the tensor cores get it, so that the two terms of a score's gradient cancel where they
    // should.
    for (int first = lane() % lanes * 8; first < given.width && exists; first += lanes * 8) {
      float slopes[8];
      float results[8];
      read_rounded(slopes, given.values + token * given.token_step + head * given.head_step + first);
      const int64_t at = problem.result.index(token, head) + first;
      if (problem.result.rounded) read_rounded(results, static_cast<const Bf16*>(problem.result.values) + at);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (!problem.result.rounded)
          results[i] = first + i < given.width ? static_cast<const float*>(problem.result.values)[at + i] : 0;
        agreement += results[i] * slopes[i];
      }
    }
    agreement = warp_sum<lanes>(agreement);
    if (lane() % lanes == 0) statistics_of(gradients, head)[token] = make_float2(log_total * log2_of_e, agreement);
  }

  static __device__ __forceinline__ void read_rounded(float (&values)[8], const Bf16* from) {
    const uint4 loaded = *reinterpret_cast<const uint4*>(from);
    const uint32_t pairs[] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
    for (int i = 0; i < 8; ++i)
      values[i] = __uint_as_float(i % 2 == 0 ? pairs[i / 2] << 16 : pairs[i / 2] & 0xffff0000);
  }

  PackedProblem problem;
  PackedGradients gradients;
};

/// The tiles that a block meets, in two stages. Keys meet those of each head of their group in turn.
template <int Width, bool OwnsKeys>
struct Turns {
  static constexpr int met = BackwardTiles<Width>::met;

  __device__ int group() const { return problem.query.heads / problem.key.heads; }
  __device__ int count() const { return sight.tiles() * (OwnsKeys ? group() : 1); }
  __device__ int tile(int turn) const { return OwnsKeys ? turn % sight.tiles() : turn; }
  __device__ int query_head(int turn) const { return OwnsKeys ? own_head * group() + turn / sight.tiles() : own_head; }

  __device__ const float2* statistics(int turn) const { return statistics_of(gradients, query_head(turn)); }

  __device__ __forceinline__ void start(int turn, BackwardTiles<Width>& tiles) const {
    const int first = sight.first_of(tile(turn));
    const int head = OwnsKeys ? query_head(turn) : own_head / group();
    tiles.stages[turn % 2][0].start_copy(OwnsKeys ? problem.query : problem.key, head, first, problem.tokens);
    tiles.stages[turn % 2][1].start_copy(OwnsKeys ? gradients.given : problem.value, head, first, problem.tokens);
    if (const unsigned pair = 2 * threadIdx.x; OwnsKeys && pair < met)
      ptx::copy_async(&tiles.statistics[turn % 2][pair], statistics(turn) + first + pair);
    ptx::commit_copies();
  }

  const PackedProblem& problem;
  const PackedGradients& gradients;
  const Sight<met>& sight;
  int own_head;
};

template <int Width, Wanted What>
__global__ void __launch_bounds__(threads)
    differentiate(const __grid_constant__ PackedProblem problem, const __grid_constant__ PackedGradients gradients) {
  constexpr int met = BackwardTiles<Width>::met;
  constexpr bool owns_keys = What != Wanted::queries;
  constexpr bool wants_first = What != Wanted::values;
  constexpr bool wants_values = What == Wanted::values || What == Wanted::keys_and_values;
  follow_previous_kernel();
  auto& tiles = *ptx::dynamic_shared<BackwardTiles<Width>>();
  const int own_head = static_cast<int>(blockIdx.y);
  const int first_own = Sight<met>::first_own();
  tiles.own[0].start_copy(owns_keys ? problem.key : problem.query, own_head, first_own, problem.tokens);
  tiles.own[1].start_copy(owns_keys ? problem.value : gradients.given, own_head, first_own, problem.tokens);
  const Sight<met> sight(problem, owns_keys);
  const Turns<Width, owns_keys> turns = {problem, gradients, sight, own_head};
  turns.start(0, tiles);

  float2 own_statistics[2] = {};
  if constexpr (!owns_keys) {
    own_statistics[0] = turns.statistics(0)[sight.own(0)];
    own_statistics[1] = turns.statistics(0)[sight.own(1)];
  }
  float of_first[Width / 8][4] = {};
  float of_values[Width / 8][4] = {};
  for (int turn = 0; turn < turns.count(); ++turn) {
    ptx::wait_copies<0>();
    __syncthreads();
    if (turn + 1 < turns.count()) turns.start(turn + 1, tiles);
    const auto& stage = tiles.stages[turn % 2];
    const auto statistics = [&](int n, int i) {
      return owns_keys ? tiles.statistics[turn % 2][n * 8 + lane() % 4 * 2 + i % 2] : own_statistics[i / 2];
    };
    float weights[met / 8][4] = {};
    float slopes[met / 8][4] = {};  // of the loss in each score
    compare(weights, tiles.own[0], stage[0]);
    if constexpr (wants_first) compare(slopes, tiles.own[1], stage[1]);
    for_each_sum<met>([&](int n, int i) { slopes[n][i] -= statistics(n, i).y; });
    sight.score(weights, turns.tile(turn), turns.query_head(turn),
                [&](int n, int i, float slope) { slopes[n][i] *= slope; });
    for_each_sum<met>([&](int n, int i) {
      weights[n][i] = ptx::exp2(weights[n][i] - statistics(n, i).x);
      slopes[n][i] *= weights[n][i];
    });
    if constexpr (wants_values) add_weighted(of_values, weights, stage[1]);
    if constexpr (wants_first) add_weighted(of_first, slopes, stage[0]);
  }

  if constexpr (wants_first) {
    const float scales[2] = {problem.scale, problem.scale};
    sight.template write<Width>(owns_keys ? gradients.of_key : gradients.of_query, of_first, scales);
  }
  if constexpr (wants_values) {
    const float ones[2] = {1, 1};
    sight.template write<Width>(gradients.of_value, of_values, ones);
  }
}

template <int Width>
void launch_backward(const PackedProblem& problem, const PackedGradients& gradients, const Stream& stream) {
  static_assert(sizeof(BackwardTiles<Width>) == packed_shared_bytes(Width, true));
  const auto run = [&](auto kernel, const RoundedHeads& own) {
    launch(kernel, shape_for(problem, own.heads, sizeof(BackwardTiles<Width>)), stream, problem, gradients);
  };
  run(differentiate<Width, Wanted::queries>, problem.query);
  if constexpr (Width <= 128) {
    run(differentiate<Width, Wanted::keys_and_values>, problem.key);
  } else {  // registers cannot hold both
    run(differentiate<Width, Wanted::keys>, problem.key);
    run(differentiate<Width, Wanted::values>, problem.key);
  }
}

}  // namespace
}  // namespace packed

void write_statistics(const PackedProblem& problem, const PackedGradients& gradients, const Stream& stream) {
  launch_values(stream, int64_t{gradients.padded_tokens} * problem.query.heads * packed::Statistics::lanes,
                packed::Statistics{problem, gradients});
}

void differentiate_packed(const PackedProblem& problem, const PackedGradients& gradients, int width,
                          const Stream& stream) {
  using packed::launch_backward;
  const auto work = width == 64 ? launch_backward<64> : width == 128 ? launch_backward<128> : launch_backward<256>;
  work(problem, gradients, stream);
}

}  // namespace treadle::cuda
