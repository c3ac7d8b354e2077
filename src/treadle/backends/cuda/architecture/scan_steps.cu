// Both scans, a token at a time, for decoding. A block keeps one head's state in registers: a thread has a patch of
// eight rows by four columns. The key and the query both read the old state, so a token needs one sum across patches.
#include <algorithm>

#include "treadle/backends/cuda/architecture/state_slots.cuh"
#include "treadle/backends/cuda/ptx.cuh"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda {
namespace {

constexpr int patch_rows = 8;
constexpr int most_threads = 512;
constexpr int most_bands = 32;  // of patch_rows rows

/// Sums over one band's rows, and then over all.
struct Lengths {
  float keys;
  float queries;
  float overlap;
};

struct Shared {
  float4 recalled[most_threads];  // [band][column]: the key times the band's rows
  float4 read[most_threads];      // the same for the query
  float4 written[most_threads / 4];
  Lengths lengths[most_bands];
  float squares[most_threads / warp_size];
};

__device__ void add_scaled(float4& sum, float scale, const float4& x) {
  sum = {fmaf(scale, x.x, sum.x), fmaf(scale, x.y, sum.y), fmaf(scale, x.z, sum.z), fmaf(scale, x.w, sum.w)};
}

class Patch {
 public:
  __device__ Patch(const ScanArguments& scan, int head)
      : quads_(scan.value_width / 4),
        band_(static_cast<int>(threadIdx.x) / quads_),
        quad_(static_cast<int>(threadIdx.x) % quads_),
        exists_(band_ * patch_rows < scan.key_width),
        offset_((int64_t{head} * scan.key_width + band_ * patch_rows) * quads_ + quad_) {}

  __device__ void prefetch(const float* state) const {
    if (!exists_ || quad_ % 2 != 0) return;
#pragma unroll
    for (int row = 0; row < patch_rows; ++row)
      ptx::prefetch(reinterpret_cast<const float4*>(state) + offset_ + row * quads_);
  }

  __device__ void restore(const float* state) {
#pragma unroll
    for (int row = 0; row < patch_rows; ++row) {
      rows_[row] =
          exists_ && state != nullptr ? reinterpret_cast<const float4*>(state)[offset_ + row * quads_] : float4{};
    }
  }

  __device__ void save(float* state) const {
    if (!exists_ || state == nullptr) return;
#pragma unroll
    for (int row = 0; row < patch_rows; ++row) reinterpret_cast<float4*>(state)[offset_ + row * quads_] = rows_[row];
  }

  __device__ void multiply(const float* key, const float* query, Shared& shared) {
    if (!exists_) return;
    float4 recalled = {};
    float4 read = {};
    Lengths lengths = {};
#pragma unroll
    for (int row = 0; row < patch_rows; ++row) {
      keys_[row] = key[band_ * patch_rows + row];
      const float asked = query[band_ * patch_rows + row];
      add_scaled(recalled, keys_[row], rows_[row]);
      add_scaled(read, asked, rows_[row]);
      lengths = {fmaf(keys_[row], keys_[row], lengths.keys), fmaf(asked, asked, lengths.queries),
                 fmaf(keys_[row], asked, lengths.overlap)};
    }
    shared.recalled[threadIdx.x] = recalled;
    shared.read[threadIdx.x] = read;
    if (quad_ == 0) shared.lengths[band_] = lengths;
  }

  __device__ void update(float decay, const Shared& shared) {
    if (!exists_) return;
    const float4 written = shared.written[quad_];
#pragma unroll
    for (int row = 0; row < patch_rows; ++row) {
      float4& state = rows_[row];
      state = {state.x * decay, state.y * decay, state.z * decay, state.w * decay};
      add_scaled(state, keys_[row], written);
    }
  }

 private:
  int quads_;
  int band_;
  int quad_;
  bool exists_;
  int64_t offset_;  // in float4, within a slot
  float4 rows_[patch_rows];
  float keys_[patch_rows];
};

/// Joins the bands for the thread's column, leaves what the key writes there, and returns the query's result.
__device__ float finish_column(const ScanArguments& scan, const ScanStep& step, float decay, float value,
                               Shared& shared) {
  const int column = static_cast<int>(threadIdx.x);
  float recalled = 0;
  float read = 0;
  Lengths lengths = {};
#pragma unroll 8
  for (int band = 0; band * patch_rows < scan.key_width; ++band) {
    recalled += reinterpret_cast<const float*>(shared.recalled)[band * scan.value_width + column];
    read += reinterpret_cast<const float*>(shared.read)[band * scan.value_width + column];
    const Lengths& part = shared.lengths[band];
    lengths = {lengths.keys + part.keys, lengths.queries + part.queries, lengths.overlap + part.overlap};
  }
  float written = value * step.strength;
  float query_scale = 1;
  if (scan.delta) {
    const float key_scale = rsqrtf(lengths.keys + scan.unit_epsilon);
    query_scale = rsqrtf((lengths.queries + scan.unit_epsilon) * static_cast<float>(scan.key_width));
    written = (value - recalled * decay * key_scale) * step.strength * key_scale;
  }
  reinterpret_cast<float*>(shared.written)[column] = written;
  return (read * decay + written * lengths.overlap) * query_scale;
}

__device__ float norm_scale(const ScanArguments& scan, const Shared& shared) {
  float squares = 0;
  for (int warp = 0; warp * warp_size < scan.value_width; ++warp) squares += shared.squares[warp];
  return rsqrtf(squares / static_cast<float>(scan.value_width) + scan.epsilon);
}

__global__ void __launch_bounds__(most_threads, 2) scan_steps(const __grid_constant__ ScanArguments scan) {
  __shared__ Shared shared;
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
    const ScanStep step = step_of(scan, token, head);
    const float decay = expf(step.log_decay);
    patch.multiply(scan.keys + row + key_offset, scan.queries + row + key_offset, shared);
    __syncthreads();
    const float y = has_column ? finish_column(scan, step, decay, value, shared) : 0;
    const float squares = warp_sum(y * y);
    if (column % warp_size == 0) shared.squares[column / warp_size] = squares;
    __syncthreads();
    if (has_column)
      scan.out[at] =
          (scan.delta ? y * norm_scale(scan, shared) * factor : y + factor * value) * activate(Activation::silu, gate);
    patch.update(decay, shared);
    patch.save(state_in(table, destination));
  }
}

int64_t threads_for(int64_t key_width, int64_t value_width) {
  return divide_up<int64_t>(std::max(key_width / patch_rows * (value_width / 4), value_width), warp_size) * warp_size;
}

}  // namespace

bool can_scan_steps(int64_t key_width, int64_t value_width) {
  return key_width % patch_rows == 0 && key_width <= most_bands * patch_rows && value_width % 4 == 0 &&
         threads_for(key_width, value_width) <= most_threads;
}

void launch_scan_steps(const ScanArguments& scan, const Stream& stream) {
  launch(scan_steps,
         {.grid = dim3(scan.table.sequences, scan.heads),
          .block = static_cast<unsigned>(threads_for(scan.key_width, scan.value_width)),
          .overlap = true},
         stream, scan);
}

}  // namespace treadle::cuda
