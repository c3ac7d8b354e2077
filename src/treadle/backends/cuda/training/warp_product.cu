// `Bf16Product` on any card. A block of four warps computes 128 x 128 sums, with three stages of 64 inner values in
// shared memory.
#include "treadle/backends/cuda/training/product_epilogue.cuh"

namespace treadle::cuda {
namespace {

constexpr int threads = 128;
constexpr int tile = product_tile;
constexpr int warp_tile = 64;
constexpr int depth = product_depth;
constexpr int stages = 3;
constexpr int factor_bytes = tile * depth * sizeof(Bf16);
constexpr int stage_bytes = 2 * factor_bytes;
constexpr int blocks_on_multiprocessor = 2;
constexpr int band_tiles = 16;  // blocks that run together share this many tiles of rows, which stay in L2

/// A stage holds a factor as memory does: in lines along the inner dimension, or across it. Pieces of 16 bytes are
/// permuted in each line, so that those of eight lines fall in different banks.
template <bool AlongInner>
struct Staged {
  static constexpr int pieces = (AlongInner ? depth : tile) / 8;

  static __device__ int place(int line, int piece) { return (line * pieces + (piece ^ (line & 7))) * 16; }

  /// Four 8 x 8 matrices, from `outer` and `inner` on. Each half of the warp points at two that differ along the inner
  /// dimension if `InnerFirst`, as mma takes b, and else along the outer one, as it takes a.
  template <bool InnerFirst>
  static __device__ void read(uint32_t (&to)[4], const char* stage, int outer, int inner) {
    const int lane = static_cast<int>(threadIdx.x % warp_size);
    outer += (InnerFirst ? lane / 16 : lane / 8 % 2) * 8;
    inner += (InnerFirst ? lane / 8 % 2 : lane / 16) * 8;
    if constexpr (AlongInner) {
      ptx::load_matrices(to, stage + place(outer + lane % 8, inner / 8));
    } else {
      ptx::load_matrices_transposed(to, stage + place(inner + lane % 8, outer / 8));
    }
  }
};

/// One thread's share of copying a factor, stage after stage. What lies outside becomes zeros.
template <bool AlongInner>
class Copier {
 public:
  __device__ Copier(const Bf16* values, int64_t stride, int first_outer, int outer, int first_inner, int inner_end)
      : stride_(stride) {
    const int line = static_cast<int>(threadIdx.x / pieces);
    const int piece = static_cast<int>(threadIdx.x % pieces);
    first_outer += AlongInner ? line : piece * 8;
    first_inner += AlongInner ? piece * 8 : line;
    from_ = values + (AlongInner ? first_outer * stride_ + first_inner : first_inner * stride_ + first_outer);
    place_ = Staged<AlongInner>::place(line, piece);
    outer_left_ = outer - first_outer;
    inner_left_ = inner_end - first_inner;
  }

  __device__ void start_next(char* stage) {
#pragma unroll
    for (int line = 0; line < (AlongInner ? tile : depth); line += threads / pieces) {
      const bool inside = AlongInner ? line < outer_left_ && inner_left_ > 0 : line < inner_left_ && outer_left_ > 0;
      ptx::copy_async(stage + place_ + line * pieces * 16, from_ + line * stride_, inside);
    }
    from_ += AlongInner ? depth : depth * stride_;
    inner_left_ -= depth;
  }

 private:
  static constexpr int pieces = Staged<AlongInner>::pieces;

  int64_t stride_;
  const Bf16* from_;
  int place_;
  int outer_left_;
  int inner_left_;
};

using Sums = float[warp_tile / 16][warp_tile / 8][4];
using Fragments = uint32_t[warp_tile / 16][4];

__device__ __forceinline__ void multiply_step(Sums& sums, const Fragments& a, const Fragments& b) {
#pragma unroll
  for (int m = 0; m < warp_tile / 16; ++m) {
#pragma unroll
    for (int n = 0; n < warp_tile / 16; ++n) {
      ptx::mma_bf16(sums[m][2 * n], a[m], b[n][0], b[n][1]);
      ptx::mma_bf16(sums[m][2 * n + 1], a[m], b[n][2], b[n][3]);
    }
  }
}

/// Adds the product of what two copiers bring in `steps` stages.
template <bool AAlongInner, bool BAlongInner>
__device__ __forceinline__ void add_product(Sums& sums, Copier<AAlongInner> a_copier, Copier<BAlongInner> b_copier,
                                            int steps, int warp_top, int warp_left) {
  char* shared = ptx::dynamic_shared();
  const auto start_stage = [&](int stage) {
    a_copier.start_next(shared + stage * stage_bytes);
    b_copier.start_next(shared + stage * stage_bytes + factor_bytes);
    ptx::commit_copies();
  };
  // Registers hold the factors of two steps of 16, so that one is read while the other is multiplied.
  Fragments a[2];
  Fragments b[2];
  const auto read_step = [&](int stage, int step) {
    const char* from = shared + stage * stage_bytes;
#pragma unroll
    for (int i = 0; i < warp_tile / 16; ++i) {
      Staged<AAlongInner>::template read<false>(a[step % 2][i], from, warp_top + i * 16, step * 16);
      Staged<BAlongInner>::template read<true>(b[step % 2][i], from + factor_bytes, warp_left + i * 16, step * 16);
    }
  };

#pragma unroll
  for (int stage = 0; stage < stages - 1; ++stage) start_stage(stage);
  ptx::wait_copies<stages - 2>();
  __syncthreads();
  read_step(0, 0);
  for (int stage = 0; steps > 0; --steps) {
    start_stage(stage == 0 ? stages - 1 : stage - 1);  // every warp read the last of it before the barrier below
#pragma unroll
    for (int step = 0; step < depth / 16; ++step) {
      if (step == depth / 16 - 1) {
        ptx::wait_copies<stages - 2>();
        __syncthreads();
        stage = stage == stages - 1 ? 0 : stage + 1;
      }
      read_step(stage, (step + 1) % (depth / 16));
      multiply_step(sums, a[step % 2], b[step % 2]);
    }
  }
  ptx::wait_copies<0>();
  __syncthreads();
}

/// The grid is tiles by parts.
template <bool AAlongInner, bool BAlongInner>
__global__ void __launch_bounds__(threads, blocks_on_multiprocessor)
    multiply_tiles(const __grid_constant__ Bf16Product product, const InnerParts parts) {
  follow_previous_kernel();
  const auto rows = static_cast<int>(product.sizes.rows);
  const auto columns = static_cast<int>(product.sizes.columns);
  const TilePlace place =
      place_in_bands(static_cast<int>(blockIdx.x), divide_up(rows, tile), divide_up(columns, tile), band_tiles);
  const int top = place.row * tile;
  const int left = place.column * tile;
  const int matrix = product.b_of_tile != nullptr ? product.b_of_tile[place.row] : 0;
  if (matrix < 0) return;
  const int warp_top = static_cast<int>(threadIdx.x / warp_size / 2) * warp_tile;
  const int warp_left = static_cast<int>(threadIdx.x / warp_size % 2) * warp_tile;
  const auto part = static_cast<int>(blockIdx.y);
  const auto corner = [&](int m) { return Corner{top + warp_top + m * 16, left + warp_left, part}; };

  Sums sums;
#pragma unroll
  for (int m = 0; m < warp_tile / 16; ++m) start_sums<warp_tile / 8, false>(sums[m][0], product, corner(m));
  ProductTerm term = {product.a, product.b + matrix * product.sizes.inner * product.b_stride, product.sizes.inner,
                      product.a_stride, product.b_stride};
  InnerRange range = range_of_part(product, parts, part);
#pragma unroll 1
  for (int next = 0;; ++next) {
    add_product(sums, Copier<AAlongInner>(term.a, term.a_stride, top, rows, range.begin, range.end),
                Copier<BAlongInner>(term.b, term.b_stride, left, columns, range.begin, range.end), range.steps(),
                warp_top, warp_left);
    if (part > 0 || next == product.more_count) break;
    term = product.more[next];
    range = {0, static_cast<int>(term.inner)};
  }
#pragma unroll
  for (int m = 0; m < warp_tile / 16; ++m)
    finish_sums<warp_tile / 8>(sums[m][0], product, product.finish, OwnPairs<warp_tile / 8>(product, corner(m)));
}

/// A warp takes 16 x 16 sums.
struct AddParts {
  static constexpr int groups = 2;

  __device__ void operator()(int64_t thread) const {
    const int across = divide_up(static_cast<int>(product.sizes.columns), groups * 8);
    const auto warp = static_cast<int>(thread / warp_size);
    const Corner corner = {warp / across * 16, warp % across * groups * 8};
    const LanePairs<groups> pairs(product, corner);
    const int64_t stride = padded_to_eight(product.sizes.columns);
    float sums[groups * 4];
    start_sums<groups, false>(sums, product, corner);
#pragma unroll 4
    for (int part = 0; part < count; ++part) {
      pairs.for_each(parts + part * product.sizes.rows * stride, stride, [&](int i, const float* from, int inside) {
        const float2 pair = read_pair<true>(from, inside);
        sums[i] += pair.x;
        sums[i + 1] += inside > 1 ? pair.y : 0;
      });
    }
    finish_sums<groups>(sums, product, product.finish, OwnPairs<groups>(product, corner));
  }

  Bf16Product product;
  const float* parts;
  int count;
};

}  // namespace

ProductPlan plan_for_warps(const Bf16ProductAttributes& sizes, int most_parts, const Properties& properties) {
  constexpr int64_t start_and_end = 4;  // the unit of time is a stage
  constexpr int64_t adding = 6;
  const int64_t places = int64_t{blocks_on_multiprocessor} * properties.multiprocessors;
  const int64_t tiles = divide_up<int64_t>(sizes.rows, tile) * divide_up<int64_t>(sizes.columns, tile);
  const int64_t steps = divide_up<int64_t>(sizes.inner, depth);
  const auto time = [&](int64_t parts) {
    return divide_up(tiles * parts, places) * (divide_up(steps, parts) + start_and_end + (parts > 1 ? adding : 0));
  };
  int best = 1;
  for (int parts = 2; parts <= most_parts; ++parts) {
    if (time(parts) < time(best)) best = parts;
  }
  return {.width = tile, .parts = best};
}

void multiply_with_warps(const Bf16Product& product, const InnerParts& parts, const Stream& stream) {
  const Bf16ProductAttributes& sizes = product.sizes;
  const auto kernel = sizes.a_transposed
                          ? (sizes.b_transposed ? multiply_tiles<false, true> : multiply_tiles<false, false>)
                          : (sizes.b_transposed ? multiply_tiles<true, true> : multiply_tiles<true, false>);
  const int64_t tiles = divide_up<int64_t>(sizes.rows, tile) * divide_up<int64_t>(sizes.columns, tile);
  launch(kernel,
         {.grid = dim3(tiles, parts.count),
          .block = threads,
          .shared_bytes = size_t{stages} * stage_bytes,
          .overlap = true},
         stream, product, parts);
}

void add_parts(const Bf16Product& product, const float* parts, int count, const Stream& stream) {
  const int64_t warps =
      divide_up<int64_t>(product.sizes.rows, 16) * divide_up<int64_t>(product.sizes.columns, AddParts::groups * 8);
  launch_values(stream, warps * warp_size, AddParts{product, parts, count});
}

}  // namespace treadle::cuda
