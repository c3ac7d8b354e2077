// Prompts through experts. The grids suit the most groups that there can be, so the host never asks how many there are.
#include "treadle/backends/cuda/architecture/grouped_result.cuh"
#include "treadle/backends/cuda/architecture/route.cuh"
#include "treadle/backends/cuda/block.cuh"
#include "treadle/backends/cuda/linalg/format_sets.cuh"
#include "treadle/backends/cuda/linalg/many_tokens.cuh"

namespace treadle::cuda {
namespace {

constexpr int row_threads = 256;
static_assert(block_tokens == chunk_group_rows);
constexpr int tile_threads = many_token_warps * warp_size;

/// One block, with a thread for each layer. The order within a layer varies, but no result depends on it.
__global__ void __launch_bounds__(most_sorted_layers)
    sort_by_layer(const SortedChoices sorted, const __grid_constant__ RouteSource source, int groups) {
  __shared__ int next[most_sorted_layers];
  __shared__ int firsts[most_sorted_layers];
  const int layer = threadIdx.x;
  next[layer] = 0;
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  for (int group = threadIdx.x; group < groups; group += blockDim.x) sorted.groups[group] = {};
  __syncthreads();
  for (int choice = threadIdx.x; choice < sorted.choices; choice += blockDim.x) {
    atomicAdd(&next[given_expert(source, choice)], 1);
  }
  __syncthreads();
  const int rows = next[layer];
  const int first = block_running_sum(rows).through - rows;
  next[layer] = firsts[layer] = first;
  const int own_groups = divide_up(rows, sorted.group_rows);
  int group = block_running_sum(own_groups).through - own_groups;
  for (int done = 0; done < rows; done += sorted.group_rows) {
    sorted.groups[group++] = {layer, first + done, min(rows - done, sorted.group_rows)};
  }
  for (int choice = threadIdx.x; choice < sorted.choices; choice += blockDim.x) {
    const int own = given_expert(source, choice);
    const int place = atomicAdd(&next[own], 1);
    sorted.places[choice] = place;
    sorted.ranks[place] = place - firsts[own];
  }
}

/// A warp for each column of each choice.
template <Form form>
__global__ void __launch_bounds__(row_threads)
    write_sorted_chunks(const ProductInput input, const SortedChoices sorted, int columns, bool by_place) {
  const int64_t item = static_cast<int64_t>(blockIdx.x) * (row_threads / warp_size) + threadIdx.x / warp_size;
  const auto choice = static_cast<int>(item / columns);
  const auto column = static_cast<int>(item % columns);
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  if (choice >= sorted.choices) return;
  const int place = by_place ? choice : sorted.places[choice];
  const float* row = input.x + static_cast<int64_t>(by_place ? choice : choice / sorted.chosen) * input.width;
  write_chunk(ColumnValues<form>::load(row, input.width, column),
              sorted.chunks + (static_cast<int64_t>(column) * sorted.choices + place) * chunk_bytes);
}

/// The grid is (tiles, group). A warp takes two neighbouring tiles, or one tile of both stacks.
template <FormatSet set>
__global__ void __launch_bounds__(tile_threads, 2)
    multiply_groups(const __grid_constant__ GroupedProduct product, const SortedChoices sorted) {
  const bool gated = product.up_units != nullptr;
  const int tile = (blockIdx.x * many_token_warps + threadIdx.x / warp_size) * (gated ? 1 : 2);
  ptx::wait_for_previous_kernel();
  const ChoiceGroup group = sorted.groups[blockIdx.y];
  if (group.rows == 0) return;
  const auto offset = [&](int index) {
    return product.tile_offset(group.layer, min(index, product.rows / tile_rows - 1));
  };
  const ManyTokenWork work = {.tiles = {product.units + offset(tile),
                                        gated ? product.up_units + offset(tile) : product.units + offset(tile + 1)},
                              .columns = product.columns,
                              .chunks = sorted.chunks + static_cast<int64_t>(group.first) * chunk_bytes,
                              .column_stride = static_cast<int64_t>(sorted.choices) * chunk_bytes,
                              .tokens = group.rows};
  LaneSums sums[block_octets][2] = {};
  with_unit_in<set>(product.dtype, [&](auto unit) { multiply_tiles<decltype(unit)>(work, sums); });

  // Through shared memory as [token][row of the two tiles], so that a lane finishes one row of every token.
  constexpr int stride = 2 * tile_rows + 4;  // spreads a warp's writes over all banks
  const int lane = threadIdx.x % warp_size;
  __syncthreads();
  float* kept = ptx::dynamic_shared<float>() + threadIdx.x / warp_size * block_tokens * stride;
#pragma unroll
  for (int i = 0; i < block_octets * 8; ++i) {
    kept[(i / 8 * 8 + lane % 4 * 2 + i % 2) * stride + i / 2 % 4 * 8 + lane / 4] = sums[i / 8][i / 4 % 2][i % 4];
  }
  __syncwarp();
  const int own = gated ? lane % tile_rows : lane;
  const int row = tile * tile_rows + own;
  if (row >= product.rows) return;
  const RowResult result(product, group.layer, row);
  for (int token = gated ? lane / tile_rows : 0; token < group.rows; token += gated ? 2 : 1) {
    const float* both = kept + token * stride + own;
    product.out[static_cast<int64_t>(group.first + token) * product.rows + row] =
        result(both[0], both[gated ? tile_rows : 0]);
  }
}

/// The grid is (token, run of columns), and a thread has four columns.
__global__ void __launch_bounds__(row_threads) gather_tokens(const Gathering gathering, const SortedChoices sorted) {
  const int column = (blockIdx.y * row_threads + threadIdx.x) * 4;
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  if (column >= gathering.width) return;
  const int64_t at = static_cast<int64_t>(blockIdx.x) * gathering.width + column;
  float4 total = {};
  if (const float* x = gathering.residual; x != nullptr) total = {x[at], x[at + 1], x[at + 2], x[at + 3]};
#pragma unroll 4
  for (int index = 0; index < sorted.chosen; ++index) {
    const int choice = blockIdx.x * sorted.chosen + index;
    const float weight = gathering.weights != nullptr ? gathering.weights[choice] : 1;
    const float* row = gathering.rows + static_cast<int64_t>(sorted.places[choice]) * gathering.width;
    const float4 x = *reinterpret_cast<const float4*>(row + column);
    total = {fmaf(weight, x.x, total.x), fmaf(weight, x.y, total.y), fmaf(weight, x.z, total.z),
             fmaf(weight, x.w, total.w)};
  }
  *reinterpret_cast<float4*>(gathering.out + at) = total;
}

}  // namespace

void sort_choices(const SortedChoices& sorted, const RouteSource& source, const Stream& stream) {
  launch(sort_by_layer, {.grid = dim3(1), .block = dim3(most_sorted_layers), .overlap = true}, stream, sorted, source,
         most_groups(sorted));
}

void multiply_sorted(const GroupedProduct& product, const SortedChoices& sorted, bool by_place, const Stream& stream) {
  if (sorted.scales != nullptr) return multiply_sorted_halves(product, sorted, by_place, stream);
  const Form form = unit_shape(product.dtype).form;
  const auto write = form == Form::super_block   ? write_sorted_chunks<Form::super_block>
                     : form == Form::small_block ? write_sorted_chunks<Form::small_block>
                     : form == Form::f16         ? write_sorted_chunks<Form::f16>
                                                 : write_sorted_chunks<Form::bf16>;
  const auto blocks = divide_up<int64_t>(int64_t{sorted.choices} * product.columns, row_threads / warp_size);
  launch(write, {.grid = dim3(blocks), .block = dim3(row_threads), .overlap = true}, stream, product.input, sorted,
         product.columns, by_place);
  const int block_rows = many_token_warps * tile_rows * (product.up_units != nullptr ? 1 : 2);
  launch(kernel_for(product.dtype, multiply_groups<FormatSet::common>, multiply_groups<FormatSet::extra>),
         {.grid = dim3(divide_up(product.rows, block_rows), most_groups(sorted)),
          .block = dim3(tile_threads),
          .shared_bytes = many_token_shared_bytes(product.unit_bytes),
          .overlap = true},
         stream, product, sorted);
}

void gather_choices(const Gathering& gathering, const SortedChoices& sorted, const Stream& stream) {
  const dim3 grid(sorted.choices / sorted.chosen, divide_up(gathering.width, 4 * row_threads));
  launch(gather_tokens, {.grid = grid, .block = dim3(row_threads), .overlap = true}, stream, gathering, sorted);
}

}  // namespace treadle::cuda
