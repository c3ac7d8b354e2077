// Each layer calls its input projections one after another, so that they fuse.
#include "treadle/nn/recurrent.h"

#include <utility>

#include "treadle/base/format.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/reduce/norm.h"
#include "treadle/ops/shape/constant.h"

namespace treadle {
namespace {

/// A packed batch reads no state and keeps none.
StateSlots slots_of(const Batch& batch) {
  if (batch.is_packed()) {
    const auto none = [&](int64_t count) { return full({{count}, DType::i32}, -1, batch.sequence_starts.backend()); };
    return {.starts = batch.sequence_starts,
            .sources = none(batch.sequence_starts.size(0) - 1),
            .destinations = none(batch.tokens.size(0))};
  }
  return {.starts = batch.sequence_starts, .sources = batch.state_sources, .destinations = batch.state_destinations};
}

Tensor pool_of(const Batch& batch, int64_t state, size_t part, Shape shape) {
  if (batch.is_packed()) {
    shape.insert(shape.begin(), 1);
    return full({std::move(shape)}, 0, batch.sequence_starts.backend());
  }
  if (state >= std::ssize(batch.states) || part >= batch.states[state].size()) {
    fail(ErrorKind::invalid_argument,
         "A recurrent layer uses state {}, which the batch lacks. Give it the pools for each of the model's "
         "state_specs().",
         state);
  }
  return batch.states[state][part];
}

Tensor load_vector(const Weights& weights, std::string name, int64_t size, Initial initial = Initial::zeros) {
  return weights.load({.name = std::move(name), .shape = {size}, .initial = initial});
}

LinearOptions third(const ShortConvolutionOptions& options, int64_t index) {
  const int64_t hidden = options.hidden;
  return {
      .in = hidden, .out = 3 * hidden, .bias = options.bias, .rows = RowRange{index * hidden, (index + 1) * hidden}};
}

/// `in_proj` holds the gate's rows, then the filter's inputs, then the steps.
LinearOptions input_rows(const Mamba2Options& options, int64_t begin, int64_t count) {
  const ScanSizes& sizes = options.sizes;
  return {.in = sizes.hidden,
          .out = sizes.inner() + sizes.channels() + sizes.heads,
          .bias = options.bias,
          .rows = RowRange{begin, begin + count}};
}

}  // namespace

CausalFilter::CausalFilter(const Weights& weights, const Options& options)
    : options_(options),
      weight_(weights.load({.name = "weight", .shape = {options.channels, 1, options.taps}})),
      bias_(options.bias ? load_vector(weights, "bias", options.channels) : Tensor()) {}

Tensor CausalFilter::operator()(const Tensor& x, Convolution gates, const Batch& batch, int64_t state) const {
  gates.weight = weight_.reshape({options_.channels, options_.taps});
  gates.bias = bias_;
  return causal_convolution(x, gates, pool_of(batch, state, 0, state_shape()), slots_of(batch));
}

ShortConvolution::ShortConvolution(const Weights& weights, const ShortConvolutionOptions& options)
    : state_(options.state),
      input_gate_(weights / "in_proj", third(options, 0)),
      output_gate_(weights / "in_proj", third(options, 1)),
      input_(weights / "in_proj", third(options, 2)),
      filter_(weights / "conv", {.channels = options.hidden, .taps = options.taps, .bias = options.bias}),
      output_(weights / "out_proj", {.in = options.hidden, .out = options.hidden, .bias = options.bias}) {}

Tensor ShortConvolution::operator()(const Tensor& x, const Batch& batch) const {
  const Convolution gates = {.input_gate = input_gate_(x, batch), .output_gate = output_gate_(x, batch)};
  return output_(filter_(input_(x, batch), gates, batch, state_), batch);
}

Mamba2::Mamba2(const Weights& weights, const Mamba2Options& options)
    : options_(options),
      gate_(weights / "in_proj", input_rows(options, 0, options.sizes.inner())),
      input_(weights / "in_proj", input_rows(options, options.sizes.inner(), options.sizes.channels())),
      steps_(weights / "in_proj",
             input_rows(options, options.sizes.inner() + options.sizes.channels(), options.sizes.heads)),
      filter_(weights / "conv1d",
              {.channels = options.sizes.channels(), .taps = options.sizes.taps, .bias = options.filter_bias}),
      scan_{.step_bias = load_vector(weights, "dt_bias", options.sizes.heads),
            .log_rates = load_vector(weights, "A_log", options.sizes.heads),
            .skip = load_vector(weights, "D", options.sizes.heads, Initial::ones),
            .attributes = {.groups = options.sizes.key_heads,
                           .least_step = options.least_step,
                           .most_step = options.most_step}},
      norm_weight_(load_vector(weights, "norm.weight", options.sizes.inner(), Initial::ones)),
      output_(weights / "out_proj", {.in = options.sizes.inner(), .out = options.sizes.hidden, .bias = options.bias}) {
  const int64_t groups = options.sizes.key_heads;
  if (groups > 1) group_ones_ = weights.constant(std::vector<float>(options.sizes.inner() / groups, 1));
}

Tensor Mamba2::normalize_groups(const Tensor& y) const {
  const int64_t groups = options_.sizes.key_heads;
  if (groups == 1) return rms_norm(y, norm_weight_, options_.epsilon);
  const Tensor grouped = y.reshape({y.size(0), groups, y.size(1) / groups});
  return rms_norm(grouped, group_ones_, options_.epsilon).reshape(y.shape()) * norm_weight_;
}

Tensor Mamba2::operator()(const Tensor& x, const Batch& batch) const {
  SelectiveScan scan = scan_;
  scan.gate = gate_(x, batch);
  scan.steps = steps_(x, batch);
  const Tensor filtered = filter_(input_(x, batch), {.silu = true}, batch, options_.state);
  const Tensor pool = pool_of(batch, options_.state, 1, options_.sizes.state_shape());
  return output_(normalize_groups(selective_scan(filtered, scan, pool, slots_of(batch))), batch);
}

GatedDeltaNet::GatedDeltaNet(const Weights& weights, const GatedDeltaNetOptions& options)
    : options_(options),
      input_(weights / "in_proj_qkv", {.in = options.sizes.hidden, .out = options.sizes.channels()}),
      gate_(weights / "in_proj_z", {.in = options.sizes.hidden, .out = options.sizes.inner()}),
      steps_(weights / "in_proj_a", {.in = options.sizes.hidden, .out = options.sizes.heads}),
      strengths_(weights / "in_proj_b", {.in = options.sizes.hidden, .out = options.sizes.heads}),
      filter_(weights / "conv1d", {.channels = options.sizes.channels(), .taps = options.sizes.taps}),
      delta_{.step_bias = load_vector(weights, "dt_bias", options.sizes.heads),
             .log_rates = load_vector(weights, "A_log", options.sizes.heads),
             .norm_weight = load_vector(weights, "norm.weight", options.sizes.value_width, Initial::ones),
             .attributes = {.key_heads = options.sizes.key_heads, .tiled = options.tiled, .epsilon = options.epsilon}},
      output_(weights / "out_proj", {.in = options.sizes.inner(), .out = options.sizes.hidden}) {}

Tensor GatedDeltaNet::operator()(const Tensor& x, const Batch& batch) const {
  GatedDelta delta = delta_;
  const Tensor input = input_(x, batch);
  delta.gate = gate_(x, batch);
  delta.steps = steps_(x, batch);
  delta.strengths = strengths_(x, batch);
  const Tensor filtered = filter_(input, {.silu = true}, batch, options_.state);
  const Tensor pool = pool_of(batch, options_.state, 1, options_.sizes.state_shape());
  return output_(gated_delta(filtered, delta, pool, slots_of(batch)), batch);
}

}  // namespace treadle
