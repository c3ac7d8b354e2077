// The ops of neural networks, and their losses.
#include "tensor.h"
#include "treadle/ops/attention/packed_attention.h"
#include "treadle/ops/elementwise/activation.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/ops/position/rope.h"
#include "treadle/ops/reduce/channel_norm.h"
#include "treadle/ops/reduce/norm.h"
#include "treadle/ops/reduce/softmax.h"
#include "treadle/ops/training/dropout.h"
#include "treadle/ops/window/convolution.h"
#include "treadle/ops/window/pool.h"
#include "treadle/optim/loss.h"

namespace treadle::python {
namespace {

using Pair = std::pair<int64_t, int64_t>;

Extent extent(const Pair& pair) { return {pair.first, pair.second}; }

Tensor project(const Tensor& x, const Tensor& weight, const OptionalTensor& bias) {
  return linear(x, weight, given(bias));
}

Tensor rows(const Tensor& table, const Tensor& ids) { return take(table, ids); }

Tensor activation(std::string_view function, const Tensor& x) {
  const int place = place_of("The activation", function, {"silu", "gelu", "gelu_tanh", "relu", "sigmoid"});
  return activate(x, static_cast<Activation>(place));
}

Tensor row_norm(const Tensor& x, const Tensor& weight, const OptionalTensor& bias, float epsilon, bool centered) {
  return normalize(x, weight, given(bias), {epsilon, centered});
}

Tensor norm_by_groups(const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t groups, float epsilon) {
  return group_norm(x, weight, bias, {groups, epsilon});
}

std::vector<Tensor> norm_by_batch(const Tensor& x, const Tensor& weight, const Tensor& bias, float epsilon) {
  const auto [y, seen] = batch_norm(x, weight, bias, epsilon);
  return {y, seen.mean, seen.variance};
}

Tensor norm_by_statistics(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& mean,
                          const Tensor& variance, float epsilon) {
  return batch_norm(x, weight, bias, {mean, variance}, epsilon);
}

/// In one dimension, the second of each pair counts.
Tensor convolve(int dimensions, const Tensor& x, const Tensor& weight, const OptionalTensor& bias, const Pair& stride,
                const Pair& padding, const Pair& dilation, int64_t groups) {
  if (dimensions == 1) return conv1d(x, weight, given(bias), {stride.second, padding.second, dilation.second, groups});
  return conv2d(x, weight, given(bias), {extent(stride), extent(padding), extent(dilation), groups});
}

Tensor pool(int dimensions, bool greatest, const Tensor& x, const Pair& size, const Pair& stride, const Pair& padding) {
  if (dimensions == 1) return (greatest ? max_pool1d : average_pool1d)(x, {size.second, stride.second, padding.second});
  return (greatest ? max_pool2d : average_pool2d)(x, {extent(size), extent(stride), extent(padding)});
}

Tensor drop(const Tensor& x, const Tensor& step, double rate) { return dropout(x, step, {.rate = rate}); }

Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& starts, float scale,
              bool causal) {
  return packed_attention({query, key, value, starts, {}, {.scale = scale, .causal = causal}});
}

Tensor turn(const Tensor& x, const Tensor& positions, const Tensor& frequencies, bool interleaved) {
  return rope(x, positions, frequencies, {.interleaved = interleaved});
}

std::unique_ptr<optim::Loss> loss_named(std::string_view name, double first, double second) {
  using namespace optim;
  switch (place_of("The loss", name, {"mse", "l1", "huber", "cross_entropy", "focal", "kl", "info_nce"})) {
    case 0: return std::make_unique<MeanSquaredError>();
    case 1: return std::make_unique<MeanAbsoluteError>();
    case 2: return std::make_unique<Huber>(first);
    case 3: return std::make_unique<CrossEntropy>(CrossEntropyOptions{static_cast<int32_t>(first), second});
    case 4: return std::make_unique<Focal>(FocalOptions{first, second});
    case 5: return std::make_unique<KlDivergence>();
    default: return std::make_unique<InfoNce>(first);
  }
}

/// `first` and `second` are the loss's options, in the order of its header.
Tensor loss(std::string_view name, const Tensor& predictions, const Tensor& targets, std::string_view reduction,
            double first, double second) {
  const std::unique_ptr<optim::Loss> chosen = loss_named(name, first, second);
  switch (place_of("reduction", reduction, {"mean", "sum", "none"})) {
    case 0: return (*chosen)(predictions, targets);
    case 1: return chosen->total(predictions, targets);
    default: return chosen->terms(predictions, targets);
  }
}

}  // namespace

void bind_layers(nb::module_& module) {
  module.def("linear", &project, "x"_a, "weight"_a, "bias"_a, Computes());
  module.def("rows", &rows, Computes());
  module.def("activation", &activation, Computes());
  module.def("softmax", &softmax, Computes());
  module.def("row_norm", &row_norm, "x"_a, "weight"_a, "bias"_a, "epsilon"_a, "centered"_a, Computes());
  module.def("group_norm", &norm_by_groups, Computes());
  module.def("norm_by_batch", &norm_by_batch, Computes());
  module.def("norm_by_statistics", &norm_by_statistics, Computes());
  module.def("convolve", &convolve, "dimensions"_a, "x"_a, "weight"_a, "bias"_a, "stride"_a, "padding"_a, "dilation"_a,
             "groups"_a, Computes());
  module.def("pool", &pool, Computes());
  module.def("dropout", &drop, Computes());
  module.def("packed_attention", &attend, Computes());
  module.def("rope", &turn, Computes());
  module.def("loss", &loss, Computes());
}

}  // namespace treadle::python
