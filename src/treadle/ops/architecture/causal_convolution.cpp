#include "treadle/ops/architecture/causal_convolution.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/activation.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/gradient.h"
#include "treadle/ops/index/sum_by_index.h"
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

/// What each token's taps see.
struct Windows {
  Tensor table;  // [rows, channels]: each sequence's history, and then u
  Tensor rows;   // i32 [tokens, taps]

  Tensor values() const { return take(table, rows); }
};

Windows windows_of(const Tensor& u, const Tensor& states, const StateSlots& slots) {
  const int64_t kept = states.size(1);
  const Tensor history = source_states(states, slots.sources).reshape({-1, u.size(1)});
  const Tensor sequences = sequence_of_tokens(slots).unsqueeze(1);
  const Tensor tokens =
      arange(u.size(0), u.backend()).unsqueeze(1) + arange(kept + 1, u.backend()) - static_cast<double>(kept);
  const Tensor places = tokens - take(slots.starts, sequences);  // in the sequence; negative in its history
  return {.table = concatenate({history, u}, 0),
          .rows = where(less(places, 0), (sequences + 1) * static_cast<double>(kept) + places,
                        tokens + static_cast<double>(history.size(0)))};
}

/// For a convolution without gates or SiLU, whose node has the pool as it was before.
std::vector<Tensor> filter_gradient(const Node& node, const std::vector<Tensor>& dy) {
  const auto [u, states, slots] = Recurrence::of(node);
  const Convolution parts = Convolution::of(node);
  const Windows windows = windows_of(u, states, slots);
  const Shape flat = {windows.rows.count(), u.size(1)};
  const Tensor each_tap = dy[0].unsqueeze(1);
  std::vector<Tensor> results(node.inputs.size());
  if (u.requires_gradient()) {
    const Tensor terms = (each_tap * contiguous(parts.weight.transpose(0, 1))).reshape(flat);
    const int64_t rows = windows.table.size(0);
    results[0] = sum_by_index(terms, windows.rows.reshape({-1}), rows).slice(0, rows - u.size(0), rows);
  }
  if (parts.weight.requires_gradient()) {
    const int64_t taps = parts.weight.size(1);
    const Tensor tap_of_rows = remainder(arange(flat[0], u.backend()), static_cast<double>(taps));
    results[5] = sum_by_index((windows.values() * each_tap).reshape(flat), tap_of_rows, taps).transpose(0, 1);
  }
  results[6] = dy[0];
  return results;
}

/// The kernel filters; the gates and SiLU are taped around it.
Tensor convolve_taped(const Node& node) {
  const auto [x, states, slots] = Recurrence::of(node);
  const Convolution parts = Convolution::of(node);
  const Tensor u = parts.input_gate.defined() ? x * parts.input_gate : x;
  Node saved = {
      .inputs = {u, copy(states), slots.starts, slots.sources, slots.destinations, parts.weight, parts.bias, {}, {}},
      .attributes = false};
  saved.outputs = {
      causal_convolution(u.detach(), {.weight = parts.weight.detach(), .bias = parts.bias.detach()}, states, slots)};
  const Tensor y = with_gradient(node.op->name, saved, filter_gradient)[0];
  if (parts.silu) return activate(y, Activation::silu, parts.output_gate);
  return parts.output_gate.defined() ? y * parts.output_gate : y;
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const auto [x, states, slots] = Recurrence::of(node);
  if (x.size(0) == 0) return {copy(x)};
  if (is_taped(node.inputs)) return {convolve_taped(node)};
  const Convolution parts = Convolution::of(node);
  const Tensor windows = windows_of(parts.input_gate.defined() ? x * parts.input_gate : x, states, slots).values();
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
