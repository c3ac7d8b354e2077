#include "treadle/backends/cuda/architecture/route.cuh"
#include "treadle/backends/cuda/linalg/fragments.cuh"

namespace treadle::cuda {
namespace {

constexpr int warps = 8;
constexpr int threads = warps * warp_size;
constexpr int float_column = column_values(Form::bf16);

__global__ void __launch_bounds__(threads)
    route_tokens(const __grid_constant__ RouteSource source, int tokens, int32_t* experts, float* weights) {
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  const int token = blockIdx.x * warps + threadIdx.x / warp_size;
  if (token >= tokens) return;
  const LaneRoute route = find_routes(source, token);
  if (const int lane = threadIdx.x % warp_size; lane < source.chosen) {
    experts[token * source.chosen + lane] = route.expert;
    weights[token * source.chosen + lane] = route.weight;
  }
}

/// The grid is (tile, part, token). Each warp has one unit in its registers before the input exists.
template <class Format>
__global__ void __launch_bounds__(threads) router_logits(const __grid_constant__ RouterProduct product) {
  using Values = ColumnValues<Format::form>;
  __shared__ uint4 chunks[warps][chunk_bytes / 16];
  __shared__ float sums[warps][tile_rows + 1];  // and last, of the squares of x
  ptx::let_next_kernel_start();
  const ProductInput& input = product.input;
  const int warp = threadIdx.x / warp_size;
  const int lane = threadIdx.x % warp_size;
  const int columns = divide_up(input.width, float_column);
  const int column = blockIdx.y * warps + warp;  // past the last, x is 0
  const int row = blockIdx.x * tile_rows + threadIdx.x;
  const bool stores = threadIdx.x < tile_rows && row < product.count;
  const Fragments<Format> unit(product.units + (blockIdx.x * columns + min(column, columns - 1)) * Format::bytes);
  if (input.norm_weight != nullptr)
    ptx::prefetch(input.norm_weight + min(column * float_column + lane * 2, input.width - 1));
  ptx::wait_for_previous_kernel();

  const float* x = input.x + static_cast<int64_t>(blockIdx.z) * input.width;
  const float bias = stores && blockIdx.y == 0 && product.bias != nullptr ? product.bias[row] : 0;
  Values own = Values::load(x, input.width, column);
  float squares = 0;
  if (input.norm_weight != nullptr) {
    const Values weights = Values::load(input.norm_weight, input.width, column);
#pragma unroll 8
    for (int k = threadIdx.x; k < input.width; k += threads) squares = fmaf(x[k], x[k], squares);
    for (int i = 0; i < Values::count; ++i) own.values[i] *= weights.values[i];
  }
  auto* chunk = reinterpret_cast<std::byte*>(chunks[warp]);
  write_chunk(own, chunk);
  __syncwarp();
  LaneSums products = {};
  unit.multiply(Operand<Format::form>(ChunkPieces::load(chunk)), products);
  squares = warp_sum(squares);
  if (lane % 4 < 2) sums[warp][lane / 4 + lane % 4 * 8] = lane % 4 == 0 ? products[0] : products[2];
  if (lane == 0) sums[warp][tile_rows] = squares;
  __syncthreads();

  if (!stores) return;
  float total = 0;
  squares = 0;
  for (const auto& part : sums) {
    total += part[threadIdx.x];
    squares += part[tile_rows];
  }
  if (input.norm_weight != nullptr) total *= rsqrtf(squares / input.width + input.epsilon);
  product.logits[(blockIdx.z * gridDim.y + blockIdx.y) * product.count + row] = total + bias;
}

}  // namespace

void write_routes(const RouteSource& source, int tokens, int32_t* experts, float* weights, const Stream& stream) {
  launch(route_tokens, {.grid = dim3(divide_up(tokens, warps)), .block = dim3(threads), .overlap = true}, stream,
         source, tokens, experts, weights);
}

int router_parts(int64_t width) { return static_cast<int>(divide_up<int64_t>(width, int64_t{warps} * float_column)); }

void multiply_router(const RouterProduct& product, const Stream& stream) {
  const auto kernel = product.dtype == DType::f32   ? router_logits<Unit<DType::f32>>
                      : product.dtype == DType::f16 ? router_logits<Unit<DType::f16>>
                                                    : router_logits<Unit<DType::bf16>>;
  const dim3 grid(divide_up(product.count, tile_rows), router_parts(product.input.width), product.input.tokens);
  launch(kernel, {.grid = grid, .block = dim3(threads), .overlap = true}, stream, product);
}

}  // namespace treadle::cuda
