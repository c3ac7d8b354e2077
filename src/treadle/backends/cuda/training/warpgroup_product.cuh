// `Bf16Product` with Hopper's instructions. Each multiprocessor keeps one block, which goes from tile to tile. One warp
// has the copy engine fill a ring of stages, and two warpgroups multiply. Two blocks with tiles one above the other
// form a cluster: each fetches half of b for both.
#pragma once

#include "treadle/backends/cuda/training/product_pieces.cuh"

namespace treadle::cuda::warpgroup_product {

inline constexpr int group_threads = 128;
inline constexpr int threads = 3 * group_threads;
inline constexpr int panel_bytes = product_depth * line_bytes;  // 64 rows of a, or columns of b, in a stage
inline constexpr int band_rows = 2048;

/// With `Alternate`, the warpgroups take tiles in turns, so that one multiplies while the other finishes its sums.
/// Otherwise each has half of every tile's rows, which allows the widest tiles.
template <int Width, bool Alternate, int Stages>
struct Tiling {
  static constexpr int width = Width;
  static constexpr bool alternate = Alternate;
  static constexpr int panels = Alternate ? 2 : 1;  // of a, for a warpgroup
  static constexpr int stage_bytes = (product_tile + Width) / line_values * panel_bytes;
  static constexpr int stages = Stages;
  static constexpr int buffers = ((224 << 10) - stages * stage_bytes) / (8 * piece_bytes);  // for each warp

  struct Shared {
    char ring[stages][stage_bytes];
    char pieces[8][buffers * piece_bytes];
    uint64_t arrived[8][buffers];
    uint64_t full[stages];
    uint64_t empty[stages];
    uint64_t turn[2];
  };
};

struct Problem {
  TensorMap a[most_terms];
  TensorMap b[most_terms];
  ResultMaps results;
  Bf16Product product;
  InnerParts parts;
  int cluster;
  int down;  // clusters' tiles, as are the next two
  int across;
  int count;       // in all parts
  int more_steps;  // of the further terms together
  int band;
};

struct Tile {
  __device__ Tile(const Problem& problem, int index, int width) {
    const int in_part = problem.down * problem.across;
    part = index / in_part;
    const TilePlace place = place_in_bands(index - part * in_part, problem.down, problem.across, problem.band);
    const int row = place.row * problem.cluster + (static_cast<int>(blockIdx.x) & (problem.cluster - 1));
    top = row * product_tile;
    left = place.column * width;
    matrix = problem.product.b_of_tile != nullptr ? problem.product.b_of_tile[row] : 0;
    range = range_of_part(problem.product, problem.parts, part);
  }

  int part;
  int top;
  int left;
  int matrix;
  InnerRange range;
};

template <int Stages>
struct RingPlace {
  __device__ void advance() {
    if (++stage < Stages) return;
    stage = 0;
    phase ^= 1;
  }

  __device__ void skip(int steps) {
    phase ^= (stage + steps) / Stages & 1;
    stage = (stage + steps) % Stages;
  }

  int stage = 0;
  int phase = 0;
};

/// A stage holds a factor as memory does, in lines along the inner dimension or across it.
template <class T>
__device__ __forceinline__ void load_stage(const Problem& problem, const Tile& tile, int term, int inner, char* stage,
                                           uint64_t* full) {
  const Bf16ProductAttributes& sizes = problem.product.sizes;
  const int rank = static_cast<int>(blockIdx.x) & (problem.cluster - 1);
  ptx::barrier_expect(full, T::stage_bytes);
  if (sizes.a_transposed) {
    ptx::load_box(stage, problem.a[term], {tile.top, inner}, full);
    ptx::load_box(stage + panel_bytes, problem.a[term], {tile.top + line_values, inner}, full);
  } else {
    ptx::load_box(stage, problem.a[term], {inner, tile.top}, full);
  }
  const auto load_lines = [&](int first_line, int along, int line) {
    char* to = stage + 2 * panel_bytes + first_line * line_bytes;
    if (problem.cluster == 1) return ptx::load_box(to, problem.b[term], {along, line}, full);
    ptx::load_box(to, problem.b[term], {along, line}, full, 0b11);
  };
  if (sizes.b_transposed) return load_lines(rank * T::width / 2, inner, tile.left + rank * T::width / 2);
  const int own = rank * product_depth / 2;
#pragma unroll
  for (int at = 0; at < T::width; at += line_values)
    load_lines(at + own, tile.left + at, tile.matrix * static_cast<int>(sizes.inner) + inner + own);
}

template <class T>
__device__ __forceinline__ void produce(const Problem& problem, typename T::Shared& shared, int first, int step) {
  RingPlace<T::stages> place;
  for (int index = first; index < problem.count; index += step) {
    const Tile tile(problem, index, T::width);
    if (tile.matrix < 0) continue;
    InnerRange range = tile.range;
    for (int term = 0;; ++term) {
#pragma unroll 1
      for (int inner = range.begin; inner < range.end; inner += product_depth, place.advance()) {
        ptx::barrier_wait(&shared.empty[place.stage], place.phase ^ 1);
        load_stage<T>(problem, tile, term, inner, shared.ring[place.stage], &shared.full[place.stage]);
      }
      if (tile.part > 0 || term == problem.product.more_count) break;
      range = {0, static_cast<int>(problem.product.more[term].inner)};
    }
  }
}

/// One of the two warpgroups that multiply.
template <class T>
class Consumer {
 public:
  __device__ Consumer(const Problem& problem, typename T::Shared& shared, int warp)
      : problem_(problem),
        shared_(shared),
        warp_(warp),
        pieces_(problem.results, shared.pieces[warp], shared.arrived[warp]) {}

  __device__ __forceinline__ void run(int first, int step) {
    for (int index = first, taken = 0; index < problem_.count; index += step) {
      const Tile tile(problem_, index, T::width);
      if (tile.matrix < 0) continue;
      const int steps = tile.range.steps() + (tile.part == 0 ? problem_.more_steps : 0);
      if (T::alternate && taken % 2 != group()) {
        place_.skip(steps);
      } else {
        compute(tile, steps, taken);
      }
      ++taken;
    }
    ptx::wait_stores_read<0>();
  }

 private:
  using Sums = float[T::panels][T::width / 2];

  __device__ int group() const { return warp_ / 4; }
  __device__ int first_panel() const { return T::alternate ? 0 : group(); }
  static __device__ int lane() { return static_cast<int>(threadIdx.x % warp_size); }

  static constexpr int pieces_across = T::width / line_values;
  static constexpr int piece_count = T::panels * pieces_across;

  __device__ __forceinline__ Corner corner(const Tile& tile, int piece) const {
    return {tile.top + (first_panel() + piece / pieces_across) * 64 + warp_ % 4 * 16,
            tile.left + piece % pieces_across * line_values, tile.part};
  }

  __device__ __forceinline__ void compute(const Tile& tile, int steps, int taken) {
    const Bf16Product& product = problem_.product;
    Sums sums;
#pragma unroll
    for (int panel = 0; panel < T::panels; ++panel)
      start_sums<T::width / 8, true>(sums[panel], product, corner(tile, panel * pieces_across));
    if (T::buffers > 1 && product.finish == Finish::times_slope) {
      pieces_.rewind();
#pragma unroll
      for (int piece = 0; piece < T::buffers; ++piece) pieces_.request_before(piece, corner(tile, piece));
    }
    if (T::alternate && taken > 0) ptx::barrier_wait(&shared_.turn[group()], (taken - 1) / 2 % 2);
    switch (int{product.sizes.a_transposed} * 2 + int{product.sizes.b_transposed}) {
      case 0: multiply_stages<false, true>(sums, steps); break;
      case 1: multiply_stages<false, false>(sums, steps); break;
      case 2: multiply_stages<true, true>(sums, steps); break;
      default: multiply_stages<true, false>(sums, steps);
    }
    if (T::buffers == 1 || product.finish == Finish::none) return finish<Finish::none>(sums, tile);
    if (product.finish == Finish::activate) return finish<Finish::activate>(sums, tile);
    if (product.finish == Finish::exponentiate) return finish<Finish::exponentiate>(sums, tile);
    finish<Finish::times_slope>(sums, tile);
  }

  template <Finish Kind>
  __device__ __forceinline__ void finish(Sums& sums, const Tile& tile) {
    const Bf16Product& product = problem_.product;
    constexpr bool reads = Kind == Finish::times_slope;
#pragma unroll
    for (int piece = 0; piece < piece_count; ++piece) {
      pieces_.corner = corner(tile, piece);
      if (!reads && (pieces_.corner.top >= product.sizes.rows || pieces_.corner.left >= product.sizes.columns))
        continue;
      float* own = sums[piece / pieces_across] + piece % pieces_across * line_values / 2;
      finish_sums<line_values / 8>(own, product, Kind, pieces_);
      const int later = piece - 1 + T::buffers;
      if (reads && piece > 0 && later < piece_count) pieces_.request_before(later % T::buffers, corner(tile, later));
    }
  }

  /// The arguments say which factors have their lines across the inner dimension.
  template <bool AAcross, bool BAcross>
  __device__ __forceinline__ void multiply_stages(Sums& sums, int steps) {
    const uint64_t a_start = ptx::describe_tile<AAcross>(shared_.ring[0] + first_panel() * panel_bytes);
    const uint64_t b_start =
        ptx::describe_tile<BAcross>(shared_.ring[0] + 2 * panel_bytes, Swizzle::bytes128, BAcross ? panel_bytes : 16);
    int previous = 0;
    for (auto& panel : sums) ptx::pin(panel);
#pragma unroll 1
    for (int step = 0; step < steps; ++step, place_.advance()) {
      ptx::barrier_wait(&shared_.full[place_.stage], place_.phase);
      ptx::fence_products();
      const uint32_t stage = place_.stage * (T::stage_bytes / 16);  // descriptors count 16 bytes
#pragma unroll
      for (int inner = 0; inner < product_depth; inner += 16) {
        const uint64_t a = a_start + (stage + inner * (AAcross ? line_bytes : 2) / 16);
        const uint64_t b = b_start + (stage + inner * (BAcross ? line_bytes : 2) / 16);
#pragma unroll
        for (int panel = 0; panel < T::panels; ++panel) {
          ptx::wgmma<nv_bfloat16, AAcross, BAcross>(sums[panel], a + panel * panel_bytes / 16, b);
        }
      }
      ptx::commit_products();
      ptx::wait_products<1>();
      if (step > 0) release(previous);
      previous = place_.stage;
    }
    if (T::alternate && lane() == 0) ptx::barrier_arrive(&shared_.turn[1 - group()]);
    ptx::wait_products<0>();
    for (auto& panel : sums) ptx::pin(panel);
    if (steps > 0) release(previous);
  }

  __device__ __forceinline__ void release(int stage) {
    if (problem_.cluster == 1) {
      if (lane() == 0) ptx::barrier_arrive(&shared_.empty[stage]);
    } else if (lane() < 2) {
      ptx::barrier_arrive_in(&shared_.empty[stage], lane());
    }
  }

  const Problem& problem_;
  typename T::Shared& shared_;
  int warp_;
  RingPlace<T::stages> place_;
  Pieces<T::buffers> pieces_;
};

template <class T>
__global__ void __launch_bounds__(threads, 1) multiply_tiles(const __grid_constant__ Problem problem) {
  auto& shared = *ptx::tile_shared<typename T::Shared>();
  const int warp = __shfl_sync(all_lanes, static_cast<int>(threadIdx.x / warp_size), 0);
  if (threadIdx.x == 0) {
    ptx::prefetch_map(problem.a[0]);
    ptx::prefetch_map(problem.b[0]);
    for (uint64_t& barrier : shared.full) ptx::barrier_init(&barrier);
    for (uint64_t& barrier : shared.empty) ptx::barrier_init(&barrier, 8 / T::panels * problem.cluster);
    for (uint64_t& barrier : shared.turn) ptx::barrier_init(&barrier, 4);
  }
  if (warp < 8 && threadIdx.x % warp_size < T::buffers)
    ptx::barrier_init(&shared.arrived[warp][threadIdx.x % warp_size]);
  ptx::fence_bulk_copies();
  __syncwarp();
  ptx::cluster_sync();
  ptx::wait_for_previous_kernel();
  // Started early, the few blocks that add the parts would all crowd onto the multiprocessors that this kernel leaves.
  if (problem.parts.count == 1) ptx::let_next_kernel_start();
  const int first = static_cast<int>(blockIdx.x) >> (problem.cluster - 1);
  const int step = static_cast<int>(gridDim.x) >> (problem.cluster - 1);
  if (warp >= 8) {
    ptx::shrink_registers<40>();
    if (warp == 8 && ptx::elect_lane()) produce<T>(problem, shared, first, step);
    __syncwarp();
    ptx::cluster_sync();
  } else {
    ptx::grow_registers<232>();
    Consumer<T>(problem, shared, warp).run(first, step);
    ptx::cluster_sync();
  }
}

}  // namespace treadle::cuda::warpgroup_product
