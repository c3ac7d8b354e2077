// A DeltaNet layer's convolution and scan, where each sequence has one token. A block takes one head and filters the
// channels that it reads. All its state is in registers before the projection that gives the token has ended.
#include <algorithm>

#include "treadle/backends/cuda/architecture/head_patch.cuh"
#include "treadle/backends/cuda/architecture/window.cuh"

namespace treadle::cuda {
namespace {

struct Filtered {
  float channels[most_scan_threads];  // the head's query, key and value
  bool saves_keys;
};

/// The channel of x for a place in `Filtered::channels`.
__device__ int channel_of(const ScanArguments& scan, int head, int place) {
  const int keys = scan.key_heads * scan.key_width;
  if (place >= 2 * scan.key_width) return 2 * keys + head * scan.value_width + place - 2 * scan.key_width;
  return place / scan.key_width * keys + key_head_of(scan, head) * scan.key_width + place % scan.key_width;
}

__device__ void prefetch_share(const ConvolvedDeltaArguments& arguments, int share, int shares) {
  const int each = arguments.next_bytes / 128 / shares * 128;
  if (each > 0) ptx::bulk_prefetch(arguments.next_weight + share * each, each);
}

__global__ void __launch_bounds__(most_scan_threads, 2)
    convolve_and_scan(const __grid_constant__ ConvolvedDeltaArguments arguments) {
  __shared__ HeadSums sums;
  __shared__ Filtered filtered;
  const ScanArguments& scan = arguments.scan;
  const SlotTable& table = scan.table;
  const int workers = table.sequences * scan.heads;
  const int thread = static_cast<int>(threadIdx.x);
  ptx::let_next_kernel_start();
  if (const int idle = static_cast<int>(blockIdx.x) - workers; idle >= 0) {
    ptx::wait_for_previous_kernel();
    if (thread % 128 != 0) return;
    const int senders = divide_up<int>(blockDim.x, 128);
    return prefetch_share(arguments, idle * senders + thread / 128, (gridDim.x - workers) * senders);
  }
  if (!arguments.settled) ptx::wait_for_previous_kernel();

  const int token = static_cast<int>(blockIdx.x) / scan.heads;  // and sequence
  const int head = static_cast<int>(blockIdx.x) % scan.heads;
  const int places = 2 * scan.key_width + scan.value_width;
  const int source = table.sources[token];
  const int destination = table.destinations[token];
  if (table.starts[token] != token || table.starts[token + 1] != token + 1)
    report(table.bad_start, token, table.tokens);
  Window<convolved_taps> window(arguments.convolution, channel_of(scan, head, min(thread, places - 1)));
  const HeadRates rates = rates_of(scan, head);
  const float norm_weight = scan.norm_weight[min(thread, scan.value_width - 1)];
  Patch patch(scan, head);
  patch.restore(state_in(table, source));
  window.restore(source);
  // The heads of one key head share its windows, which the last of them to have read may overwrite.
  __syncthreads();
  if (thread == 0) {
    const int sharers = scan.heads / scan.key_heads;
    unsigned* arrivals = arguments.arrivals + token * scan.key_heads + key_head_of(scan, head);
    filtered.saves_keys = ptx::count_arrival(arrivals, sharers) == sharers - 1;
  }
  ptx::wait_for_previous_kernel();

  const bool has_column = thread < scan.value_width;
  const int64_t at = (int64_t{token} * scan.heads + head) * scan.value_width + thread;
  const float newest = window.input(token);
  const float gate = has_column ? scan.gate[at] : 0;
  const ScanStep step = step_of(scan, token, head, rates);
  const float decay = expf(step.log_decay);
  filtered.channels[thread] = activate(Activation::silu, window.push(newest));
  __syncthreads();
  if (thread < places && (thread >= 2 * scan.key_width || filtered.saves_keys)) window.save(destination);
  patch.multiply(filtered.channels + scan.key_width, filtered.channels, sums);
  __syncthreads();
  const float y = sums.finish(scan, step, decay, has_column ? filtered.channels[2 * scan.key_width + thread] : 0);
  if (has_column) scan.out[at] = y * sums.norm_scale(scan) * norm_weight * activate(Activation::silu, gate);
  patch.update(filtered.channels + scan.key_width, decay, sums);
  patch.save(state_in(table, destination));
}

int64_t threads_of(int64_t key_width, int64_t value_width) {
  return std::max(scan_threads(key_width, value_width),
                  divide_up<int64_t>(2 * key_width + value_width, warp_size) * warp_size);
}

}  // namespace

bool can_convolve_and_scan(int64_t key_width, int64_t value_width) {
  return can_scan_steps(key_width, value_width) && threads_of(key_width, value_width) <= most_scan_threads;
}

void launch_convolved_delta(const ConvolvedDeltaArguments& arguments, const Stream& stream) {
  const ScanArguments& scan = arguments.scan;
  // Blocks without a head hold their places, so that the next kernel also gets one block on each multiprocessor.
  const int blocks =
      std::max(scan.table.sequences * scan.heads, stream.properties.hopper ? stream.properties.multiprocessors : 1);
  launch(convolve_and_scan,
         {.grid = dim3(blocks),
          .block = static_cast<unsigned>(threads_of(scan.key_width, scan.value_width)),
          .overlap = true},
         stream, arguments);
}

}  // namespace treadle::cuda
