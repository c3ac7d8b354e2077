#include "treadle/ops/architecture/causal_convolution.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/activation.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const auto [x, states, slots] = check_recurrence(node, 3);
  const int64_t channels = x.size(1);
  input(node, 1, "states").has_shape({states.size(0), states.size(1), channels});
  input(node, 5, "weight").is(DType::f32).has_shape({channels, states.size(1) + 1});
  optional_input(node, 6, "bias").is(DType::f32).has_shape({channels});
  optional_input(node, 7, "input_gate").is(DType::f32).has_shape(x.shape());
  optional_input(node, 8, "output_gate").is(DType::f32).has_shape(x.shape());
  return {{x.shape()}};
}

/// What each token's taps see: [tokens, taps, channels].
Tensor windows_of(const Tensor& u, const Tensor& states, const StateSlots& slots) {
  const int64_t kept = states.size(1);
  const Tensor history = source_states(states, slots.sources).reshape({-1, u.size(1)});
  const Tensor sequences = sequence_of_tokens(slots).unsqueeze(1);
  const Tensor tokens =
      arange(u.size(0), u.backend()).unsqueeze(1) + arange(kept + 1, u.backend()) - static_cast<double>(kept);
  const Tensor places = tokens - take(slots.starts, sequences);  // in the sequence; negative in its history
  const Tensor rows = where(less(places, 0), (sequences + 1) * static_cast<double>(kept) + places,
                            tokens + static_cast<double>(history.size(0)));
  return take(concatenate({history, u}, 0), rows);
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const auto [x, states, slots] = Recurrence::of(node);
  if (x.size(0) == 0) return {copy(x)};
  const Convolution parts = Convolution::of(node);
  const Tensor windows = windows_of(parts.input_gate.defined() ? x * parts.input_gate : x, states, slots);
  store_states(states, slots.destinations, contiguous(windows.slice(1, 1, windows.size(1))));
  Tensor y = sum(windows * parts.weight.transpose(0, 1), 1).reshape(x.shape());
  if (parts.bias.defined()) y = y + parts.bias;
  if (parts.silu) y = activate(y, Activation::silu);
  return {parts.output_gate.defined() ? y * parts.output_gate : y};
}

Cost cost(const Node& node) {
  return {.bytes = recurrence_bytes(node),
          .operations = 2.0 * static_cast<double>(node.inputs[0].size(0) * Convolution::of(node).weight.count())};
}

const Op& causal_convolution_op =
    register_op({.name = "causal_convolution", .infer = infer, .expand = expand, .cost = cost, .writes = {1}});

}  // namespace

Convolution Convolution::of(const Node& node) {
  const std::vector<Tensor>& in = node.inputs;
  return {.weight = in[5], .bias = in[6], .input_gate = in[7], .output_gate = in[8], .silu = node.get<bool>()};
}

Tensor causal_convolution(const Tensor& x, const Convolution& convolution, const Tensor& states,
                          const StateSlots& slots) {
  return dispatch(causal_convolution_op,
                  {x, states, slots.starts, slots.sources, slots.destinations, convolution.weight, convolution.bias,
                   convolution.input_gate, convolution.output_gate},
                  convolution.silu)[0];
}

}  // namespace treadle
