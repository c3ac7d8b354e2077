// Both scans, a token at a time, for decoding.
#include "treadle/backends/cuda/architecture/head_patch.cuh"

namespace treadle::cuda {
namespace {

__global__ void __launch_bounds__(most_scan_threads, 2) scan_steps(const __grid_constant__ ScanArguments scan) {
  __shared__ HeadSums sums;
  const SlotTable& table = scan.table;
  const int sequence = static_cast<int>(blockIdx.x);
  const int head = static_cast<int>(blockIdx.y);
  const int column = static_cast<int>(threadIdx.x);
  const bool has_column = column < scan.value_width;
  Patch patch(scan, head);

  ptx::let_next_kernel_start();
  // Before the wait the slot may be stale, which wastes only a prefetch.
  if (const int slot = __ldcg(table.sources + sequence); slot >= 0 && slot < table.slots) {
    patch.prefetch(table.states + slot * table.slot_stride);
  }
  const float factor = scan.delta ? scan.norm_weight[min(column, scan.value_width - 1)] : scan.skip[head];
  const HeadRates rates = rates_of(scan, head);
  ptx::wait_for_previous_kernel();

  const int source = table.sources[sequence];
  const auto [begin, end] = span_of(table, sequence);
  patch.restore(state_in(table, source));
  const int key_offset = key_head_of(scan, head) * scan.key_width;
  for (int token = begin; token < end; ++token) {
    const int64_t row = int64_t{token} * scan.stride;
    const int64_t at = (int64_t{token} * scan.heads + head) * scan.value_width + column;
    const int destination = table.destinations[token];
    const float value = has_column ? scan.values[row + head * scan.value_width + column] : 0;
    const float gate = has_column ? scan.gate[at] : 0;
    const ScanStep step = step_of(scan, token, head, rates);
    const float decay = expf(step.log_decay);
    patch.multiply(scan.keys + row + key_offset, scan.queries + row + key_offset, sums);
    __syncthreads();
    const float y = sums.finish(scan, step, decay, value);
    if (has_column)
      scan.out[at] =
          (scan.delta ? y * sums.norm_scale(scan) * factor : y + factor * value) * activate(Activation::silu, gate);
    patch.update(scan.keys + row + key_offset, decay, sums);
    patch.save(state_in(table, destination));
  }
}

}  // namespace

bool can_scan_steps(int64_t key_width, int64_t value_width) {
  return key_width % patch_rows == 0 && key_width <= most_bands * patch_rows && value_width % 4 == 0 &&
         scan_threads(key_width, value_width) <= most_scan_threads;
}

void launch_scan_steps(const ScanArguments& scan, const Stream& stream) {
  launch(scan_steps,
         {.grid = dim3(scan.table.sequences, scan.heads),
          .block = static_cast<unsigned>(scan_threads(scan.key_width, scan.value_width)),
          .overlap = true},
         stream, scan);
}

}  // namespace treadle::cuda
