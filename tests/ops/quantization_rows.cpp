#include "ops/harness.h"
#include "treadle/ops/quantization/channel_scores.h"
#include "treadle/ops/quantization/fisher_information.h"
#include "treadle/ops/quantization/hessian_update.h"
#include "treadle/ops/shape/diagonal.h"

namespace treadle::testing {
namespace {

Arrays scores_reference(const Arrays& in) {
  const int64_t width = in[0].size(1);
  Array scores = result_of({width});
  for (int64_t i = 0; i < std::ssize(in[0].values); ++i) {
    scores.values[i % width] += in[0][i] * in[0][i] * (in[1].defined() ? in[1][i / width] : 1);
  }
  return {scores};
}

Arrays hessian_reference(const Arrays& in) {
  const int64_t width = in[1].size(1);
  Array sum = result_of({width, width});
  for (int64_t i = 0; i < width; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      double& entry = sum.values[i * width + j] = in[0][i * width + j];
      for (int64_t token = 0; token < in[1].size(0); ++token)
        entry += in[1][token * width + i] * in[1][token * width + j];
    }
  }
  return {sum};
}

/// From each token's own gradient of each weight.
Arrays fisher_reference(const Arrays& in) {
  const int64_t columns = in[0].size(1);
  const int64_t rows = in[1].size(1);
  Arrays sums = {result_of({rows}), result_of({columns})};
  for (int64_t token = 0; token < in[0].size(0); ++token) {
    for (int64_t weight = 0; weight < rows * columns; ++weight) {
      const double gradient = in[1][token * rows + weight / columns] * in[0][token * columns + weight % columns];
      sums[0].values[weight / columns] += gradient * gradient;
      sums[1].values[weight % columns] += gradient * gradient;
    }
  }
  return sums;
}

OP_TABLE(ChannelScores) {
  for (const Shape& shape : {Shape{0, 3}, Shape{1, 1}, Shape{19, 37}}) {
    for (const bool weighted : {false, true}) {
      rows.push_back({.op = "channel_scores",
                      .label = to_string(shape) + (weighted ? " weighted" : ""),
                      .inputs = {random.uniform(shape), weighted ? random.uniform({shape[0]}, 0, 2) : Array()},
                      .call = [](const Tensors& in) -> Tensors { return {channel_scores(in[0], in[1])}; },
                      .reference = scores_reference,
                      .tolerance = 1e-6});
    }
  }
}

NO_GRADIENT(HessianUpdate, "it sums statistics in place", "hessian_update");

OP_TABLE(HessianUpdate) {
  for (const Shape& shape : {Shape{0, 3}, Shape{1, 1}, Shape{300, 7}, Shape{5, 203}}) {
    rows.push_back({.op = "hessian_update",
                    .label = to_string(shape),
                    .inputs = {random.uniform({shape[1], shape[1]}, 1, 2), random.uniform(shape)},
                    .call = [](const Tensors& in) -> Tensors {
                      hessian_update(in[0], in[1]);
                      return {lower_triangle(in[0])};
                    },
                    .reference = hessian_reference,
                    .tolerance = 2e-6});
  }
}

OP_TABLE(FisherInformation) {
  for (const int64_t tokens : {0, 1, 13}) {
    rows.push_back({.op = "fisher_information",
                    .label = std::to_string(tokens) + " tokens",
                    .inputs = {random.uniform({tokens, 21}), random.uniform({tokens, 9})},
                    .call = [](const Tensors& in) -> Tensors {
                      const FisherInformation sums = fisher_information(in[0], in[1]);
                      return {sums.rows, sums.columns};
                    },
                    .reference = fisher_reference,
                    .tolerance = 1e-6});
  }
}

}  // namespace
}  // namespace treadle::testing
