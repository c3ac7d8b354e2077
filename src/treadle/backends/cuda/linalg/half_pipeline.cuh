// One block's way through its jobs, on Hopper. Two warpgroups multiply, and each of their warps has two tiles. Of a
// third, one warp brings the input's slabs and two bring units, each into a ring of its own.
#pragma once

#include <algorithm>

#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/linalg/format_sets.cuh"
#include "treadle/backends/cuda/linalg/half_fragments.cuh"
#include "treadle/backends/cuda/linalg/stage_ring.cuh"

namespace treadle::cuda {

inline constexpr int multiplying_warps = band_tiles / 2;
inline constexpr int pipeline_threads = (multiplying_warps + 4) * warp_size;

constexpr int first_tile_of(int band, bool gated) { return band * (gated ? band_tiles / 2 : band_tiles); }

struct HalfJob {
  const std::byte* units;     // of the matrix
  const std::byte* up_units;  // or null
  DType dtype;
  int unit_bytes;
  int columns;  // of the matrix
  int tiles;    // likewise
  int first_tile;
  int first_column;
  int end_column;
  int first_token;
  int tokens;

  /// Which of its matrix's tiles a warp has on each side.
  __device__ __forceinline__ int tile(int warp, int side) const {
    return first_tile + (up_units != nullptr ? warp : 2 * warp + side);
  }
};

/// A lane's sums: [side][8 tokens][as LaneSums].
template <int band_tokens>
using HalfSums = float[2][band_tokens / 2];

/// How shared memory is divided: slabs, the units of each warpgroup, and barriers.
struct HalfRings {
  int slab_stages;
  int unit_stages;
  int unit_bytes;   // the most of any job
  int open_stages;  // of units that are read once, on their way at a time

  static HalfRings of(int band_tokens, int unit_bytes, const Properties& properties) {
    constexpr int neighbours_bytes = 6 << 10;  // so that the small kernels before and after find room
    // Enough to keep main memory busy. More only queues, ahead of what those kernels are waiting for.
    constexpr int open_bytes = 64 << 10;
    const int room = properties.shared_bytes_per_block - neighbours_bytes - HalfRings{}.bytes(band_tokens);
    const int slab = band_tokens * slab_bytes;
    const int units = band_tiles * unit_bytes;
    const int unit_stages = std::min((room - std::max(4 * slab, 24 << 10)) / units, most_stages);
    return {std::min((room - unit_stages * units) / slab, most_stages), unit_stages, unit_bytes,
            std::clamp(open_bytes / units, 1, unit_stages)};
  }

  constexpr int bytes(int band_tokens) const {
    return slab_stages * band_tokens * slab_bytes + unit_stages * band_tiles * unit_bytes +
           3 * static_cast<int>(sizeof(StageBarriers));
  }
};

/// Starts `count` products on the tensor cores, which take a warp's two tiles in turn.
template <int band_tokens, int count>
__device__ __forceinline__ void start_products(HalfStep (&words)[count], int first, uint64_t slab,
                                               HalfSums<band_tokens>& sums) {
  for (HalfStep& step : words) ptx::pin(step);
  ptx::fence_products();
#pragma unroll
  for (int i = 0; i < count; ++i) ptx::wgmma<half>(sums[(first + i) % 2], words[i], slab + (first + i) / 2 * 2);
  ptx::commit_products();
}

/// Adds the products of a warp's two units, at `own`. While the tensor cores take some, the next are unpacked.
template <class Format, int band_tokens>
__device__ __forceinline__ void multiply_units(const std::byte* own, StageRing& slabs, HalfSums<band_tokens>& sums) {
  constexpr int batch = band_tokens == 32 || band_tokens == 64 || Compact<Format> ? 4 : 1;  // as measured
  constexpr int pending = batch == 1 ? 2 : 1;
  constexpr int slab_products = 8;
  constexpr int products = slab_products * column_values(Format::form) / slab_values;
  HalfFragments<Format> sides[2] = {HalfFragments<Format>(own), HalfFragments<Format>(own + Format::bytes)};
  const auto read_slab = [&](int slab) {
    sides[0].read_slab(slab);
    sides[1].read_slab(slab);
  };
  read_slab(0);
  uint64_t slab = 0;
#pragma unroll
  for (int first = 0; first < products; first += batch) {
    const int end = first + batch;
    HalfStep words[batch];
#pragma unroll
    for (int i = first; i < end; ++i) sides[i % 2].unpack(i / 2, words[i - first]);
    if (first % slab_products == 0) slab = ptx::describe_tile(slabs.take());
    if (end % slab_products == 0 && end < products) read_slab(end / slab_products);
    start_products<band_tokens>(words, first % slab_products, slab, sums);
    if (end == products) break;
    ptx::wait_products<pending>();
    if (const int done = end - pending * batch; done > 0 && done % slab_products == 0) slabs.release();
  }
}

/// The whole of a kernel. Block b takes jobs b, b + gridDim.x and so on. `Jobs` has
///
///   exists(index)             which is false from some index on
///   at(index)                 a HalfJob
///   store(index, warp, sums)  which takes a warp's sums
///   reads_units_once()        or else they are kept in L2
template <FormatSet set, int band_tokens, class Jobs>
class HalfPipeline {
 public:
  /// `places` is the number of tokens in `input`.
  __device__ __forceinline__ HalfPipeline(const Jobs& jobs, const HalfInput& input, int places, const HalfRings& rings)
      : jobs_(jobs),
        input_(input),
        places_(places),
        open_stages_(jobs.reads_units_once() ? rings.open_stages : rings.unit_stages),
        warp_(__shfl_sync(all_lanes, threadIdx.x / warp_size, 0)),
        group_(warp_ < multiplying_warps ? warp_ / 4 : warp_ % 2),
        slabs_(ptx::tile_shared<std::byte>(), band_tokens * slab_bytes, rings.slab_stages, barriers(rings)[2]),
        units_(unit_memory(rings, group_), group_tiles * rings.unit_bytes, rings.unit_stages, barriers(rings)[group_]) {
    if (lane() < most_stages) {
      if (warp_ == 0 || warp_ == 4) units_.initialize(lane(), group_tiles, 4 * warp_size);
      if (warp_ == 1) slabs_.initialize(lane(), 1, multiplying_warps);
      ptx::fence_bulk_copies();
    }
    __syncthreads();
    ptx::let_next_kernel_start();
  }

  /// It asks for jobs and reads their units before it waits for the previous kernel.
  __device__ __forceinline__ void run() {
    constexpr bool needs_registers = band_tokens == most_band_tokens;
    if (warp_ >= multiplying_warps) {
      if constexpr (needs_registers) ptx::shrink_registers<40>();
      if (warp_ < multiplying_warps + 2 && lane() < group_tiles) bring_units();
      if (warp_ == multiplying_warps + 2 && lane() == 0) bring_slabs();
    } else {
      if constexpr (needs_registers) ptx::grow_registers<232>();
      multiply();
    }
  }

 private:
  static constexpr int group_tiles = band_tiles / 2;

  __device__ __forceinline__ static int lane() { return threadIdx.x % warp_size; }

  __device__ __forceinline__ static std::byte* unit_memory(const HalfRings& rings, int group) {
    return ptx::tile_shared<std::byte>() + rings.slab_stages * band_tokens * slab_bytes +
           group * rings.unit_stages * group_tiles * rings.unit_bytes;
  }
  __device__ __forceinline__ static StageBarriers* barriers(const HalfRings& rings) {
    return reinterpret_cast<StageBarriers*>(unit_memory(rings, 2));
  }

  /// A lane for each tile of a warpgroup. One that lies past the matrix gets the last again.
  __device__ __forceinline__ void bring_units() {
    for (int index = blockIdx.x; jobs_.exists(index); index += gridDim.x) {
      const HalfJob job = jobs_.at(index);
      const int64_t tile = min(job.tile(4 * group_ + lane() / 2, lane() % 2), job.tiles - 1);
      const std::byte* from = (lane() % 2 != 0 && job.up_units != nullptr ? job.up_units : job.units) +
                              (tile * job.columns + job.first_column) * job.unit_bytes;
#pragma unroll 1
      for (int column = job.first_column; column < job.end_column; ++column, from += job.unit_bytes) {
        units_.wait_for_copy(open_stages_);
        units_.fill(lane() * job.unit_bytes, from, job.unit_bytes, jobs_.reads_units_once());
      }
    }
  }

  __device__ __forceinline__ void bring_slabs() {
    const int unit_slabs = input_.order == HalfOrder::plain ? 1 : 4;
    ptx::wait_for_previous_kernel();
    for (int index = blockIdx.x; jobs_.exists(index); index += gridDim.x) {
      const HalfJob job = jobs_.at(index);
#pragma unroll 1
      for (int slab = job.first_column * unit_slabs; slab < job.end_column * unit_slabs; ++slab) {
        const int64_t first = int64_t{slab} * places_ + job.first_token;
        slabs_.fill(0, input_.slabs + first * slab_bytes, job.tokens * slab_bytes, false);
      }
    }
  }

  __device__ __forceinline__ void multiply() {
    ptx::wait_for_previous_kernel();
    for (int index = blockIdx.x; jobs_.exists(index); index += gridDim.x) {
      const HalfJob job = jobs_.at(index);
      HalfSums<band_tokens> sums = {};
      with_unit_in<set>(job.dtype, [&](auto unit) {
        if constexpr (fits_halves<decltype(unit)>) add_columns<decltype(unit)>(job.end_column - job.first_column, sums);
      });
      jobs_.store(index, warp_, sums);
    }
  }

  /// There is at least one.
  template <class Format>
  __device__ __forceinline__ void add_columns(int count, HalfSums<band_tokens>& sums) {
    for (auto& side : sums) ptx::pin(side);
#pragma unroll 1
    do {
      multiply_units<Format, band_tokens>(units_.take() + warp_ % 4 * 2 * Format::bytes, slabs_, sums);
      // Not before the words are used: a load that is only on its way can lose to the next copy.
      units_.release_by_lane();
      // ptxas would give each format registers of its own for products that outlast a turn of this loop.
      ptx::wait_products<0>();
      slabs_.release();
    } while (--count > 0);
    for (auto& side : sums) ptx::pin(side);
  }

  const Jobs& jobs_;
  const HalfInput& input_;
  int places_;
  int open_stages_;
  int warp_;
  int group_;  // the warpgroup that this warp belongs to, or serves
  StageRing slabs_;
  StageRing units_;
};

/// For __launch_bounds__. With few tokens a kernel leaves registers for the small ones before and after it, so that all
/// three overlap.
constexpr int pipeline_bound(FormatSet set, int band_tokens) {
  if (set == FormatSet::extra || band_tokens > 32) return pipeline_threads;
  return band_tokens == 16 ? 640 : 512;
}

inline LaunchShape pipeline_shape(int jobs, int shared_bytes, bool overlap, const Stream& stream) {
  return {.grid = dim3(std::min(jobs, stream.properties.multiprocessors)),
          .block = dim3(pipeline_threads),
          .shared_bytes = static_cast<size_t>(shared_bytes),
          .overlap = overlap};
}

/// Calls `use(std::integral_constant<int, band_tokens>())`.
template <class Use>
void with_band_tokens(int band_tokens, const Use& use) {
  switch (band_tokens) {
    case 16: return use(std::integral_constant<int, 16>());
    case 32: return use(std::integral_constant<int, 32>());
    case 64: return use(std::integral_constant<int, 64>());
    default: return use(std::integral_constant<int, most_band_tokens>());
  }
}

}  // namespace treadle::cuda
