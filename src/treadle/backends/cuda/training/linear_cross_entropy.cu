// The op "linear_cross_entropy", under `Bf16Compute`. For each chunk of rows: the logits, as f32; a block for each row,
// which leaves its loss and its logits' gradient, as bf16; and the two products with that.
#include <algorithm>

#include "treadle/backends/cuda/training/bf16.cuh"
#include "treadle/backends/cuda/training/bf16_product.h"
#include "treadle/ops/training/bf16_compute.h"
#include "treadle/ops/training/linear_cross_entropy.h"

namespace treadle::cuda {
namespace {

/// Each chunk adds to the whole gradient of the weight, so few are better. This many take 768 MiB with their gradient.
constexpr int64_t most_logits = 128 << 20;

struct RowLoss {
  __device__ float logit(float product) const {
    return scales.cap > 0 ? scales.cap * tanhf(product * (scales.scale / scales.cap)) : product * scales.scale;
  }

  /// Those after the last class are minus infinity.
  __device__ void read_logits(float (&logits)[8], const float* row, int first) const {
    read_eight(logits, row + first);
#pragma unroll
    for (int i = 0; i < 8; ++i) logits[i] = first + i < classes ? logit(logits[i]) : -INFINITY;
  }

  __device__ void operator()(int64_t line) const {
    const float* row = products + line * padded_to_eight(classes);
    const int32_t target = targets[line];
    const bool counts = target != ignored_target && in_range(target, classes, outside);
    const int begin = static_cast<int>(threadIdx.x) * 8;
    const int step = static_cast<int>(blockDim.x) * 8;
    float logits[8];
    float greatest = -1e30f;
    float total = 0;
    for (int first = begin; first < classes; first += step) {
      read_logits(logits, row, first);
      const float before = greatest;
#pragma unroll
      for (const float value : logits) greatest = fmaxf(greatest, value);
      total *= __expf(before - greatest);
#pragma unroll
      for (const float value : logits) total += __expf(value - greatest);
    }
    const float of_row = block_greatest(greatest);
    const float log_total = of_row + logf(block_reduce(total * __expf(greatest - of_row), Add()));
    if (threadIdx.x == 0) losses[line] = counts ? log_total - logit(row[target]) : 0;
    if (slopes == nullptr) return;

    const float inverse_cap = scales.cap > 0 ? 1 / scales.cap : 0;
    for (int first = begin; first < classes; first += step) {
      read_logits(logits, row, first);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float squashed = logits[i] * inverse_cap;
        const float error = __expf(logits[i] - log_total) - (first + i == target ? 1.0f : 0.0f);
        logits[i] = counts && first + i < classes ? error * scales.scale * (1 - squashed * squashed) : 0;
      }
      write_eight(slopes + line * padded_to_eight(classes) + first, logits);
    }
  }

  /// `block_reduce` also combines with 0, so it gets unsigned numbers in the floats' order.
  static __device__ float block_greatest(float value) {
    const unsigned bits = __float_as_uint(value);
    const unsigned best = block_reduce(bits >> 31 != 0 ? ~bits : bits | 0x80000000U, Greatest());
    return __uint_as_float(best >> 31 != 0 ? best & 0x7FFFFFFFU : ~best);
  }

  const float* products;
  const int32_t* targets;
  int classes;
  LogitScales scales;
  Fault outside;
  float* losses;
  Bf16* slopes;  // null where no gradient is wanted
};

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
        chunk_rows_(std::min(rows_, attributes_.chunk_rows > 0
                                        ? attributes_.chunk_rows
                                        : std::max<int64_t>(most_logits / classes_ / 128, 1) * 128)),
        outside_(kernel.fault("linear_cross_entropy: target {0} is outside the {1} classes.")),
        x_(add_rounded(node.inputs[0], kernel)),
        weight_(add_rounded(node.inputs[1], kernel)),
        losses_(kernel.add_workspace(rows_ * 4)),
        products_(kernel.add_workspace(chunk_rows_ * padded_to_eight(classes_) * 4)) {
    if (attributes_.input_gradient || attributes_.weight_gradient)
      slopes_ = kernel.add_workspace(chunk_rows_ * padded_to_eight(classes_) * 2);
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
    auto* products = data<float>(products_);
    auto* slopes = data<Bf16>(slopes_);
    auto* scratch = data<float>(scratch_);
    multiply({.sizes = of_logits(rows), .a = x, .b = weight, .out = products, .out_stride = padded_to_eight(classes_)},
             scratch, stream);
    launch_lines(stream, rows, classes_ / 2,
                 RowLoss{products, data<int32_t>(node_.inputs[2]) + first, static_cast<int>(classes_),
                         attributes_.logits, outside_, data<float>(losses_) + first, slopes});
    if (attributes_.input_gradient) {
      float* out = data<float>(node_.outputs[1]) + first * width_;
      multiply({.sizes = of_input(rows), .a = slopes, .b = weight, .out = out, .out_stride = width_}, scratch, stream);
    }
    if (attributes_.weight_gradient) {
      auto* out = data<float>(node_.outputs[2]);
      multiply({of_weight(rows), slopes, x, nullptr, first > 0 ? out : nullptr, out, width_}, scratch, stream);
    }
  }

  Node node_;
  LinearCrossEntropyAttributes attributes_;
  int64_t rows_;
  int64_t width_;
  int64_t classes_;
  int64_t chunk_rows_;
  Fault outside_;
  Tensor x_;
  Tensor weight_;
  Tensor losses_;
  Tensor products_;
  Tensor slopes_;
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
