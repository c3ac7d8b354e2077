// The product of one token and K-quants on Hopper, which is most of a decode step. It is bound by memory as
// few_tokens.cuh is, but must also work through what arrived during the kernel before, in as little time as it can.
//
// A block rounds the whole token once. Each warp then takes an equal run of the block's units, in their order in
// memory, and keeps its sums in registers.
#include "treadle/backends/cuda/linalg/one_token.cuh"

#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/linalg/epilogue.cuh"
#include "treadle/backends/cuda/linalg/few_tokens.cuh"
#include "treadle/backends/cuda/linalg/one_token_product.cuh"
#include "treadle/backends/cuda/paced_prefetch.cuh"

namespace treadle::cuda {
namespace {

constexpr int warps = few_token_warps;
constexpr int threads = warps * warp_size;

/// The chunks follow it, and then the parts of sums.
struct OneTokenMemory {
  RingSlots rings[warps];
  RingBarriers barriers[warps];
  float squares[warps];
};

/// Which of a block's units each warp takes. Of two matrices, each has half of the warps.
struct WarpRuns {
  int tiles;
  int columns;
  int shift;  // log2 of a matrix's warps

  __device__ __forceinline__ int first_unit(int warp) const { return tiles * columns * warp >> shift; }
  /// Where a warp of a matrix leaves its part of a tile's sums. No two that exist have the same tile + warp.
  __device__ __forceinline__ int part_at(int matrix, int warp, int tile) const {
    return (matrix * (tiles + warps) + tile + warp) * tile_rows;
  }

  __device__ __forceinline__ float sum(const float* parts, int matrix, int row) const {
    const int tile = row / tile_rows;
    float total = 0;
#pragma unroll
    for (int warp = 0; warp < warps; ++warp) {
      const int end = min(first_unit(warp + 1), (tile + 1) * columns);
      if (max(first_unit(warp), tile * columns) < end) total += parts[part_at(matrix, warp, tile) + row % tile_rows];
    }
    return total;
  }
};

/// A warp rounds every eighth column, and returns a lane's sum of squares. The norm's factor is left for the results.
template <bool normed>
__device__ __forceinline__ float round_columns(const ProductInput& input, int warp, std::byte* chunks) {
  using Values = ColumnValues<Form::super_block>;
  constexpr int together = normed ? 3 : 7;  // so that the usual widths wait for memory once
  const int columns = input.width / 256;
  float squares = 0;
#pragma unroll 1
  for (int first = warp; first < columns; first += together * warps) {
    Values x[together];
    Values weights[together];
#pragma unroll
    for (int i = 0; i < together; ++i) {
      x[i] = Values::load(input.x, input.width, first + i * warps);
      if (normed) weights[i] = Values::load(input.norm_weight, input.width, first + i * warps);
    }
#pragma unroll
    for (int i = 0; i < together; ++i) {
      if (first + i * warps >= columns) break;
#pragma unroll
      for (int j = 0; normed && j < Values::count; ++j) {
        squares = fmaf(x[i].values[j], x[i].values[j], squares);
        x[i].values[j] *= weights[i].values[j];
      }
      write_chunk(x[i], chunks + (first + i * warps) * chunk_bytes);
    }
  }
  return squares;
}

/// One warp's run of units.
class WarpRun {
 public:
  __device__ __forceinline__ WarpRun(OneTokenMemory& memory, const ProductMatrix& matrix, const WarpRuns& runs,
                                     int first_tile, int warp)
      : ring_(memory.rings[warp], memory.barriers[warp], matrix.unit_bytes), columns_(runs.columns) {
    const int own = warp & ((1 << runs.shift) - 1);
    const int first = runs.first_unit(own);
    left_ = unrequested_ = runs.first_unit(own + 1) - first;
    column_ = first % columns_;
    part_ = runs.part_at(warp >> runs.shift, own, first / columns_);
    next_ = (warp == own ? matrix.units : matrix.up_units) + int64_t{first_tile * columns_ + first} * matrix.unit_bytes;
  }

  /// Fills the ring, and asks L2 for `ahead` more units, one at a time for the reason that `prefetch_paced` gives.
  __device__ __forceinline__ void start(int unit_bytes, int ahead) {
#pragma unroll 1
    for (int stage = 0; stage < ring_.stages(); ++stage) {
      request(unit_bytes);
      const bool is_last = unrequested_ <= 0 || (stage + 1 == ring_.stages() && ahead == 0);
      if (!is_last) ring_.await_opening(stage);
    }
    prefetch_paced(next_, min(ahead, unrequested_), unit_bytes, unit_bytes);
  }

  template <class Format>
  __device__ __forceinline__ void multiply(const std::byte* chunks, float* parts) {
    for (; left_ > 0; column_ = 0, part_ += tile_rows) {
      const int end = min(column_ + left_, columns_);
      left_ -= end - column_;
      float sums[2] = {};
#pragma unroll 1
      for (; column_ < end; ++column_) {
        OneTokenProduct<Format>::add(ring_.front(), chunks + column_ * chunk_bytes, sums);
        request(Format::bytes);
      }
      const float both[2] = {warp_sum<4>(sums[0]), warp_sum<4>(sums[1])};
      const unsigned half = threadIdx.x % 4;
      if (half < 2) parts[part_ + half * 8 + threadIdx.x % warp_size / 4] = half == 0 ? both[0] : both[1];
    }
  }

 private:
  __device__ __forceinline__ void request(int bytes) {
    ring_.request(next_, unrequested_ > 0);
    next_ += bytes;
    --unrequested_;
  }

  UnitRing<true> ring_;
  const std::byte* next_;
  int columns_;
  int left_, unrequested_;
  int column_;
  int part_;
};

/// What a row's result needs beside its sums.
struct RowTerms {
  float bias = 0;
  float up_bias = 0;
  float residual = 0;

  __device__ __forceinline__ static RowTerms load(const Product& product, const ProductMatrix& matrix, int row) {
    const auto of = [&](const float* values) { return values != nullptr && row < matrix.rows ? values[row] : 0; };
    return {of(matrix.bias), of(matrix.up_bias), of(product.residual)};
  }
};

template <bool normed>
__global__ void __launch_bounds__(threads, 2) one_token(const __grid_constant__ Product product, int ahead) {
  ptx::let_next_kernel_start();
  const ProductMatrix& matrix = matrix_of(product, blockIdx.x);
  const unsigned index = blockIdx.x - matrix.first_block;
  if (index >= static_cast<unsigned>(matrix.blocks)) return ptx::wait_for_previous_kernel();
  const unsigned tiles = divide_up(matrix.rows, tile_rows);
  const int first_tile = tiles * index / matrix.blocks;
  const bool gated = matrix.up_units != nullptr;
  const WarpRuns runs = {static_cast<int>(tiles * (index + 1) / matrix.blocks) - first_tile, matrix.columns,
                         gated ? 2 : 3};
  OneTokenMemory& memory = *ptx::dynamic_shared<OneTokenMemory>();
  auto* chunks = reinterpret_cast<std::byte*>(&memory + 1);
  auto* parts = reinterpret_cast<float*>(chunks + runs.columns * chunk_bytes);
  const int warp = uniform_warp();
  WarpRun run(memory, matrix, runs, first_tile, warp);
  run.start(matrix.unit_bytes, ahead);
  if (blockIdx.x == 0) prefetch_floats(product.input.norm_weight, product.input.width);
  if (index == 0) prefetch_floats(matrix.bias, matrix.rows);
  ptx::wait_for_previous_kernel();

  const int first_row = first_tile * tile_rows;
  RowTerms terms = RowTerms::load(product, matrix, first_row + threadIdx.x);
  const float squares = round_columns<normed>(product.input, warp, chunks);
  if (normed) {
    const float total = warp_sum(squares);
    if (threadIdx.x % warp_size == 0) memory.squares[warp] = total;
  }
  __syncthreads();
  if (matrix.dtype == DType::q4_k) run.multiply<Unit<DType::q4_k>>(chunks, parts);
  if (matrix.dtype == DType::q6_k) run.multiply<Unit<DType::q6_k>>(chunks, parts);
  if (matrix.dtype == DType::q5_k) run.multiply<Unit<DType::q5_k>>(chunks, parts);
  float factor = 1;
  if (normed) {
    float total = 0;
    for (const float part : memory.squares) total += part;
    factor = rsqrtf(total / product.input.width + product.input.epsilon);
  }
  __syncthreads();

  const int rows = min(runs.tiles * tile_rows, matrix.rows - first_row);
#pragma unroll 1
  for (int row = threadIdx.x; row < rows; row += threads) {
    if (row >= threads) terms = RowTerms::load(product, matrix, first_row + row);
    float value = fmaf(runs.sum(parts, 0, row), factor, terms.bias);
    if (product.activates) value = activate(product.activation, value);
    if (gated) value *= fmaf(runs.sum(parts, 1, row), factor, terms.up_bias);
    matrix.out[first_row + row] = value + terms.residual;
  }
}

size_t shared_bytes_of(const Product& product) {
  int parts = 0;
  for (int i = 0; i < product.matrix_count; ++i) {
    const ProductMatrix& matrix = product.matrices[i];
    const int tiles = divide_up(divide_up(matrix.rows, tile_rows), matrix.blocks);
    parts = max(parts, (tiles + warps) * (matrix.up_units != nullptr ? 2 : 1));
  }
  return sizeof(OneTokenMemory) + size_t{chunk_bytes} * product.matrices[0].columns + sizeof(float) * tile_rows * parts;
}

}  // namespace

bool suits_one_token(const Product& product, const Properties& properties) {
  for (int i = 0; i < product.matrix_count; ++i) {
    const ProductMatrix& matrix = product.matrices[i];
    if (matrix.chunks != nullptr) return false;
    if (matrix.dtype != DType::q4_k && matrix.dtype != DType::q5_k && matrix.dtype != DType::q6_k) return false;
  }
  return properties.hopper &&
         2 * shared_bytes_of(product) <= static_cast<size_t>(properties.shared_bytes_per_multiprocessor);
}

void multiply_one_token(const Product& product, const Stream& stream) {
  const auto kernel = product.input.norm_weight != nullptr ? one_token<true> : one_token<false>;
  // A product with a norm starts a kernel early with memory to spare, but a narrow model leaves it little time.
  const int ahead = product.input.norm_weight == nullptr ? 0 : product.input.width >= 4096 ? 2 : 1;
  launch(kernel, few_token_shape(product, shared_bytes_of(product), stream.properties), stream, product, ahead);
}

}  // namespace treadle::cuda
