#include <cmath>

#include "ops/harness.h"
#include "treadle/ops/reduce/sum_of_squares.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/training/accumulate.h"
#include "treadle/ops/training/adamw_step.h"

namespace treadle::testing {
namespace {

constexpr AdamWAttributes adamw = {.beta1 = 0.8, .beta2 = 0.99, .epsilon = 1e-3, .weight_decay = 0.3};

Arrays adamw_reference(const Arrays& in) {
  Arrays out(3, result_of(in[0].shape));
  const Array& rates = in[4];
  for (int64_t i = 0; i < std::ssize(in[0].values); ++i) {
    const double gradient = in[3][i] * rates[1];
    const double first = out[1].values[i] = std::lerp(gradient, in[1][i], adamw.beta1);
    const double second = out[2].values[i] = std::lerp(gradient * gradient, in[2][i], adamw.beta2);
    out[0].values[i] = in[0][i] * (1 - rates[0] * adamw.weight_decay) -
                       rates[0] * first / rates[2] / (std::sqrt(second / rates[3]) + adamw.epsilon);
  }
  return out;
}

NO_GRADIENT(AdamW, "an optimizer's step is never taped", "adamw_step");

OP_TABLE(AdamWStep) {
  for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{3, 7}, Shape{4999}}) {
    rows.push_back({.op = "adamw_step",
                    .label = to_string(shape),
                    .inputs = {random.uniform(shape, 1, 2), random.uniform(shape), random.uniform(shape, 0, 1),
                               random.uniform(shape), array_of({4}, {0.1, 0.5, 0.4, 0.03})},
                    .call = [](const Tensors& in) -> Tensors {
                      adamw_step(in[0], in[1], in[2], in[3], in[4], adamw);
                      return {in[0], in[1], in[2]};
                    },
                    .reference = adamw_reference,
                    .tolerance = 1e-6});
  }
}

// CUDA takes neighbours in one launch, up to a number, but not a step that depends on the one before.
OP_TABLE(ManyUpdates) {
  constexpr size_t tensors = 130;
  Arrays inputs;
  for (size_t i = 0; i < tensors; ++i) {
    const Shape shape = {i == 70 ? 20000 : static_cast<int64_t>(i * 37 % 50)};
    inputs.insert(inputs.end(), {random.uniform(shape, 1, 2), random.uniform(shape), random.uniform(shape, 0, 1),
                                 random.uniform(shape)});
  }
  inputs.push_back(array_of({4}, {0.1, 0.5, 0.4, 0.03}));
  const auto call = [](const Tensors& in) -> Tensors {
    for (size_t i = 0; i < 4 * tensors; i += 4) {
      for (int again = i == 400 ? 2 : 1; again > 0; --again)
        adamw_step(in[i], in[i + 1], in[i + 2], in[i + 3], in.back(), adamw);
    }
    for (size_t i = 0; i < 4 * tensors; i += 4) accumulate(in[i], in[i + 1]);
    Tensors squares;
    for (size_t i = 0; i < 4 * tensors; i += 4) squares.push_back(sum_of_squares(in[i]).reshape({1}));
    return {concatenate(squares, 0).reshape({-1, 1})};
  };
  const auto expected = [](const Arrays& in) -> Arrays {
    Array squares = result_of({tensors, 1});
    for (size_t i = 0; i < 4 * tensors; i += 4) {
      Arrays state = adamw_reference({in[i], in[i + 1], in[i + 2], in[i + 3], in.back()});
      if (i == 400) state = adamw_reference({state[0], state[1], state[2], in[i + 3], in.back()});
      for (size_t at = 0; at < state[0].values.size(); ++at)
        squares.values[i / 4] += std::pow(state[0].values[at] + state[1].values[at], 2);
    }
    return {squares};
  };
  rows.push_back({.op = "adamw_step", .inputs = inputs, .call = call, .reference = expected, .tolerance = 5e-6});
}

OP_TABLE(SumOfSquares) {
  for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{3, 7}, Shape{5, 4099}}) {
    rows.push_back({.op = "sum_of_squares",
                    .label = to_string(shape),
                    .inputs = {random.uniform(shape)},
                    .call = [](const Tensors& in) -> Tensors { return {sum_of_squares(in[0])}; },
                    .reference = [](const Arrays& in) -> Arrays {
                      Array total = result_of({});
                      for (const double value : in[0].values) total.values[0] += value * value;
                      return {total};
                    },
                    .tolerance = 1e-6});
  }
}

}  // namespace
}  // namespace treadle::testing
