// The layers that carry a state of fixed size along a sequence. Each maps [tokens, hidden] to the same.
#pragma once

#include "treadle/nn/linear.h"
#include "treadle/nn/model.h"
#include "treadle/ops/architecture/causal_convolution.h"
#include "treadle/ops/architecture/gated_delta.h"
#include "treadle/ops/architecture/selective_scan.h"

namespace treadle {

/// Its weights are `weight` [channels, 1, taps] and `bias` [channels].
class CausalFilter {
 public:
  struct Options {
    int64_t channels = 0;
    int64_t taps = 0;
    bool bias = false;
  };

  CausalFilter(const Weights& weights, const Options& options);

  /// `gates` gives all but the weight and the bias. The filter uses the first part of the batch's state `state`.
  Tensor operator()(const Tensor& x, Convolution gates, const Batch& batch, int64_t state) const;

  Shape state_shape() const { return {options_.taps - 1, options_.channels}; }

 private:
  Options options_;
  Tensor weight_;
  Tensor bias_;
};

struct ShortConvolutionOptions {
  int64_t hidden = 0;
  int64_t taps = 0;
  bool bias = false;
  int64_t state = 0;  // which of the batch's states it uses
};

/// LFM2's: a convolution between two gates. Its parts are `in_proj`, `conv` and `out_proj`.
class ShortConvolution {
 public:
  ShortConvolution(const Weights& weights, const ShortConvolutionOptions& options);

  Tensor operator()(const Tensor& x, const Batch& batch) const;
  StateSpec state_spec() const { return {{filter_.state_shape()}}; }

 private:
  int64_t state_;
  Linear input_gate_;
  Linear output_gate_;
  Linear input_;
  CausalFilter filter_;
  Linear output_;
};

/// What the two scans have in common.
struct ScanSizes {
  int64_t hidden = 0;
  int64_t heads = 0;
  int64_t key_heads = 1;  // Mamba-2's groups
  int64_t key_width = 0;  // Mamba-2's state size
  int64_t value_width = 0;
  int64_t taps = 0;

  int64_t inner() const { return heads * value_width; }
  /// Of the values, the keys and the queries together.
  int64_t channels() const { return inner() + 2 * key_heads * key_width; }
  Shape state_shape() const { return {heads, key_width, value_width}; }
};

struct Mamba2Options {
  ScanSizes sizes;
  bool bias = false;  // of the projections
  bool filter_bias = true;
  float least_step = 0;
  float most_step = std::numeric_limits<float>::infinity();
  float epsilon = 1e-5f;
  int64_t state = 0;
};

/// Its parts are `in_proj`, `conv1d`, `norm` and `out_proj`, and its own weights `dt_bias`, `A_log` and `D`.
class Mamba2 {
 public:
  Mamba2(const Weights& weights, const Mamba2Options& options);

  Tensor operator()(const Tensor& x, const Batch& batch) const;
  StateSpec state_spec() const { return {{filter_.state_shape(), options_.sizes.state_shape()}}; }

 private:
  Tensor normalize_groups(const Tensor& y) const;

  Mamba2Options options_;
  Linear gate_;
  Linear input_;
  Linear steps_;
  CausalFilter filter_;
  SelectiveScan scan_;  // without what depends on the tokens
  Tensor norm_weight_;
  Tensor group_ones_;  // only with several groups
  Linear output_;
};

struct GatedDeltaNetOptions {
  ScanSizes sizes;
  bool tiled = false;  // as in GatedDeltaAttributes
  float epsilon = 1e-6f;
  int64_t state = 0;
};

/// Its parts are `in_proj_qkv`, `in_proj_z`, `in_proj_a`, `in_proj_b`, `conv1d`, `norm` and `out_proj`, and its own
/// weights `dt_bias` and `A_log`.
class GatedDeltaNet {
 public:
  GatedDeltaNet(const Weights& weights, const GatedDeltaNetOptions& options);

  Tensor operator()(const Tensor& x, const Batch& batch) const;
  StateSpec state_spec() const { return {{filter_.state_shape(), options_.sizes.state_shape()}}; }

 private:
  GatedDeltaNetOptions options_;
  Linear input_;
  Linear gate_;
  Linear steps_;
  Linear strengths_;
  CausalFilter filter_;
  GatedDelta delta_;  // without what depends on the tokens
  Linear output_;
};

}  // namespace treadle
