// As on older cards, the scores are computed again twice: by items of keys, and by items of queries. Each gradient is
// then summed in one place and one order.
#include "treadle/backends/cuda/flash/packed.cuh"

namespace treadle::cuda::flash {
namespace {

/// A token has two vectors: a query and its result's gradient, or a key and its value.
struct Arguments {
  TensorMap own[2];
  TensorMap met[2];
  PackedProblem problem;
  PackedGradients gradients;
  Schedule schedule;
  int group;  // the query heads for each head of keys, or for each part of one
  int parts;
};

template <int Width, bool OwnsKeys>
struct Shared {
  /// As many as the registers have room to score.
  static constexpr int met_tokens = Width == widest_head ? 64 : 128;
  static constexpr int slots = 2;
  static constexpr int stages = Width == widest_head ? 3 : 4;

  __device__ void initialize() {
    item_gates.initialize();
    met_gates.initialize();
  }

  Tile<own_rows, Width> own[slots][2];
  Tile<met_tokens, Width> met[stages][2];
  float4 statistics[stages][met_tokens / 2];  // where queries are met
  PackedItem items[slots];
  Gates<slots, true> item_gates;  // of the own tiles too
  Gates<stages, OwnsKeys> met_gates;
};

template <int Width, bool OwnsKeys>
__device__ __forceinline__ void produce(const Arguments& a, Shared<Width, OwnsKeys>& shared) {
  constexpr int met_tokens = Shared<Width, OwnsKeys>::met_tokens;
  unsigned items = 0;
  unsigned turn = 0;
  a.schedule.take_items([&](int rank, int head) {
    const PackedItem item = PackedItem::of<met_tokens>(a.problem, rank, head, OwnsKeys);
    if (!ptx::elect_lane()) return;
    const auto copy = [](auto& tiles, const TensorMap(&maps)[2], int own_head, int first, uint64_t* barrier) {
      start_copy(tiles[0], maps[0], own_head, first, barrier);
      start_copy(tiles[1], maps[1], own_head, first, barrier);
    };
    uint64_t* barrier = shared.item_gates.claim(items);
    shared.items[items % shared.slots] = item;
    ptx::barrier_expect(barrier, sizeof(shared.own[0]));
    copy(shared.own[items++ % shared.slots], a.own, head / a.parts, item.first_own, barrier);
    // Keys meet the queries of each head of their group in turn.
    const int group = a.group;
    const int first_head = OwnsKeys ? head * group : head / group;
    for (int met_head = first_head; met_head < first_head + (OwnsKeys ? group : 1); ++met_head) {
      for (int tile = 0; tile < item.tiles; ++tile, ++turn) {
        const int first = item.first_met + tile * met_tokens;
        barrier = shared.met_gates.claim(turn);
        ptx::barrier_expect(barrier, sizeof(shared.met[0]) + (OwnsKeys ? sizeof(shared.statistics[0]) : 0));
        copy(shared.met[turn % shared.stages], a.met, met_head, first, barrier);
        if constexpr (OwnsKeys) {
          ptx::bulk_copy(shared.statistics[turn % shared.stages], packed::statistics_of(a.gradients, met_head) + first,
                         sizeof(shared.statistics[0]), barrier);
        }
      }
    }
  });
  if (!ptx::elect_lane()) return;
  uint64_t* barrier = shared.item_gates.claim(items);
  shared.items[items % shared.slots].tiles = 0;
  ptx::barrier_arrive(barrier);
}

/// A thread's share of one item's gradients.
template <int Width, bool OwnsKeys>
class Gradients {
 public:
  using Memory = Shared<Width, OwnsKeys>;
  static constexpr int met_tokens = Memory::met_tokens;

  __device__ __forceinline__ Gradients(const Arguments& a, const PackedItem& item)
      : scale_(a.problem.scale * packed::log2_of_e), mask_(item.mask(a.problem, OwnsKeys)) {
#pragma unroll
    for (int row = 0; row < 2; ++row)
      statistics_[row] =
          OwnsKeys ? float2{} : packed::statistics_of(a.gradients, item.head)[item.first_own + own_row(row)];
#pragma unroll
    for (int i = 0; i < Width / 2; ++i) of_first_[i] = of_values_[i] = 0;
  }

  /// Adds the share of the tile that starts at token `first`. It holds the baton, and again afterwards unless
  /// `is_last`.
  template <class Own>
  __device__ __forceinline__ void meet(Memory& shared, const Own& own, unsigned turn, int first,
                                       const Baton<OwnsKeys>& baton, bool is_last) {
    const auto& met = shared.met[turn % Memory::stages];
    float scores[met_tokens / 2];
    float agreements[met_tokens / 2];  // of each value with the result's gradient
    shared.met_gates.await(turn);
    ptx::fence_products();
    start_comparing<nv_bfloat16>(scores, [&](int step) { return own(0, step); }, met[0]);
    start_comparing<nv_bfloat16>(agreements, [&](int step) { return own(1, step); }, met[1]);
    ptx::commit_products();
    baton.pass();
    ptx::wait_products<0>();
    ptx::pin(scores);
    ptx::pin(agreements);

    mask_.apply(scores, first);
    Fragments<met_tokens> weights;
    Fragments<met_tokens> slopes;  // of the loss in each score
#pragma unroll
    for (int i = 0; i < met_tokens / 4; ++i) {
      const float2 row = statistics_[i % 2];
      const float4 both = OwnsKeys ? shared.statistics[turn % Memory::stages][i / 2 * 4 + lane() % 4]
                                   : make_float4(row.x, row.y, row.x, row.y);
      const float left = ptx::exp2(fmaf(scores[2 * i], scale_, -both.x));
      const float right = ptx::exp2(fmaf(scores[2 * i + 1], scale_, -both.z));
      weights.pair(i) = pack<nv_bfloat16>(left, right);
      slopes.pair(i) = pack<nv_bfloat16>(left * (agreements[2 * i] - both.y), right * (agreements[2 * i + 1] - both.w));
    }
    slopes.pin();
    if constexpr (OwnsKeys) weights.pin();
    pin_sums();
    if (!is_last) baton.take();
    ptx::fence_products();
    start_adding<nv_bfloat16>(of_first_, slopes, met[0]);
    if constexpr (OwnsKeys) start_adding<nv_bfloat16>(of_values_, weights, met[1]);
    ptx::commit_products();
    ptx::wait_products<0>();
    pin_sums();
    shared.met_gates.release(turn);
  }

  __device__ __forceinline__ void write(const Arguments& a, const PackedItem& item) const {
    const float scale = a.problem.scale;
    item.write(OwnsKeys ? a.gradients.of_key : a.gradients.of_query, a.problem.tokens, of_first_, {scale, scale});
    if constexpr (OwnsKeys) item.write(a.gradients.of_value, a.problem.tokens, of_values_, {1, 1});
  }

 private:
  __device__ __forceinline__ void pin_sums() {
    ptx::pin(of_first_);
    if constexpr (OwnsKeys) ptx::pin(of_values_);
  }

  float scale_;
  Mask mask_;
  float2 statistics_[2];  // of own queries
  float of_first_[Width / 2];
  float of_values_[Width / 2];
};

template <int Width, bool OwnsKeys>
__device__ __forceinline__ void consume(const Arguments& a, Shared<Width, OwnsKeys>& shared) {
  const int first_row = warpgroup() * (own_rows / 2);
  const Baton<OwnsKeys> baton;  // with fewer products, waiting for it costs more than it saves
  for (unsigned items = 0, turn = 0;; ++items) {
    shared.item_gates.await(items);
    const PackedItem item = shared.items[items % shared.slots];
    const int tiles = uniform(item.tiles);
    if (tiles == 0) break;
    const auto own = [&](int vector, int step) {
      return shared.own[items % shared.slots][vector].columns(step, first_row);
    };
    Gradients<Width, OwnsKeys> gradients(a, item);
    baton.take();
#pragma unroll 1
    for (int left = tiles * (OwnsKeys ? a.group : 1), tile = 0; left > 0; --left) {
      gradients.meet(shared, own, turn++, item.first_met + tile * shared.met_tokens, baton, left == 1);
      tile = tile + 1 < tiles ? tile + 1 : 0;
    }
    shared.item_gates.release(items);
    gradients.write(a, item);
  }
  baton.finish();
}

/// The queries' kernel reads nothing that the keys' writes, so it starts wherever that one has ended.
template <int Width, bool OwnsKeys>
__global__ void __launch_bounds__(threads, 1) differentiate_items(const __grid_constant__ Arguments a) {
  auto& shared = set_up<Shared<Width, OwnsKeys>>();
  if constexpr (OwnsKeys) follow_previous_kernel();
  divide_work<240>([&] { produce(a, shared); }, [&] { consume(a, shared); });
  if constexpr (!OwnsKeys) follow_previous_kernel();
}

template <int Width, bool OwnsKeys>
void launch_items(const PackedProblem& problem, const PackedGradients& gradients, int parts, unsigned* counter,
                  const Stream& stream) {
  const RoundedHeads pairs[2][2] = {{problem.query, gradients.given}, {problem.key, problem.value}};
  const auto& own = pairs[OwnsKeys ? 1 : 0];
  const auto& met = pairs[OwnsKeys ? 0 : 1];
  const int group = problem.query.heads / problem.key.heads / parts;
  const int tokens = problem.tokens;
  const Schedule schedule(divide_up(tokens, own_rows), own[0].heads * parts, OwnsKeys ? 1 : group,
                          met_bytes(problem, Width), counter, stream.properties);
  launch(differentiate_items<Width, OwnsKeys>, schedule.shape(sizeof(Shared<Width, OwnsKeys>), stream.properties),
         stream,
         Arguments{{map_of(own[0], tokens), map_of(own[1], tokens)},
                   {map_of(met[0], tokens), map_of(met[1], tokens)},
                   problem,
                   gradients,
                   schedule,
                   group,
                   parts});
}

/// A thread adds the parts of two neighbouring values.
struct AddParts {
  __device__ void operator()(int64_t pair) const {
    const int pairs = out.width / 2;
    const float2* first = static_cast<const float2*>(from.values) + pair / pairs * pairs * parts + pair % pairs;
    float2 sum = {0, 0};
    for (int part = 0; part < parts; ++part) sum = {sum.x + first[part * pairs].x, sum.y + first[part * pairs].y};
    if (out.rounded) {
      static_cast<uint32_t*>(out.values)[pair] = round_pair(sum.x, sum.y);
    } else {
      static_cast<float2*>(out.values)[pair] = sum;
    }
  }

  ResultHeads from;
  ResultHeads out;
  int parts;
};

template <int Width>
void launch_backward(const PackedProblem& problem, const PackedGradients& gradients, const KeyParts& parts,
                     unsigned* counters, const Stream& stream) {
  PackedGradients partial = gradients;
  if (parts.count > 1) {
    const int heads = problem.key.heads * parts.count;
    partial.of_key = {.values = parts.scratch, .heads = heads, .width = problem.key.width};
    partial.of_value = {.values = parts.scratch + partial.of_key.index(problem.tokens, 0),
                        .heads = heads,
                        .width = problem.value.width};
  }
  launch_items<Width, true>(problem, partial, parts.count, counters, stream);
  launch_items<Width, false>(problem, gradients, 1, counters + 1, stream);
  if (parts.count == 1) return;
  for (const AddParts& add : {AddParts{partial.of_key, gradients.of_key, parts.count},
                              AddParts{partial.of_value, gradients.of_value, parts.count}}) {
    launch_values(stream, add.out.index(problem.tokens, 0) / 2, add);
  }
}

}  // namespace

int count_key_parts(int tokens, int heads, int key_heads, const Properties& properties) {
  // For each query head that it meets, the heaviest item is 8 / 7 of the mean work of an item of keys and one of
  // queries.
  const int64_t most_heads =
      std::max<int64_t>(int64_t{heads} * divide_up(tokens, own_rows) * 7 / 8 / properties.multiprocessors, 1);
  const int group = heads / key_heads;
  int parts = 1;
  while (group % parts != 0 || group / parts > most_heads) ++parts;
  return parts;
}

void differentiate_packed(const PackedProblem& problem, const PackedGradients& gradients, const KeyParts& parts,
                          unsigned* counters, const Stream& stream) {
  const auto work = is_narrow(problem) ? launch_backward<widest_head / 2> : launch_backward<widest_head>;
  work(problem, gradients, parts, counters, stream);
}

}  // namespace treadle::cuda::flash
