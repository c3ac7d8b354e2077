// An item is a tile of rows as attention/problem.h has them, so all query heads of a KV head share its copies.
#include "treadle/backends/cuda/attention/exact_attention.cuh"
#include "treadle/backends/cuda/block.cuh"
#include "treadle/backends/cuda/flash/forward.cuh"
#include "treadle/backends/cuda/position/rotation.cuh"

namespace treadle::cuda::flash {
namespace {

constexpr int tile_pages = tile_keys / page_rows;

struct Arguments {
  TensorMap keys, values;
  AttentionProblem problem;
  Rotation rotation;
  Schedule schedule;
  int row_tiles;
};

struct PagedItem {
  int sequence;
  int rows;
  int first_key;
  int tiles;  // 0 after the last item
};

template <int Width>
struct Shared {
  __device__ void initialize() {
    met.initialize();
    item_gates.initialize(warp_size);
  }

  KeysAndValues<Width> met;
  Row rows[own_rows];
  float exact_queries[consumer_threads / warp_size][Width];
  PagedItem item;
  Gates<1, true> item_gates;  // of the rows too
};

/// One KV head of one sequence. A whole warp calls each function.
struct Pages {
  /// For each of a tile's pages, in as many lanes: its first row in the pool, or one outside it, which reads as zeros.
  __device__ __forceinline__ int find(int first) const {
    const int key = first + lane() % tile_pages * page_rows;
    if (key + page_rows <= seen.begin || key >= seen.end) return -page_rows;
    return (slot_of(problem, page_of(problem, sequence, key), key) / page_rows * problem.keys.heads + head) * page_rows;
  }

  /// Starts to copy the pages that `find` found, but for the one that is `skipped`.
  template <int Width>
  static __device__ __forceinline__ void copy(Tile<tile_keys, Width>& tile, const TensorMap& map, int found,
                                              int skipped, uint64_t* barrier) {
    if (ptx::elect_lane()) ptx::barrier_expect(barrier, sizeof(tile) - (skipped < 0 ? 0 : sizeof(tile) / tile_pages));
#pragma unroll
    for (int page = 0; page < tile_pages; ++page) {
      const int row = __shfl_sync(all_lanes, found, page);
      if (page == skipped || !ptx::elect_lane()) continue;
#pragma unroll
      for (int panel = 0; panel < Width / panel_width; ++panel)
        ptx::load_box(tile.panels[panel][page * page_rows], map, {panel * panel_width, row}, barrier);
    }
  }

  /// The sequence's last page may hold anything after its end, and a weight of 0 does not remove a NaN. If that page is
  /// in this tile, copies its values with zeros there, and returns its place. Otherwise returns -1.
  template <int Width>
  __device__ __forceinline__ int copy_last_values(Tile<tile_keys, Width>& tile, int first, int found) const {
    const int filled = stored % page_rows;
    const int page = (stored - first) / page_rows;
    if (filled == 0 || page >= tile_pages || stored - filled >= seen.end) return -1;
    const char* from = problem.values.data + int64_t{__shfl_sync(all_lanes, found, page)} * problem.values.row_bytes;
    const int column = lane() % (Width / 8) * 8;
#pragma unroll 4
    for (int row = lane() / (Width / 8); row < page_rows; row += warp_size / (Width / 8)) {
      const bool valid = row < filled && column < problem.value_width;
      ptx::copy_async(tile.piece(page * page_rows + row, column),
                      from + (valid ? row * problem.values.row_bytes + 2 * column : 0), valid);
    }
    ptx::commit_copies();
    ptx::wait_copies<0>();
    ptx::fence_bulk_copies();
    __syncwarp();
    return page;
  }

  const AttentionProblem& problem;
  int sequence;
  int head;
  KeyRange seen;
  int stored;  // the sequence's keys
};

template <int Width>
__device__ __forceinline__ void produce(const Arguments& a, Shared<Width>& shared) {
  const AttentionProblem& problem = a.problem;
  auto& met = shared.met;
  unsigned items = 0;
  unsigned turn = 0;
  a.schedule.take_items([&](int rank, int head) {
    const RowTile tile = find_tile(problem, a.row_tiles - 1 - rank, own_rows);  // later rows see more keys
    if (tile.rows <= 0) return;
    uint64_t* barrier = shared.item_gates.claim(items++);
    const int last_position = position_of(problem, tile.end_token - 1);
    KeyRange seen = {INT_MAX, 0};
#pragma unroll
    for (int i = 0; i < own_rows; i += warp_size) {
      const Row row = shared.rows[i + lane()] = describe_row(problem, tile, head, i + lane());
      seen = {min(seen.begin, row.first_key), max(seen.end, row.last_key + 1)};
    }
    seen = {__reduce_min_sync(all_lanes, seen.begin), __reduce_max_sync(all_lanes, seen.end)};
    const int first_key = seen.begin / page_rows * page_rows;
    if (lane() == 0) shared.item = {tile.sequence, tile.rows, first_key, divide_up(seen.end - first_key, tile_keys)};
    ptx::barrier_arrive(barrier);
#pragma unroll
    for (int i = 0; i < own_rows; i += warp_size) {
      const float* query = problem.query.data + int64_t{shared.rows[i + lane()].index} * problem.keys.width;
      for (int column = 0; column < problem.keys.width; column += 32) ptx::prefetch(query + column);
    }

    const Pages pages = {problem, tile.sequence, head, seen, max(seen.end, last_position + 1)};
    for (int first = first_key; first < seen.end; first += tile_keys, ++turn) {
      const int found = pages.find(first);
      Pages::copy(met.keys[turn % met.stages], a.keys, found, -1, met.key_gates.claim(turn));
      barrier = met.value_gates.claim(turn);
      auto& values = met.values[turn % met.stages];
      Pages::copy(values, a.values, found, pages.copy_last_values(values, first, found), barrier);
    }
  });
  uint64_t* barrier = shared.item_gates.claim(items);
  if (lane() == 0) shared.item.tiles = 0;
  ptx::barrier_arrive(barrier);
}

/// RoPE. Either pairing leaves both values of a pair with one thread.
template <int Count>
__device__ __forceinline__ void turn(float2 (&values)[Count], const Rotation& rotation, const Row (&rows)[2]) {
  float2 turns[Count];  // found while the values are on their way
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const int pair = rotation.interleaved ? i / 2 * 4 + lane() % 4 : i / 4 * 8 + lane() % 4 * 2 + i / 2 % 2;
    const float angle =
        within_one_turn(__fmul_rn(static_cast<float>(rows[i % 2].position), rotation.frequencies[pair]));
    turns[i] = {__cosf(angle), __sinf(angle)};
  }
  const auto apply = [](float& x, float& y, const float2& by) {
    const float first = x;
    x = first * by.x - y * by.y;
    y = y * by.x + first * by.y;
  };
  if (rotation.interleaved) {
#pragma unroll
    for (int i = 0; i < Count; ++i) apply(values[i].x, values[i].y, turns[i]);
  } else {
#pragma unroll
    for (int i = 0; i < Count / 2; ++i) {
      apply(values[i].x, values[i + Count / 2].x, turns[i / 2 * 4 + i % 2]);
      apply(values[i].y, values[i + Count / 2].y, turns[i / 2 * 4 + i % 2 + 2]);
    }
  }
}

/// Scaled, so that they fit f16 as in the other kernels.
template <int Width>
__device__ __forceinline__ void load_queries(Fragments<Width>& queries, const Arguments& a, const Row (&rows)[2]) {
  const AttentionProblem& problem = a.problem;
  float2 loaded[Width / 4];
  // Columns past a narrower head repeat its last ones, and meet zeros in the keys.
  const auto load = [&](int width) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const auto* pairs =
          reinterpret_cast<const float2*>(problem.query.data + int64_t{rows[row].index} * width) + lane() % 4;
#pragma unroll
      for (int eight = 0; eight < Width / 8; ++eight)
        loaded[2 * eight + row] = __ldcg(pairs + 4 * min(eight, width / 8 - 1));
    }
  };
  if (problem.keys.width == Width) {
    load(Width);  // at constant offsets, so that no load waits for another's address registers
  } else {
    load(problem.keys.width);
  }
  if (a.rotation.pairs > 0) turn(loaded, a.rotation, rows);
  const float scale = problem.scale * a.rotation.scale;
#pragma unroll
  for (int i = 0; i < Width / 4; ++i) queries.pair(i) = pack<half>(loaded[i].x * scale, loaded[i].y * scale);
  queries.pin();
}

/// Returns whether all of the warp's results are finite.
template <int Width>
__device__ __forceinline__ bool write_results(const AttentionProblem& problem,
                                              const RunningAttention<half, Width>& attention, const Row (&rows)[2],
                                              int count) {
  float zero_if_finite = 0;
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const float factor = normalizer(problem, rows[row], attention.top(row), attention.total(row));
    float* result = problem.result + int64_t{rows[row].index} * problem.value_width + lane() % 4 * 2;
    const int width = own_row(row) < count ? problem.value_width : 0;
#pragma unroll
    for (int column = 0; column < Width; column += 8) {
      const float* pair = attention.sums() + column / 2 + 2 * row;
      zero_if_finite += (pair[0] + pair[1]) * 0;
      if (column < width) *reinterpret_cast<float2*>(result + column) = {pair[0] * factor, pair[1] * factor};
    }
  }
  return __all_sync(all_lanes, zero_if_finite == 0) != 0;
}

/// A warp's rows one by one, for the reason that `attend_exactly` gives. `query` is room for one.
__device__ __forceinline__ void attend_again(const Arguments& a, const PagedItem& item, const Row (&rows)[2],
                                             float* query) {
  const AttentionProblem& problem = a.problem;
#pragma unroll 1
  for (int i = 0; i < 16 && uniform(own_row(0)) + i < item.rows; ++i) {
    const Row own = i < 8 ? rows[0] : rows[1];
    const auto owners = [&](int value) { return __shfl_sync(all_lanes, value, i % 8 * 4); };
    const Row row = {owners(own.first_key), owners(own.last_key), owners(own.position), owners(own.index)};
    __syncwarp();
    for (int column = lane(); column < problem.keys.width; column += warp_size) {
      const Turn by = Turn::of(a.rotation, row.position, column);
      query[column] = by.apply(by.load(problem.query.data + int64_t{row.index} * problem.keys.width + column));
    }
    __syncwarp();
    attend_exactly(problem, item.sequence, row, query, problem.scale, 0, problem.value_width);
  }
}

template <int Width>
__device__ __forceinline__ void consume(const Arguments& a, Shared<Width>& shared) {
  const AttentionProblem& problem = a.problem;
  const Baton<> baton;
  for (unsigned items = 0, turn = 0;; ++items) {
    shared.item_gates.await(items);
    const PagedItem item = shared.item;
    const int tiles = uniform(item.tiles);
    if (tiles == 0) break;
    const Row rows[2] = {shared.rows[own_row(0)], shared.rows[own_row(1)]};
    shared.item_gates.release(items);
    Fragments<Width> queries;
    load_queries(queries, a, rows);

    RunningAttention<half, Width> attention;
    const Mask mask = {{rows[0].first_key, rows[1].first_key}, {rows[0].last_key + 1, rows[1].last_key + 1}};
    attention.meet(queries, shared.met, turn, item.first_key, tiles, mask, {1, problem.soft_cap}, baton);
    turn += tiles;
    if (!write_results(problem, attention, rows, item.rows))
      attend_again(a, item, rows, shared.exact_queries[threadIdx.x / warp_size]);
  }
  baton.finish();
}

template <int Width>
__global__ void __launch_bounds__(threads, 1) attend_paged_items(const __grid_constant__ Arguments a) {
  auto& shared = set_up<Shared<Width>>();
  follow_previous_kernel();
  divide_work<232>([&] { produce(a, shared); }, [&] { consume(a, shared); });
}

TensorMap map_of(const Pool& pool, int width) {
  return make_tensor_map(
      pool.data, {{width, 2, panel_width}, {int64_t{pool.pages} * pool.heads * page_rows, pool.row_bytes, page_rows}});
}

template <int Width>
void launch_forward(const AttentionProblem& problem, const Rotation& rotation, int row_tiles, unsigned* counter,
                    const Stream& stream) {
  // How many keys are cached is data, but there are at least as many as tokens.
  const Schedule schedule(row_tiles, problem.keys.heads, 1, int64_t{problem.tokens} * 4 * Width, counter,
                          stream.properties);
  launch(attend_paged_items<Width>, schedule.shape(sizeof(Shared<Width>), stream.properties), stream,
         Arguments{map_of(problem.keys, problem.keys.width), map_of(problem.values, problem.value_width), problem,
                   rotation, schedule, row_tiles});
}

}  // namespace

void attend_paged(const AttentionProblem& problem, const Rotation& rotation, int row_tiles, unsigned* counters,
                  const Stream& stream) {
  const bool narrow = std::max(problem.keys.width, problem.value_width) <= widest_head / 2;
  (narrow ? launch_forward<widest_head / 2> : launch_forward<widest_head>)(problem, rotation, row_tiles, counters,
                                                                           stream);
}

}  // namespace treadle::cuda::flash
