// The op "bf16_product". A block of four warps computes 128 x 128 sums, with three stages of 64 inner values in shared
// memory. Where that makes too few blocks, as for a weight's gradient, several share the inner dimension, and a second
// kernel adds their parts in order.
#include <algorithm>

#include "treadle/backends/cuda/training/bf16.cuh"

namespace treadle::cuda {
namespace {

constexpr int threads = 128;
constexpr int tile = product_tile;
constexpr int warp_tile = 64;
constexpr int depth = 64;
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
  __device__ Copier(const Bf16* values, int first_outer, int outer, int first_inner, int inner_end, int64_t inner)
      : stride_(padded_to_eight(AlongInner ? inner : outer)) {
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

template <class Value>
__device__ __forceinline__ void write_whole_row(float* out, const float* addend, const Value& value) {
  // All reads come first, since the compiler cannot move one above a write that may alias it.
  float2 earlier[warp_tile / 8] = {};
  if (addend != nullptr) {
#pragma unroll
    for (int at = 0; at < warp_tile; at += 8) earlier[at / 8] = *reinterpret_cast<const float2*>(addend + at);
  }
#pragma unroll
  for (int at = 0; at < warp_tile; at += 8) {
    const int n = at / 8;
    *reinterpret_cast<float2*>(out + at) = make_float2(value(n, 0) + earlier[n].x, value(n, 1) + earlier[n].y);
  }
}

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

__device__ __forceinline__ void write_sums(const Sums& sums, const Bf16Product& product, float* out, int top,
                                           int left) {
  const int lane = static_cast<int>(threadIdx.x % warp_size);
  const uintptr_t addresses = reinterpret_cast<uintptr_t>(out) | reinterpret_cast<uintptr_t>(product.addend);
  const bool aligned = product.out_stride % 2 == 0 && addresses % 8 == 0;
  const bool whole = aligned && left + warp_tile <= product.sizes.columns;
  left += lane % 4 * 2;
  float bias[warp_tile / 4];
#pragma unroll
  for (int i = 0; i < warp_tile / 4; ++i) {
    const int column = left + i / 2 * 8 + i % 2;
    bias[i] = product.bias != nullptr && column < product.sizes.columns ? product.bias[column] : 0;
  }
#pragma unroll
  for (int m = 0; m < warp_tile / 8; ++m) {
    const int row = top + m * 8 + lane / 4;
    if (row >= product.sizes.rows) continue;
    const int64_t start = row * product.out_stride + left;
    const auto value = [&](int n, int next) { return sums[m / 2][n][m % 2 * 2 + next] + bias[2 * n + next]; };
    if (whole) {
      write_whole_row(out + start, product.addend != nullptr ? product.addend + start : nullptr, value);
      continue;
    }
#pragma unroll
    for (int i = 0; i < warp_tile / 4; ++i) {
      const int offset = i / 2 * 8 + i % 2;
      if (left + offset >= product.sizes.columns) continue;
      out[start + offset] = value(i / 2, i % 2) + (product.addend != nullptr ? product.addend[start + offset] : 0);
    }
  }
}

/// The grid is tiles by parts. Each part takes `part_depth` inner values, and has its own matrix of sums.
template <bool AAlongInner, bool BAlongInner>
__global__ void __launch_bounds__(threads, blocks_on_multiprocessor)
    multiply_tiles(const __grid_constant__ Bf16Product product, int part_depth) {
  follow_previous_kernel();
  const auto rows = static_cast<int>(product.sizes.rows);
  const auto columns = static_cast<int>(product.sizes.columns);
  const int in_band = band_tiles * divide_up(columns, tile);
  const int band_top = static_cast<int>(blockIdx.x) / in_band * band_tiles;
  const int band_height = min(band_tiles, divide_up(rows, tile) - band_top);
  const int top = (band_top + static_cast<int>(blockIdx.x) % in_band % band_height) * tile;
  const int left = static_cast<int>(blockIdx.x) % in_band / band_height * tile;
  const int32_t* starts = product.part_starts;
  const int begin = starts != nullptr ? starts[blockIdx.y] : static_cast<int>(blockIdx.y) * part_depth;
  const int end =
      starts != nullptr ? starts[blockIdx.y + 1] : min(static_cast<int>(product.sizes.inner), begin + part_depth);
  const int matrix = product.b_of_tile != nullptr ? product.b_of_tile[top / tile] : 0;
  if (matrix < 0) return;
  const Bf16* b_values = product.b + matrix * product.sizes.inner * padded_to_eight(columns);
  const int warp_top = static_cast<int>(threadIdx.x / warp_size / 2) * warp_tile;
  const int warp_left = static_cast<int>(threadIdx.x / warp_size % 2) * warp_tile;

  char* shared = ptx::dynamic_shared();
  Copier<AAlongInner> a_copier(product.a, top, rows, begin, end, product.sizes.inner);
  Copier<BAlongInner> b_copier(b_values, left, columns, begin, end, product.sizes.inner);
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

  Sums sums = {};
#pragma unroll
  for (int stage = 0; stage < stages - 1; ++stage) start_stage(stage);
  ptx::wait_copies<stages - 2>();
  __syncthreads();
  read_step(0, 0);
  for (int at = begin, stage = 0; at < end; at += depth) {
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
  write_sums(sums, product, product.out + blockIdx.y * product.out_stride * rows, top + warp_top, left + warp_left);
}

struct AddParts {
  __device__ void operator()(int64_t i) const {
    const int64_t row = i / product.sizes.columns;
    const int64_t column = i - row * product.sizes.columns;
    float sum = 0;
#pragma unroll 4
    for (int part = 0; part < count; ++part) sum += parts[part * product.sizes.rows * product.sizes.columns + i];
    if (product.bias != nullptr) sum += product.bias[column];
    const int64_t at = row * product.out_stride + column;
    product.out[at] = product.addend != nullptr ? sum + product.addend[at] : sum;
  }

  Bf16Product product;
  const float* parts;
  int count;
};

int64_t count_tiles(const Bf16ProductAttributes& sizes) {
  return divide_up<int64_t>(sizes.rows, tile) * divide_up<int64_t>(sizes.columns, tile);
}

/// The number that ends soonest, by an estimate whose unit is the time of one stage.
int count_parts(const Bf16ProductAttributes& sizes, const Properties& properties) {
  constexpr int64_t start_and_end = 4;
  constexpr int64_t adding = 6;
  const int64_t places = int64_t{blocks_on_multiprocessor} * properties.multiprocessors;
  const int64_t tiles = count_tiles(sizes);
  const int64_t steps = divide_up<int64_t>(sizes.inner, depth);
  const auto time = [&](int64_t parts) {
    return divide_up(tiles * parts, places) * (divide_up(steps, parts) + start_and_end + (parts > 1 ? adding : 0));
  };
  int best = 1;
  for (int parts = 2; parts <= std::min(steps / 4, places); ++parts) {
    if (time(parts) < time(best)) best = parts;
  }
  return best;
}

}  // namespace

int64_t product_scratch_bytes(const Bf16ProductAttributes& sizes, const Properties& properties) {
  const int parts = count_parts(sizes, properties);
  return parts > 1 ? parts * sizes.rows * sizes.columns * int64_t{sizeof(float)} : 0;
}

void multiply_in_parts(const Bf16Product& product, int parts, const Stream& stream) {
  const Bf16ProductAttributes& sizes = product.sizes;
  const auto kernel = sizes.a_transposed
                          ? (sizes.b_transposed ? multiply_tiles<false, true> : multiply_tiles<false, false>)
                          : (sizes.b_transposed ? multiply_tiles<true, true> : multiply_tiles<true, false>);
  launch(kernel,
         {.grid = dim3(count_tiles(sizes), parts),
          .block = threads,
          .shared_bytes = size_t{stages} * stage_bytes,
          .overlap = true},
         stream, product, static_cast<int>(divide_up(sizes.inner, int64_t{parts} * depth) * depth));
}

void multiply(const Bf16Product& product, float* scratch, const Stream& stream) {
  const Bf16ProductAttributes& sizes = product.sizes;
  const int parts = count_parts(sizes, stream.properties);
  if (parts == 1) return multiply_in_parts(product, 1, stream);
  multiply_in_parts({.sizes = sizes, .a = product.a, .b = product.b, .out = scratch, .out_stride = sizes.columns},
                    parts, stream);
  launch_values(stream, sizes.rows * sizes.columns, AddParts{product, scratch, parts});
}

bool bf16_product_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  if (!std::ranges::all_of(in, is_dense)) return false;
  const auto& sizes = node.get<Bf16ProductAttributes>();
  kernel.arithmetic = "f16";
  const Tensor scratch = kernel.add_workspace(product_scratch_bytes(sizes, kernel.properties()));
  kernel.add_launch([=, out = node.outputs[0]](const Stream& stream) {
    multiply({sizes, data<Bf16>(in[0]), data<Bf16>(in[1]), data<float>(in[2]), data<float>(in[3]), data<float>(out),
              sizes.columns},
             data<float>(scratch), stream);
  });
  return true;
}

}  // namespace treadle::cuda
