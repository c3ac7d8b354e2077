// Where a module's weights come from. A constructor asks for each by name and shape.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "treadle/core/backend.h"
#include "treadle/ops/linalg/low_rank.h"

namespace treadle {

/// What a weight holds before any training.
enum class Initial { random, ones, zeros };

/// The indices from `begin` up to `end` of the first dimension.
struct RowRange {
  int64_t begin = 0;
  int64_t end = 0;
};

/// Which kind of layer will go to a weight that is on another device. A device that is too small gives the kinds up in
/// this order. The layers of one MLP, or of one set of experts, are siblings.
enum class Mobility { table, experts, mlp, linear, fixed };

struct WeightRequest {
  std::string name;  // "layers.0.mlp.up_proj.weight"
  Shape shape;       // of the whole stored tensor
  WeightUse use = WeightUse::values;
  Initial initial = Initial::random;
  std::optional<RowRange> rows;  // takes one part of a fused tensor
  bool keeps_format = false;     // quantizing at load passes it by
  Mobility mobility = Mobility::fixed;
  bool learned = true;  // false where no gradient reaches it, so that training leaves it as it is
};

/// A matrix whose columns may be in another order than its input's, as GPTQ's activation order needs.
struct OrderedMatrix {
  Tensor weight;
  /// i32 [layers, the weight's width]: the input that each column multiplies, for each layer of a stack. An input may
  /// come twice. Undefined for the input's own order.
  Tensor columns;
};

/// A checkpoint in any format, or an initializer. A source that only checks and measures a model returns undefined
/// tensors, so a constructor keeps what it gets and never reads it.
class WeightSource {
 public:
  virtual ~WeightSource() = default;

  /// Whether a weight that a model can do without is there.
  virtual bool has(const std::string& name) const = 0;
  virtual Tensor load(const WeightRequest& request) = 0;
  /// `load`, for a layer that can reorder its input. Such a matrix may be far smaller than in its own order.
  virtual OrderedMatrix load_ordered(const WeightRequest& request) { return {.weight = load(request)}; }
  /// Values that follow from the configuration, as f32 [count].
  virtual Tensor constant(const std::vector<float>& values) = 0;
  /// What each adapter adds to the linear layer whose `weight` that request gave. Empty where none adds anything.
  virtual std::vector<LowRank> adapt(const WeightRequest& /*request*/, const Tensor& /*weight*/) { return {}; }
};

/// The weights of one module: a source, and the module's path in it. The source must outlive it.
class Weights {
 public:
  explicit Weights(WeightSource& source) : source_(&source) {}

  /// Those of a part: `weights / "layers" / 3 / "mlp"`.
  Weights operator/(std::string_view name) const;
  Weights operator/(int64_t index) const { return *this / std::to_string(index); }

  bool has(std::string_view name) const { return source_->has((*this / name).path_); }
  /// The request's name is relative to this module.
  Tensor load(WeightRequest request) const;
  OrderedMatrix load_ordered(WeightRequest request) const;
  Tensor constant(const std::vector<float>& values) const { return source_->constant(values); }
  std::vector<LowRank> adapt(WeightRequest request, const Tensor& weight) const;

 private:
  WeightSource* source_;
  std::string path_;
};

}  // namespace treadle
