// The op "linear_cross_entropy", under `Bf16Compute`. For each chunk of rows: the logits; a block for each row, which
// leaves its loss and replaces its logits by their gradient, as bf16; and the two products with that.
//
// The logits are f16. GPT-2's lie near -100, where bf16 has steps of 0.5.
#include <cuda_fp16.h>

#include <algorithm>

#include "treadle/backends/cuda/training/bf16.cuh"
#include "treadle/backends/cuda/training/bf16_product.h"
#include "treadle/ops/training/bf16_compute.h"
#include "treadle/ops/training/linear_cross_entropy.h"

namespace treadle::cuda {
namespace {

/// Each chunk adds to the whole gradient of the weight, so few are better. This many take 800 MiB.
constexpr int64_t most_logits = 400 << 20;
constexpr int row_threads = 512;
constexpr float log2_of_e = 1.442695041f;

struct Rows {
  /// Logits count in powers of two here, and are minus infinity after the last class.
  __device__ void read_logits(float (&logits)[8], uint4 piece, int first) const {
    const uint32_t pairs[4] = {piece.x, piece.y, piece.z, piece.w};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float2 pair = __half22float2(*reinterpret_cast<const __half2*>(&pairs[i]));
      logits[2 * i] = pair.x * (scales.scale * log2_of_e);
      logits[2 * i + 1] = pair.y * (scales.scale * log2_of_e);
    }
    if (scales.cap > 0) {
#pragma unroll
      for (float& value : logits) value = capped(value);
    }
    if (first + 8 <= classes) return;
#pragma unroll
    for (int i = 0; i < 8; ++i) logits[i] = first + i < classes ? logits[i] : -INFINITY;
  }

  __device__ float capped(float logit) const {
    return scales.cap * log2_of_e * tanhf(__fdividef(logit, scales.cap * log2_of_e));
  }

  /// `target` counts from the first of these logits.
  __device__ void write_slopes(uint4* to, const float (&logits)[8], float log_total, int target) const {
    float slopes[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) slopes[i] = ptx::exp2(logits[i] - log_total) * scales.scale;
    if (target >= 0 && target < 8) {
#pragma unroll
      for (int i = 0; i < 8; ++i) slopes[i] -= i == target ? scales.scale : 0;
    }
    if (scales.cap > 0) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float squashed = fmaxf(__fdividef(logits[i], scales.cap * log2_of_e), -1);
        slopes[i] *= 1 - squashed * squashed;
      }
    }
    write_eight(reinterpret_cast<Bf16*>(to), slopes);
  }

  uint4* pieces;   // of eight values
  int64_t stride;  // in pieces
  const int32_t* targets;
  int classes;
  LogitScales scales;
  Fault outside;
  float* losses;
  bool wants_slopes;
  int kept_pieces;  // of a row, in shared memory. The others are read twice
};

/// `block_reduce` also combines with 0, so it gets unsigned numbers in the floats' order.
__device__ float block_greatest(float value) {
  const unsigned bits = __float_as_uint(value);
  const unsigned best = block_reduce(bits >> 31 != 0 ? ~bits : bits | 0x80000000U, Greatest());
  return __uint_as_float(best >> 31 != 0 ? best & 0x7FFFFFFFU : ~best);
}

__global__ void __launch_bounds__(row_threads, 2) take_losses(const __grid_constant__ Rows rows) {
  follow_previous_kernel();
  const int count = divide_up(rows.classes, 8);
  const auto own = static_cast<int>(threadIdx.x);
  uint4* row = rows.pieces + blockIdx.x * rows.stride;
  const int32_t target = rows.targets[blockIdx.x];
  if (target == ignored_target || !in_range(target, rows.classes, rows.outside)) {
    if (own == 0) rows.losses[blockIdx.x] = 0;
    for (int at = own; at < count && rows.wants_slopes; at += row_threads) row[at] = make_uint4(0, 0, 0, 0);
    return;
  }
  auto* kept = ptx::dynamic_shared<uint4>();
  for (int at = own; at < rows.kept_pieces; at += row_threads) ptx::copy_async(kept + at, row + at);
  ptx::commit_copies();
  const float of_target = __half2float(reinterpret_cast<const __half*>(row)[target]) * (rows.scales.scale * log2_of_e);
  ptx::wait_copies<0>();  // a thread reads only what it copied

  float logits[8];
  float greatest = -1e30f;
  float total = 0;
#pragma unroll 2
  for (int at = own; at < count; at += row_threads) {
    rows.read_logits(logits, *(at < rows.kept_pieces ? kept + at : row + at), at * 8);
    const float before = greatest;
#pragma unroll
    for (const float value : logits) greatest = fmaxf(greatest, value);
    total *= ptx::exp2(before - greatest);
#pragma unroll
    for (const float value : logits) total += ptx::exp2(value - greatest);
  }
  const float of_row = block_greatest(greatest);
  const float log_total = of_row + log2f(block_reduce(total * ptx::exp2(greatest - of_row), Add()));
  if (own == 0)
    rows.losses[blockIdx.x] = (log_total - (rows.scales.cap > 0 ? rows.capped(of_target) : of_target)) / log2_of_e;
#pragma unroll 2
  for (int at = own; at < count && rows.wants_slopes; at += row_threads) {
    rows.read_logits(logits, *(at < rows.kept_pieces ? kept + at : row + at), at * 8);
    rows.write_slopes(row + at, logits, log_total, target - at * 8);
  }
}

/// Chunks of about one size, in whole pairs of tiles.
int64_t choose_chunk_rows(int64_t rows, int64_t classes) {
  constexpr int64_t unit = int64_t{2} * product_tile;
  const int64_t units = divide_up(rows, unit);
  return divide_up(units, divide_up(units, std::max<int64_t>(most_logits / classes / unit, 1))) * unit;
}

struct TotalLoss {
  __device__ void operator()(int64_t /*line*/) const {
    double sum = 0;
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x) sum += losses[i];
    sum = block_reduce(sum, Add());
    if (threadIdx.x == 0) *out = static_cast<float>(sum);
  }

  const float* losses;
  int64_t count;
  float* out;
};

class Head {
 public:
  Head(const Node& node, Kernel& kernel)
      : node_(node),
        attributes_(node.get<LinearCrossEntropyAttributes>()),
        rows_(node.inputs[0].size(0)),
        width_(node.inputs[0].size(1)),
        classes_(node.inputs[1].size(0)),
        stride_(divide_up<int64_t>(classes_, 64) * 64),
        chunk_rows_(
            std::min(rows_, attributes_.chunk_rows > 0 ? attributes_.chunk_rows : choose_chunk_rows(rows_, classes_))),
        outside_(kernel.fault("linear_cross_entropy: target {0} is outside the {1} classes.")),
        x_(add_rounded(node.inputs[0], kernel)),
        weight_(add_rounded(node.inputs[1], kernel)),
        losses_(kernel.add_workspace(rows_ * 4)),
        logits_(kernel.add_workspace(chunk_rows_ * stride_ * 2)) {
    int64_t scratch = 0;
    for (const int64_t rows : {chunk_rows_, rows_ % chunk_rows_}) {
      for (const Bf16ProductAttributes& sizes : {of_logits(rows), of_input(rows), of_weight(rows)})
        scratch = std::max(scratch, product_scratch_bytes(sizes, kernel.properties()));
    }
    scratch_ = kernel.add_workspace(scratch);
  }

  void operator()(const Stream& stream) const {
    for (int64_t first = 0; first < rows_; first += chunk_rows_)
      run_chunk(first, std::min(chunk_rows_, rows_ - first), stream);
    launch_lines(stream, 1, rows_, TotalLoss{data<float>(losses_), rows_, data<float>(node_.outputs[0])});
  }

 private:
  Bf16ProductAttributes of_logits(int64_t rows) const { return {rows, width_, classes_, false, true}; }
  Bf16ProductAttributes of_input(int64_t rows) const { return {rows, classes_, width_, false, false}; }
  Bf16ProductAttributes of_weight(int64_t rows) const { return {classes_, rows, width_, true, false}; }

  void run_chunk(int64_t first, int64_t rows, const Stream& stream) const {
    const Bf16* x = data<Bf16>(x_) + first * padded_to_eight(width_);
    const Bf16* weight = data<Bf16>(weight_);
    auto* slopes = data<Bf16>(logits_);
    auto* scratch = data<float>(scratch_);
    multiply({.sizes = of_logits(rows),
              .a = x,
              .b = weight,
              .rounded = slopes,
              .rounded_stride = stride_,
              .rounds_to_f16 = true},
             scratch, stream);
    constexpr int reserved_bytes = 2048;  // for the driver and the reductions; two blocks share a multiprocessor
    const int room = (stream.properties.shared_bytes_per_multiprocessor / 2 - reserved_bytes) / 16;
    const auto classes = static_cast<int>(classes_);
    const int kept = std::min(divide_up(classes, 8), room);
    launch(
        take_losses,
        {.grid = static_cast<unsigned>(rows),
         .block = row_threads,
         .shared_bytes = kept * sizeof(uint4),
         .overlap = true},
        stream,
        Rows{data<uint4>(logits_), stride_ / 8, data<int32_t>(node_.inputs[2]) + first, classes, attributes_.logits,
             outside_, data<float>(losses_) + first, attributes_.input_gradient || attributes_.weight_gradient, kept});
    if (attributes_.input_gradient) {
      float* out = data<float>(node_.outputs[1]) + first * width_;
      multiply({.sizes = of_input(rows), .a = slopes, .b = weight, .out = out, .a_stride = stride_}, scratch, stream);
    }
    if (attributes_.weight_gradient) {
      auto* out = data<float>(node_.outputs[2]);
      multiply({.sizes = of_weight(rows),
                .a = slopes,
                .b = x,
                .addend = first > 0 ? out : nullptr,
                .out = out,
                .a_stride = stride_},
               scratch, stream);
    }
  }

  Node node_;
  LinearCrossEntropyAttributes attributes_;
  int64_t rows_;
  int64_t width_;
  int64_t classes_;
  int64_t stride_;  // of the logits, whose rows begin at lines of the cache
  int64_t chunk_rows_;
  Fault outside_;
  Tensor x_;
  Tensor weight_;
  Tensor losses_;
  Tensor logits_;
  Tensor scratch_;
};

}  // namespace

bool linear_cross_entropy_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  if (!Bf16Compute::is_on() || in[0].count() == 0 || !can_round(in[0]) || !can_round(in[1]) || !is_dense(in[2]))
    return false;
  kernel.arithmetic = "f16";
  kernel.add_launch(Head(node, kernel));
  return true;
}

}  // namespace treadle::cuda
