// The ops "causal_convolution", "head_scan", "selective_scan" and "gated_delta".
#include <algorithm>
#include <limits>

#include "treadle/backends/webgpu/kernels/reduce.h"
#include "treadle/base/format.h"
#include "treadle/ops/architecture/causal_convolution.h"
#include "treadle/ops/architecture/gated_delta.h"
#include "treadle/ops/architecture/head_scan.h"
#include "treadle/ops/architecture/selective_scan.h"

namespace treadle::webgpu {
namespace {

constexpr int64_t slices = 8;  // of the rows of a state
constexpr int64_t columns = 16;
constexpr int64_t most_key_width = 256;

/// A pool that is larger than a binding is left to the composite, which takes it in pieces.
bool fits(const Node& node, const Kernel& kernel) {
  return is_plain(node) && node.inputs[1].bytes() + Properties::binding_alignment <= kernel.properties().binding_bytes;
}

/// Binds a matrix whose rows may lie apart, by p.NAME_step.
void bind_rows(Kernel& kernel, Dispatch& dispatch, const std::string& name, const Tensor& x) {
  const Tensor rows = x.defined() && x.strides()[1] != 1 ? kernel.dense(x) : x;
  dispatch.tensor(name, rows).number(name + "_step", rows.defined() ? rows.strides()[0] : 0);
}

/// With what slots.wgsl reads.
Dispatch start_recurrence(const Node& node, Kernel& kernel, std::string_view shader, int threads) {
  const auto [x, states, slots] = Recurrence::of(node);
  return Dispatch(shader, threads)
      .tensor("states", states)
      .tensor("starts", kernel.dense(slots.starts))
      .tensor("sources", kernel.dense(slots.sources))
      .tensor("destinations", kernel.dense(slots.destinations))
      .number("slots", states.size(0))
      .number("tokens", x.size(0))
      .number("sequences", slots.sources.size(0))
      .fault("bad_slot", formatted("{}: slot {{0}} is outside a pool of {{1}}.", node.op->name))
      .fault("bad_start",
             formatted("{}: the starts must rise from 0 to the {{1}} tokens; one is {{0}}.", node.op->name));
}

/// The first five are [tokens, ...], in rows. With `log_rates`, the decays are steps.
struct Scan {
  Tensor queries;
  Tensor keys;
  Tensor values;
  Tensor decays;
  Tensor strengths;
  HeadScanAttributes attributes;
  Tensor step_bias;
  Tensor log_rates;
  const SelectiveScan* selective = nullptr;
};

bool add_scan(const Node& node, Kernel& kernel, const Scan& parts, const Tensor& y) {
  const Tensor& states = node.inputs[1];
  const int64_t key_width = states.size(2);
  if (!fits(node, kernel) || key_width > most_key_width) return false;
  if (y.count() == 0) return true;
  Dispatch scan = start_recurrence(node, kernel, "head_scan", slices * columns);
  bind_rows(kernel, scan, "queries", parts.queries);
  bind_rows(kernel, scan, "keys", parts.keys);
  bind_rows(kernel, scan, "values", parts.values);
  bind_rows(kernel, scan, "decays", parts.decays);
  bind_rows(kernel, scan, "strengths", parts.strengths);
  const SelectiveScanAttributes bounds = parts.selective ? parts.selective->attributes : SelectiveScanAttributes();
  if (parts.selective != nullptr) {
    bind_rows(kernel, scan, "gate", parts.selective->gate);
    scan.tensor("skip", kernel.dense(parts.selective->skip));
  }
  kernel.add(scan.constant("ROWS", (key_width <= 32    ? 32
                                    : key_width <= 128 ? 128
                                                       : most_key_width) /
                                       slices)
                 .constant("SELECTIVE", parts.selective != nullptr)
                 .constant("GATED_DELTA", parts.log_rates.defined() && parts.selective == nullptr)
                 .tensor("step_bias", kernel.dense(parts.step_bias))
                 .tensor("log_rates", kernel.dense(parts.log_rates))
                 .tensor("y", y)
                 .number("heads", states.size(1))
                 .number("key_heads", parts.keys.size(1) / key_width)
                 .number("key_width", key_width)
                 .number("value_width", states.size(3))
                 .number("delta", parts.attributes.delta)
                 .number("tiled", parts.attributes.tiled)
                 .real("least_step", bounds.least_step)
                 .real("most_step", std::min(bounds.most_step, std::numeric_limits<float>::max()))
                 .real("unit_epsilon", unit_epsilon)
                 .groups(node.inputs[3].size(0) * states.size(1) * divide_up(states.size(3), columns)));
  return true;
}

}  // namespace

bool causal_convolution_kernel(const Node& node, Kernel& kernel) {
  if (!fits(node, kernel)) return false;
  const Convolution parts = Convolution::of(node);
  const Tensor& y = node.outputs[0];
  Dispatch filter = start_recurrence(node, kernel, "causal_convolution", 64);
  bind_rows(kernel, filter, "x", node.inputs[0]);
  bind_rows(kernel, filter, "input_gate", parts.input_gate);
  bind_rows(kernel, filter, "output_gate", parts.output_gate);
  kernel.add(filter.tensor("weight", kernel.dense(parts.weight))
                 .tensor("bias", kernel.dense(parts.bias))
                 .tensor("y", y)
                 .number("channels", y.size(1))
                 .number("kept", parts.weight.size(1) - 1)
                 .number("silu", parts.silu)
                 .threads(y.count()));
  return true;
}

bool head_scan_kernel(const Node& node, Kernel& kernel) {
  const HeadScanParts parts = HeadScanParts::of(node);
  const auto in_rows = [&](const Tensor& x) { return kernel.dense(x).reshape({x.size(0), x.size(1) * x.size(2)}); };
  return add_scan(
      node, kernel,
      {in_rows(parts.queries), in_rows(parts.keys), node.inputs[0], parts.decays, parts.strengths, parts.attributes},
      node.outputs[0]);
}

bool selective_scan_kernel(const Node& node, Kernel& kernel) {
  const SelectiveScan parts = SelectiveScan::of(node);
  const Tensor& x = node.inputs[0];
  const int64_t inner = parts.gate.size(1);
  const int64_t middle = (inner + x.size(1)) / 2;
  return add_scan(node, kernel,
                  {.queries = x.slice(1, middle, x.size(1)),
                   .keys = x.slice(1, inner, middle),
                   .values = x.slice(1, 0, inner),
                   .decays = parts.steps,
                   .step_bias = parts.step_bias,
                   .log_rates = parts.log_rates,
                   .selective = &parts},
                  node.outputs[0]);
}

bool gated_delta_kernel(const Node& node, Kernel& kernel) {
  const GatedDelta parts = GatedDelta::of(node);
  const Tensor& x = node.inputs[0];
  const Tensor& states = node.inputs[1];
  const int64_t part = parts.attributes.key_heads * states.size(2);
  const Tensor read = kernel.add_workspace({{x.size(0), states.size(1), states.size(3)}});
  const Scan scan = {.queries = x.slice(1, 0, part),
                     .keys = x.slice(1, part, 2 * part),
                     .values = x.slice(1, 2 * part, x.size(1)),
                     .decays = parts.steps,
                     .strengths = parts.strengths,
                     .attributes = {.delta = true, .tiled = parts.attributes.tiled},
                     .step_bias = parts.step_bias,
                     .log_rates = parts.log_rates};
  if (!add_scan(node, kernel, scan, read)) return false;
  const Tensor& y = node.outputs[0];
  add_norm(kernel, read, parts.norm_weight, {}, {.epsilon = parts.attributes.epsilon}, y);
  add_activation(kernel, parts.gate, Activation::silu, y, y);
  return true;
}

}  // namespace treadle::webgpu
