// Sorted choices through their experts in f16. A job is a band of one layer's rows and one group.
#include "treadle/backends/cuda/architecture/grouped_result.cuh"
#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/linalg/half_input.cuh"
#include "treadle/backends/cuda/linalg/half_results.cuh"

namespace treadle::cuda {
namespace {

/// A block for each row of the input, which is a token's or, if `by_place`, a choice's.
__global__ void __launch_bounds__(most_threads, 2)
    write_sorted_halves(const ProductInput input, const HalfInput halves, const SortedChoices sorted, bool by_place) {
  ptx::let_next_kernel_start();
  HalfRow<false> row(input, halves);
  ptx::wait_for_previous_kernel();
  const float scale = row.read(input.x + static_cast<int64_t>(blockIdx.x) * input.width);
  const int copies = by_place ? 1 : sorted.chosen;
  for (int copy = 0; copy < copies; ++copy) {
    const int place = by_place ? static_cast<int>(blockIdx.x) : sorted.places[blockIdx.x * copies + copy];
    if (threadIdx.x == 0) halves.scales[place] = scale;
    row.write(place, sorted.choices, sorted.ranks[place]);
  }
}

struct HalfChoices {
  GroupedProduct product;
  SortedChoices sorted;
  HalfInput input;
  int bands;  // of a layer
  int jobs;   // the most that there can be
};

template <int band_tokens>
class GroupJobs {
 public:
  __device__ __forceinline__ explicit GroupJobs(const HalfChoices& work) : work_(work) {}

  __device__ __forceinline__ bool exists(int index) const { return index < work_.jobs && group_of(index).rows > 0; }
  __device__ __forceinline__ bool reads_units_once() const { return band_tokens < most_band_tokens; }

  __device__ __forceinline__ HalfJob at(int index) const {
    const GroupedProduct& product = work_.product;
    const ChoiceGroup group = group_of(index);
    const int64_t offset = product.tile_offset(group.layer, 0);
    return {.units = product.units + offset,
            .up_units = gated() ? product.up_units + offset : nullptr,
            .dtype = product.dtype,
            .unit_bytes = product.unit_bytes,
            .columns = product.columns,
            .tiles = product.rows / tile_rows,
            .first_tile = first_tile_of(index % work_.bands, gated()),
            .first_column = 0,
            .end_column = product.columns,
            .first_token = group.first,
            .tokens = group.rows};
  }

  __device__ __forceinline__ void store(int index, int warp, HalfSums<band_tokens>& sums) const {
    const GroupedProduct& product = work_.product;
    const ChoiceGroup group = group_of(index);
    const int row = lane_first_row(index % work_.bands, warp, gated());
    const int place = group.first + lane_first_token();
    const auto of_layer = [&](const float* all) { return all != nullptr ? all + group.layer * product.rows : nullptr; };
    apply_scales<band_tokens>(work_.input.scales + place, sums);
    add_biases<band_tokens>(of_layer(product.bias), of_layer(product.up_bias), gated(), row, product.rows, sums);
    if (product.clamps) apply_clamp(product.clamp, sums);
    if (gated()) apply_gates<band_tokens>(product.activation, sums);
    const HalfDestination to = {.out = product.out + static_cast<int64_t>(place) * product.rows + row,
                                .token_step = product.rows,
                                .tokens = group.rows - lane_first_token(),
                                .rows = result_rows(product.rows - row, gated())};
    to.store<band_tokens>(sums);
  }

 private:
  __device__ __forceinline__ static void apply_clamp(const GateClamp& clamp, HalfSums<band_tokens>& sums) {
#pragma unroll
    for (int i = 0; i < band_tokens / 2; ++i) clamp_gate(clamp, sums[0][i], sums[1][i]);
  }

  __device__ __forceinline__ ChoiceGroup group_of(int index) const { return work_.sorted.groups[index / work_.bands]; }
  __device__ __forceinline__ bool gated() const { return work_.product.up_units != nullptr; }

  const HalfChoices& work_;
};

template <int band_tokens>
__global__ void __launch_bounds__(pipeline_bound(FormatSet::common, band_tokens), 1)
    multiply_group_bands(const __grid_constant__ HalfChoices work, const HalfRings rings) {
  const GroupJobs<band_tokens> jobs(work);
  HalfPipeline<FormatSet::common, band_tokens, GroupJobs<band_tokens>> pipeline(jobs, work.input, work.sorted.choices,
                                                                                rings);
  ptx::wait_for_previous_kernel();  // for the groups
  pipeline.run();
}

}  // namespace

void multiply_sorted_halves(const GroupedProduct& product, const SortedChoices& sorted, bool by_place,
                            const Stream& stream) {
  const HalfInput input = {sorted.chunks, sorted.scales, slabs_of({product.dtype, product.rows, product.input.width}),
                           half_order(product.dtype).value()};
  launch(write_sorted_halves,
         {.grid = dim3(product.input.tokens), .block = dim3(half_row_threads(input)), .overlap = true}, stream,
         product.input, input, sorted, by_place);
  const int bands = bands_of(product.rows, product.up_units != nullptr);
  const HalfChoices work = {product, sorted, input, bands, bands * most_groups(sorted)};
  const HalfRings rings = HalfRings::of(sorted.group_rows, product.unit_bytes, stream.properties);
  with_band_tokens(sorted.group_rows, [&](auto size) {
    launch(multiply_group_bands<decltype(size)::value>, pipeline_shape(work.jobs, rings.bytes(size), true, stream),
           stream, work, rings);
  });
}

}  // namespace treadle::cuda
