#include "treadle/ops/training/linear_cross_entropy.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/core/autograd.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/ops/linalg/linear_gradient.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f32).has_rank(2);
  const Tensor weight = input(node, 1, "weight").is_weight().has_rank(2);
  input(node, 1, "weight").has_shape({weight.size(0), x.size(1)});
  input(node, 2, "targets").is(DType::i32).has_shape({x.size(0)});
  const auto& attributes = node.get<LinearCrossEntropyAttributes>();
  const auto [scale, cap] = attributes.logits;
  if (weight.size(0) == 0 || !std::isfinite(scale) || !std::isfinite(cap) || cap < 0 || attributes.chunk_rows < 0) {
    fail(ErrorKind::invalid_argument,
         "linear_cross_entropy: it needs a class (there are {}), a finite scale ({}), and a cap ({}) and a chunk ({}) "
         "of 0 or more.",
         weight.size(0), scale, cap, attributes.chunk_rows);
  }
  return {{},
          {{attributes.input_gradient ? x.size(0) : 0, x.size(1)}},
          {{attributes.weight_gradient ? weight.size(0) : 0, x.size(1)}}};
}

struct ChunkLoss {
  Tensor sum;
  Tensor gradient;  // of the products, where it is asked for
};

/// `targets` is [rows, 1].
ChunkLoss loss_of(const Tensor& products, const Tensor& targets, const LinearCrossEntropyAttributes& attributes) {
  const auto [scale, cap] = attributes.logits;
  const Tensor squashed = cap > 0 ? tanh(products * (scale / cap)) : Tensor();
  Tensor logits = cap > 0 ? squashed * cap : products * scale;
  logits = logits - max(logits);
  const Tensor weights = exp(logits);
  const Tensor totals = sum(weights);
  const Tensor ignored = equal(targets, ignored_target);
  const Tensor losses = log(totals) - take_along(logits, where(ignored, 0, targets));
  const Tensor total = sum(where(ignored, 0, losses), 0).reshape({});
  if (!attributes.input_gradient && !attributes.weight_gradient) return {.sum = total};
  const Tensor right = cast(equal(targets, arange(products.size(1), products.backend())), DType::f32);
  const Tensor gradient = (weights / totals - right) * scale;
  return {.sum = total, .gradient = where(ignored, 0, cap > 0 ? gradient * (1 - squashed * squashed) : gradient)};
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const auto& attributes = node.get<LinearCrossEntropyAttributes>();
  const Tensor& weight = node.inputs[1];
  const int64_t rows = node.inputs[0].size(0);
  const int64_t chunk_rows = attributes.rows_in_chunk(rows, weight.size(0));
  Backend& backend = weight.backend();
  Tensor total = full({}, 0, backend);
  std::vector<Tensor> of_x = {full({{0, weight.size(1)}}, 0, backend)};
  Tensor of_weight = full({node.outputs[2].shape()}, 0, backend);
  for (int64_t begin = 0; begin < rows; begin += chunk_rows) {
    const int64_t end = std::min(rows, begin + chunk_rows);
    const Tensor x = node.inputs[0].slice(0, begin, end);
    const ChunkLoss chunk = loss_of(linear(x, weight), node.inputs[2].slice(0, begin, end).unsqueeze(1), attributes);
    total = total + chunk.sum;
    if (attributes.input_gradient) of_x.push_back(linear_input_gradient(chunk.gradient, weight));
    if (attributes.weight_gradient) of_weight = of_weight + matmul(chunk.gradient.transpose(0, 1), x);
  }
  return {total, concatenate(of_x, 0), of_weight};
}

std::vector<Tensor> differentiate(const Node& node, const std::vector<Tensor>& gradients) {
  const auto& attributes = node.get<LinearCrossEntropyAttributes>();
  return {attributes.input_gradient ? node.outputs[1] * gradients[0] : Tensor(),
          attributes.weight_gradient ? node.outputs[2] * gradients[0] : Tensor(), Tensor()};
}

const Op& linear_cross_entropy_op =
    register_op({.name = "linear_cross_entropy", .infer = infer, .expand = expand, .gradient = differentiate});

}  // namespace

int64_t LinearCrossEntropyAttributes::rows_in_chunk(int64_t rows, int64_t classes) const {
  if (chunk_rows > 0) return chunk_rows;
  // Each chunk reads the whole weight, so a large vocabulary still gets rows enough to pay for that.
  constexpr int64_t most_logits = 12 << 20;
  const int64_t most = std::max<int64_t>(most_logits / classes, 96);
  const int64_t chunks = std::max<int64_t>((rows + most - 1) / most, 1);
  return std::max<int64_t>((rows + chunks - 1) / chunks, 1);
}

Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& targets, const LogitScales& logits) {
  const LinearCrossEntropyAttributes attributes = {
      .logits = logits, .input_gradient = is_taped({x}), .weight_gradient = is_taped({weight})};
  return dispatch(linear_cross_entropy_op, {x, weight, targets}, attributes)[0];
}

std::vector<Tensor> linear_cross_entropy_parts(const Tensor& x, const Tensor& weight, const Tensor& targets,
                                               const LinearCrossEntropyAttributes& attributes) {
  return dispatch(linear_cross_entropy_op, {x.detach(), weight.detach(), targets}, attributes);
}

}  // namespace treadle
