#include "treadle/backends/cuda/flash/forward.cuh"
#include "treadle/backends/cuda/flash/packed.cuh"

namespace treadle::cuda::flash {
namespace {

struct Arguments {
  TensorMap query, key, value;
  PackedProblem problem;
  Schedule schedule;
};

template <int Width>
struct Shared {
  __device__ void initialize() {
    met.initialize();
    item_gates.initialize();
  }

  Tile<own_rows, Width> queries;
  KeysAndValues<Width> met;
  PackedItem item;
  Gates<1, true> item_gates;  // of the queries too
};

template <int Width>
__device__ __forceinline__ void produce(const Arguments& a, Shared<Width>& shared) {
  auto& met = shared.met;
  unsigned items = 0;
  unsigned turn = 0;
  if (blockIdx.x == 0) packed::check_starts(a.problem, lane(), warp_size);
  a.schedule.take_items([&](int rank, int head) {
    const PackedItem item = PackedItem::of<tile_keys>(a.problem, rank, head, false);
    const int kv_head = head / (a.problem.query.heads / a.problem.key.heads);
    if (!ptx::elect_lane()) return;
    const auto copy = [](auto& tile, const TensorMap& map, int own_head, int first, uint64_t* barrier) {
      ptx::barrier_expect(barrier, sizeof(tile));
      start_copy(tile, map, own_head, first, barrier);
    };
    uint64_t* barrier = shared.item_gates.claim(items++);
    shared.item = item;
    copy(shared.queries, a.query, head, item.first_own, barrier);
    for (int tile = 0; tile < item.tiles; ++tile, ++turn) {
      const int first = item.first_met + tile * tile_keys;
      copy(met.keys[turn % met.stages], a.key, kv_head, first, met.key_gates.claim(turn));
      copy(met.values[turn % met.stages], a.value, kv_head, first, met.value_gates.claim(turn));
    }
  });
  if (!ptx::elect_lane()) return;
  uint64_t* barrier = shared.item_gates.claim(items);
  shared.item.tiles = 0;
  ptx::barrier_arrive(barrier);
}

template <int Width>
__device__ __forceinline__ void consume(const PackedProblem& problem, Shared<Width>& shared) {
  using packed::log2_of_e;
  const Baton<> baton;
  for (unsigned items = 0, turn = 0;; ++items) {
    shared.item_gates.await(items);
    const PackedItem item = shared.item;
    const int tiles = uniform(item.tiles);
    if (tiles == 0) break;
    Fragments<Width> queries;
    queries.load(shared.queries);
    const Mask mask = item.mask(problem, false);
    queries.pin();
    shared.item_gates.release(items);

    RunningAttention<nv_bfloat16, Width> attention(problem.sinks != nullptr ? problem.sinks[item.head] * log2_of_e
                                                                            : -INFINITY);
    attention.meet(queries, shared.met, turn, item.first_met, tiles, mask,
                   {problem.scale * log2_of_e, problem.cap * log2_of_e}, baton);
    turn += tiles;
    float factors[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float total = attention.total(row);
      factors[row] = __fdividef(1, total);
      const int64_t token = item.first_own + own_row(row);
      if (lane() % 4 == 0 && token < problem.tokens)
        problem.log_totals[token * problem.query.heads + item.head] =
            attention.top(row) * (1 / log2_of_e) + __logf(total);
    }
    item.write(problem.result, problem.tokens, attention.sums(), factors);
  }
  baton.finish();
}

template <int Width>
__global__ void __launch_bounds__(threads, 1) attend_packed_items(const __grid_constant__ Arguments a) {
  auto& shared = set_up<Shared<Width>>();
  follow_previous_kernel();
  divide_work<232>([&] { produce(a, shared); }, [&] { consume(a.problem, shared); });
}

template <int Width>
void launch_forward(const PackedProblem& problem, unsigned* counter, const Stream& stream) {
  const Schedule schedule(divide_up(problem.tokens, own_rows), problem.query.heads,
                          problem.query.heads / problem.key.heads, met_bytes(problem, Width), counter,
                          stream.properties);
  launch(attend_packed_items<Width>, schedule.shape(sizeof(Shared<Width>), stream.properties), stream,
         Arguments{map_of(problem.query, problem.tokens), map_of(problem.key, problem.tokens),
                   map_of(problem.value, problem.tokens), problem, schedule});
}

}  // namespace

void attend_packed(const PackedProblem& problem, unsigned* counters, const Stream& stream) {
  (is_narrow(problem) ? launch_forward<widest_head / 2> : launch_forward<widest_head>)(problem, counters, stream);
}

}  // namespace treadle::cuda::flash
