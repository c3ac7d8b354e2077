// Decoding through experts, up to the activation. No weight can be read before the router has ended, and from then on
// the memory is so busy that fetching instructions takes microseconds. So, while the router still runs, two warps
// rehearse: they go through the same code on data that means nothing.
#include <algorithm>

#include "treadle/backends/cuda/architecture/grouped_result.cuh"
#include "treadle/backends/cuda/architecture/route.cuh"
#include "treadle/backends/cuda/linalg/few_tokens.cuh"

namespace treadle::cuda {
namespace {

constexpr int threads = few_token_warps * warp_size;

/// One block's share: some tiles of one choice's layer.
struct ChoiceRun {
  int token;
  int rank;  // among the token's choices
  int first_tile;
  int tiles;
};

/// A rehearsal multiplies one unit by nothing, on the last warp alone.
template <bool bulk>
__device__ __forceinline__ void multiply_run(const GroupedProduct& product, const ChoiceRun& run, int layer, bool live,
                                             float* out) {
  ProductInput input = product.input;
  input.x += static_cast<int64_t>(run.token) * input.width;
  input.tokens = 1;
  if (!live) input.width = 0;
  const int64_t skipped = product.tile_offset(layer, run.first_tile);
  FewTokenBlock<true, bulk> block(
      {.units = product.units + skipped,
       .up_units = live && product.up_units != nullptr ? product.up_units + skipped : nullptr,
       .tiles = live ? run.tiles : 1,
       .columns = live ? product.columns : 1,
       .unit_bytes = product.unit_bytes},
      1);
  for (; block.has_pass(); block.next_pass()) {
    const auto place = block.place();
    const int row = run.first_tile * tile_rows + place.row;
    const RowResult upper(product, layer, row);
    const RowResult lower(product, layer, row + 8);
    with_unit(product.dtype, [&](auto unit) { block.template multiply<decltype(unit)>(input, nullptr); });
    if (!live) return;
    LaneSums sums = {};
    LaneSums up_sums = {};
    block.read_sums(input, sums, up_sums);
    if (!place.exists) continue;
    out[row] = upper(sums[0], up_sums[0]);
    out[row + 8] = lower(sums[2], up_sums[2]);
  }
}

/// Each choice's tiles are cut into `runs`, one for each block. Spare blocks repeat the first ones, so that they hold
/// their multiprocessors as long as the others do.
template <bool bulk>
__global__ void __launch_bounds__(threads, 2)
    multiply_each_choice(const __grid_constant__ GroupedProduct product, const __grid_constant__ RouteSource source,
                         int runs) {
  __shared__ int layer;
  const int choice = blockIdx.x / runs % (product.input.tokens * source.chosen);
  const int index = blockIdx.x % runs;
  const int tiles = product.rows / tile_rows;
  const ChoiceRun run = {.token = choice / source.chosen,
                         .rank = choice % source.chosen,
                         .first_tile = tiles * index / runs,
                         .tiles = tiles * (index + 1) / runs - tiles * index / runs};
  float* out = product.out + static_cast<int64_t>(choice) * product.rows;
  const int warp = uniform_warp();
#pragma unroll 1
  for (int round = 0; round < 2; ++round) {
    const bool live = round == 1;
    if (live) {
      ptx::wait_for_previous_kernel();
      ptx::let_next_kernel_start();  // only now, since mix_choices.cu reads the routes before its own wait
    }
    // One warp, because all blocks read the same few lines of L2.
    if (warp == 0 && (live || source.logits != nullptr)) {
      const int found = find_expert(source, run.token, live ? run.rank : 0);
      if (threadIdx.x == 0) layer = found;
    }
    if (live) __syncthreads();
    if (live || warp == few_token_warps - 1) multiply_run<bulk>(product, run, live ? layer : 0, live, out);
  }
}

}  // namespace

void multiply_choices(const GroupedProduct& product, const RouteSource& source, const Stream& stream) {
  const Properties& device = stream.properties;
  const int choices = product.input.tokens * source.chosen;
  // One token leaves half of each multiprocessor to the next kernel.
  const int room = device.multiprocessors * (product.input.tokens == 1 ? 1 : 2);
  const int runs = std::clamp(room / choices, 1, product.rows / tile_rows);
  launch(device.hopper ? multiply_each_choice<true> : multiply_each_choice<false>,
         {.grid = dim3(std::max(runs * choices, device.multiprocessors)),
          .block = dim3(threads),
          .shared_bytes = sizeof(FewTokenMemory),
          .overlap = true},
         stream, product, source, runs);
}

}  // namespace treadle::cuda
