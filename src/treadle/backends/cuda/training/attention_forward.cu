#include "treadle/backends/cuda/training/attention_tiles.cuh"

namespace treadle::cuda {
namespace packed {
namespace {

template <int Width>
struct ForwardTiles {
  static constexpr int met = met_tokens(Width, false);

  Tile<own_tokens, Width> queries;
  Tile<met, Width> keys[2];
  Tile<met, Width> values[2];
};

template <int Width>
__global__ void __launch_bounds__(threads) attend(const __grid_constant__ PackedProblem problem) {
  constexpr int met = ForwardTiles<Width>::met;
  follow_previous_kernel();
  if (blockIdx.x == 0 && blockIdx.y == 0) check_starts(problem, static_cast<int>(threadIdx.x), threads);
  auto& tiles = *ptx::dynamic_shared<ForwardTiles<Width>>();
  const int head = static_cast<int>(blockIdx.y);
  const int kv_head = head / (problem.query.heads / problem.key.heads);
  tiles.queries.start_copy(problem.query, head, Sight<met>::first_own(), problem.tokens);
  const Sight<met> sight(problem, false);
  const auto start_tile = [&](int tile) {
    tiles.keys[tile % 2].start_copy(problem.key, kv_head, sight.first_of(tile), problem.tokens);
    tiles.values[tile % 2].start_copy(problem.value, kv_head, sight.first_of(tile), problem.tokens);
    ptx::commit_copies();
  };
  start_tile(0);

  // The greatest score stays finite, so that a tile of which a row sees nothing adds zeros.
  const float sink = problem.sinks != nullptr ? problem.sinks[head] * log2_of_e : -INFINITY;
  const float first_greatest = fmaxf(sink, -1e30f);
  const float first_total = lane() % 4 == 0 ? ptx::exp2(sink - first_greatest) : 0;
  float greatest[2] = {first_greatest, first_greatest};
  float totals[2] = {first_total, first_total};  // this thread's share
  float sums[Width / 8][4] = {};
  for (int tile = 0; tile < sight.tiles(); ++tile) {
    ptx::wait_copies<0>();
    __syncthreads();
    if (tile + 1 < sight.tiles()) start_tile(tile + 1);
    float scores[met / 8][4] = {};
    compare(scores, tiles.queries, tiles.keys[tile % 2]);
    sight.score(scores, tile, head, [](int, int, float) {});

    float shrink[2] = {greatest[0], greatest[1]};
    for_each_sum<met>([&](int n, int i) { greatest[i / 2] = fmaxf(greatest[i / 2], scores[n][i]); });
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      greatest[row] = warp_max<4>(greatest[row]);
      shrink[row] = ptx::exp2(shrink[row] - greatest[row]);
      totals[row] *= shrink[row];
    }
    for_each_sum<met>([&](int n, int i) {
      scores[n][i] = ptx::exp2(scores[n][i] - greatest[i / 2]);
      totals[i / 2] += scores[n][i];
    });
    for_each_sum<Width>([&](int n, int i) { sums[n][i] *= shrink[i / 2]; });
    add_weighted(sums, scores, tiles.values[tile % 2]);
  }

#pragma unroll
  for (int row = 0; row < 2; ++row) {
    totals[row] = warp_sum<4>(totals[row]);
    if (lane() % 4 != 0 || sight.own(row) >= problem.tokens) continue;
    problem.log_totals[int64_t{sight.own(row)} * problem.query.heads + head] =
        greatest[row] / log2_of_e + logf(totals[row]);
  }
  const float factors[2] = {1 / totals[0], 1 / totals[1]};
  sight.template write<Width>(problem.result, sums, factors);
}

template <int Width>
void launch_forward(const PackedProblem& problem, const Stream& stream) {
  static_assert(sizeof(ForwardTiles<Width>) == packed_shared_bytes(Width, false));
  launch(attend<Width>, shape_for(problem, problem.query.heads, sizeof(ForwardTiles<Width>)), stream, problem);
}

}  // namespace
}  // namespace packed

void attend_packed(const PackedProblem& problem, int width, const Stream& stream) {
  using packed::launch_forward;
  (width == 64 ? launch_forward<64> : width == 128 ? launch_forward<128> : launch_forward<256>)(problem, stream);
}

}  // namespace treadle::cuda
