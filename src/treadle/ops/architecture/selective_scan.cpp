#include "treadle/ops/architecture/selective_scan.h"

#include "treadle/base/format.h"
#include "treadle/ops/architecture/head_scan.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/activation.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const auto [x, states, slots] = check_recurrence(node, 4);
  const auto& attributes = node.get<SelectiveScanAttributes>();
  const int64_t heads = states.size(1);
  if (attributes.groups < 1 || heads % attributes.groups != 0) {
    fail(ErrorKind::invalid_argument, "selective_scan: {} groups do not divide the {} heads of states.",
         attributes.groups, heads);
  }
  if (!(attributes.least_step <= attributes.most_step)) {
    fail(ErrorKind::invalid_argument, "selective_scan: least_step is {} but must not pass most_step, {}.",
         attributes.least_step, attributes.most_step);
  }
  const Shape result = {x.size(0), heads * states.size(3)};
  input(node, 0, "x").has_shape({x.size(0), result[1] + 2 * attributes.groups * states.size(2)});
  input(node, 5, "steps").is(DType::f32).has_shape({x.size(0), heads});
  input(node, 6, "step_bias").is(DType::f32).has_shape({heads});
  input(node, 7, "log_rates").is(DType::f32).has_shape({heads});
  input(node, 8, "skip").is(DType::f32).has_shape({heads});
  input(node, 9, "gate").is(DType::f32).has_shape(result);
  return {{result}};
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const Recurrence recurrence = Recurrence::of(node);
  const SelectiveScan scan = SelectiveScan::of(node);
  const Tensor& x = recurrence.x;
  const int64_t tokens = x.size(0);
  if (tokens == 0) return {copy(scan.gate)};
  const int64_t groups = scan.attributes.groups;
  const int64_t heads = recurrence.states.size(1);
  const int64_t inner = scan.gate.size(1);
  const int64_t shared = groups * recurrence.states.size(2);
  const auto part = [&](int64_t begin, int64_t width, int64_t count) {
    return contiguous(x.slice(1, begin, begin + width)).reshape({tokens, count, -1});
  };
  const Tensor values = part(0, inner, heads);
  const Tensor steps =
      minimum(maximum(softplus(scan.steps + scan.step_bias), scan.attributes.least_step), scan.attributes.most_step);
  const Tensor read = head_scan({.queries = part(inner + shared, shared, groups),
                                 .keys = part(inner, shared, groups),
                                 .values = values,
                                 .decays = exp(-exp(scan.log_rates) * steps),
                                 .strengths = steps},
                                recurrence.states, recurrence.slots);
  const Tensor y = read + values * scan.skip.reshape({heads, 1});
  return {activate(scan.gate, Activation::silu, y.reshape({tokens, inner}))};
}

Cost cost(const Node& node) {
  const Tensor& states = node.inputs[1];
  const int64_t updates = node.inputs[0].size(0) * (states.count() / states.size(0));
  return {.bytes = recurrence_bytes(node), .operations = 5.0 * static_cast<double>(updates)};
}

const Op& selective_scan_op =
    register_op({.name = "selective_scan", .infer = infer, .expand = expand, .cost = cost, .writes = {1}});

}  // namespace

SelectiveScan SelectiveScan::of(const Node& node) {
  const std::vector<Tensor>& in = node.inputs;
  return {.steps = in[5],
          .step_bias = in[6],
          .log_rates = in[7],
          .skip = in[8],
          .gate = in[9],
          .attributes = node.get<SelectiveScanAttributes>()};
}

Tensor selective_scan(const Tensor& x, const SelectiveScan& scan, const Tensor& states, const StateSlots& slots) {
  return dispatch(selective_scan_op,
                  {x, states, slots.starts, slots.sources, slots.destinations, scan.steps, scan.step_bias,
                   scan.log_rates, scan.skip, scan.gate},
                  scan.attributes)[0];
}

}  // namespace treadle
