// The op "linear_cross_entropy", under `Bf16Compute`: three products for each chunk of rows, and no pass over its
// logits.
//
// The first product writes 2^(logit - offset) as bf16, and the totals of short runs of a row. That is the softmax but
// for a factor in each row, which goes into the small matrices instead: x, and its gradient. A row's offset is its
// target's logit, so its total is 2^loss. Where that nears the end of a float's range, the row's tile is computed
// again with a better offset. Logits count in powers of two here.
#include <algorithm>

#include "treadle/backends/cuda/training/product_epilogue.cuh"
#include "treadle/ops/training/bf16_compute.h"
#include "treadle/ops/training/linear_cross_entropy.h"

namespace treadle::cuda {
namespace {

/// Each chunk adds to the whole gradient of the weight, so few are better. This many take 800 MiB.
constexpr int64_t most_logits = 400 << 20;
constexpr float log2_of_e = 1.442695041f;
constexpr float greatest_log_total = 64;  // beyond the offset

struct Chunk {
  __device__ bool counts(int64_t row) const { return powers.targets[row] >= 0 && powers.targets[row] < classes; }

  /// Turns a row of `slopes` into the gradient of its sums.
  __device__ float factor(int64_t row) const { return counts(row) ? scale * exp2f(offsets[row] - log_totals[row]) : 0; }

  int rows;
  int classes;
  int64_t width;
  const Bf16* x;
  const Bf16* weight;
  float scale;
  Powers powers;
  Bf16* slopes;  // null where no gradient is wanted
  int64_t stride;
  float* losses;
  float* offsets;
  float* log_totals;
  int32_t* repeats;  // as `b_of_tile`
};

/// A warp takes a row.
struct FindOffsets {
  __device__ void operator()(int64_t thread) const {
    const int64_t row = thread / warp_size;
    const int64_t pairs = padded_to_eight(chunk.width) / 2;
    const int32_t target = chunk.powers.targets[row];
    const bool counts = target != ignored_target && in_range(target, chunk.classes, outside);
    float sum = 0;
#pragma unroll 4
    for (int64_t i = thread % warp_size; i < (counts ? pairs : 0); i += warp_size) {
      const uint32_t x = reinterpret_cast<const uint32_t*>(chunk.x)[row * pairs + i];
      const uint32_t weight = reinterpret_cast<const uint32_t*>(chunk.weight)[target * pairs + i];
      sum += half_of_pair(x, 0) * half_of_pair(weight, 0) + half_of_pair(x, 1) * half_of_pair(weight, 1);
    }
    sum = warp_sum(sum);
    if (thread % warp_size != 0) return;
    const float logit = chunk.powers.cap > 0 ? capped_logit(chunk.powers, sum) : sum * chunk.powers.scale;
    chunk.offsets[row] = counts ? logit : INFINITY;
    if (row % product_tile == 0) chunk.repeats[row / product_tile] = -1;
  }

  Chunk chunk;
  Fault outside;
};

/// log2 of the sum of 2^term.
class LogTotal {
 public:
  __device__ void add(float term) {
    const float before = greatest_;
    greatest_ = fmaxf(greatest_, term);
    total_ = total_ * ptx::exp2(before - greatest_) + ptx::exp2(term - greatest_);
  }

  __device__ float value() const { return greatest_ + log2f(total_); }

 private:
  float greatest_ = -1e30f;
  float total_ = 0;
};

/// A lane takes a row, and the warps of a block share its runs.
struct TakeLosses {
  __device__ void operator()(int64_t block) const {
    __shared__ float of_warps[most_threads];
    const int64_t row = block * warp_size + threadIdx.x % warp_size;
    const int runs = row < chunk.rows ? divide_up(chunk.classes, powers_width) : 0;
    LogTotal own;
#pragma unroll 8
    for (int64_t run = threadIdx.x / warp_size; run < runs; run += blockDim.x / warp_size)
      own.add(chunk.powers.log_totals[run * chunk.rows + row]);
    of_warps[threadIdx.x] = own.value();
    __syncthreads();
    if (threadIdx.x >= warp_size || row >= chunk.rows) return;
    LogTotal all;
    for (unsigned i = threadIdx.x; i < blockDim.x; i += warp_size) all.add(of_warps[i]);
    const float log_total = all.value();
    chunk.log_totals[row] = log_total;
    chunk.losses[row] = chunk.counts(row) ? (log_total - chunk.powers.target_logits[row]) / log2_of_e : 0;
    if (log_total - chunk.offsets[row] > greatest_log_total) {
      chunk.offsets[row] = log_total;
      chunk.repeats[row / product_tile] = 0;
    }
  }

  Chunk chunk;
};

/// A warp takes a row: it subtracts the target's 1 from the softmax, and gives x the row's factor.
struct PrepareGradients {
  __device__ void operator()(int64_t thread) const {
    const int64_t row = thread / warp_size;
    if (thread % warp_size == 0 && chunk.counts(row)) {
      const float logit = chunk.powers.target_logits[row];
      const float squashed = chunk.powers.cap > 0 ? logit / chunk.powers.cap : 0;
      const float error = exp2f(logit - chunk.offsets[row]) - exp2f(chunk.log_totals[row] - chunk.offsets[row]);
      chunk.slopes[row * chunk.stride + chunk.powers.targets[row]] =
          static_cast<Bf16>(round_pair(error * (1 - squashed * squashed), 0));
    }
    if (scaled_x == nullptr) return;
    const int64_t pairs = padded_to_eight(chunk.width) / 2;
    const float factor = chunk.factor(row);
#pragma unroll 4
    for (int64_t i = row * pairs + thread % warp_size; i < (row + 1) * pairs; i += warp_size) {
      const uint32_t x = reinterpret_cast<const uint32_t*>(chunk.x)[i];
      scaled_x[i] = round_pair(half_of_pair(x, 0) * factor, half_of_pair(x, 1) * factor);
    }
  }

  Chunk chunk;
  uint32_t* scaled_x;
};

struct ScaleRows {
  __device__ void operator()(int64_t row) const {
    const float factor = chunk.factor(row);
#pragma unroll 4
    for (int64_t i = threadIdx.x; i < chunk.width; i += blockDim.x) values[row * chunk.width + i] *= factor;
  }

  Chunk chunk;
  float* values;
};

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
        lists_(kernel.add_workspace(chunk_rows_ * (4 + divide_up<int64_t>(classes_, powers_width)) * 4)) {
    if (attributes_.input_gradient || attributes_.weight_gradient)
      slopes_ = kernel.add_workspace(chunk_rows_ * stride_ * 2);
    if (attributes_.weight_gradient) scaled_x_ = kernel.add_workspace(chunk_rows_ * padded_to_eight(width_) * 2);
    int64_t scratch = 0;
    for (const int64_t rows : {chunk_rows_, rows_ % chunk_rows_}) {
      for (const Bf16ProductAttributes& sizes : {of_input(rows), of_weight(rows)})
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

  Chunk chunk_at(int64_t first, int64_t rows) const {
    const auto list = [&](int index) { return data<float>(lists_) + index * rows; };
    const LogitScales& scales = attributes_.logits;
    return {.rows = static_cast<int>(rows),
            .classes = static_cast<int>(classes_),
            .width = width_,
            .x = data<Bf16>(x_) + first * padded_to_eight(width_),
            .weight = data<Bf16>(weight_),
            .scale = scales.scale,
            .powers = {scales.scale * log2_of_e, scales.cap * log2_of_e, list(0), list(4),
                       data<int32_t>(node_.inputs[2]) + first, list(1)},
            .slopes = data<Bf16>(slopes_),
            .stride = stride_,
            .losses = data<float>(losses_) + first,
            .offsets = list(0),
            .log_totals = list(2),
            .repeats = reinterpret_cast<int32_t*>(list(3))};
  }

  void run_chunk(int64_t first, int64_t rows, const Stream& stream) const {
    const Chunk chunk = chunk_at(first, rows);
    Bf16Product powers = {.sizes = of_logits(rows),
                          .a = chunk.x,
                          .b = chunk.weight,
                          .rounded = chunk.slopes,
                          .rounded_stride = stride_,
                          .finish = Finish::exponentiate,
                          .powers = chunk.powers};
    launch_values(stream, rows * warp_size, FindOffsets{chunk, outside_});
    multiply(powers, nullptr, stream);
    launch_lines(stream, divide_up<int64_t>(rows, warp_size), classes_ / 2, TakeLosses{chunk});
    if (chunk.slopes == nullptr) return;
    powers.b_of_tile = chunk.repeats;
    multiply(powers, nullptr, stream);
    launch_values(stream, rows * warp_size, PrepareGradients{chunk, data<uint32_t>(scaled_x_)});

    auto* scratch = data<float>(scratch_);
    if (attributes_.input_gradient) {
      float* out = data<float>(node_.outputs[1]) + first * width_;
      multiply({.sizes = of_input(rows), .a = chunk.slopes, .b = chunk.weight, .out = out, .a_stride = stride_},
               scratch, stream);
      launch_lines(stream, rows, width_, ScaleRows{chunk, out});
    }
    if (attributes_.weight_gradient) {
      auto* out = data<float>(node_.outputs[2]);
      multiply({.sizes = of_weight(rows),
                .a = chunk.slopes,
                .b = data<Bf16>(scaled_x_),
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
  int64_t stride_;  // of the slopes, whose rows begin at lines of the cache
  int64_t chunk_rows_;
  Fault outside_;
  Tensor x_;
  Tensor weight_;
  Tensor losses_;
  Tensor lists_;
  Tensor slopes_;
  Tensor scaled_x_;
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
