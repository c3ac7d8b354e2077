// How transformers names and arranges a family's weights: the way back from a checkpoint as models see it.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/models/config.h"
#include "treadle/nn/weights.h"

namespace treadle {

/// A tensor of a model that is being saved. Its values are computed when it is written.
struct PlannedTensor {
  Shape shape;
  DType dtype = DType::f32;  // that the file will have
  std::function<std::vector<float>()> values;
};

/// By name, without a prefix such as "model.".
using TensorPlan = std::map<std::string, PlannedTensor>;

/// Where a `Linear` lies in one of transformers' modules, which is what an adapter describes.
struct PublishedLinear {
  std::string module;  // without a prefix: "layers.0.self_attn.qkv_proj"
  int64_t out = 0;     // of the module
  /// The module's index for each of the layer's own.
  std::vector<int64_t> rows;
  std::vector<int64_t> columns;
};

struct PublishedForm {
  std::string prefix = "model.";  // of every name but the head's
  /// Undoes `adapt_safetensors`. Experts that it leaves stacked are then separated.
  std::function<void(const ModelConfig&, TensorPlan&)> tensors;
  /// Corrects a layer that is not the module of its own name, in its own order.
  std::function<void(const ModelConfig&, PublishedLinear&)> linear;
  bool transposed = false;  // its linear modules keep their weights as [in, out]
};

/// For the request of a linear layer's weight.
PublishedLinear published_linear(const ModelConfig& config, const WeightRequest& request);
/// The tensors that a model asked for, under the names and in the arrangement that transformers reads.
TensorPlan published_tensors(const ModelConfig& config, TensorPlan plan);

// The rest is for a family's `PublishedForm::tensors`.

/// A tensor's values, seen as an array of `sizes`, go to `first` plus their indices times `strides`.
struct PlacedTensor {
  PlannedTensor tensor;
  std::array<int64_t, 3> sizes;
  std::array<int64_t, 3> strides;
  int64_t first = 0;
};

PlannedTensor assemble(const Shape& shape, std::vector<PlacedTensor> parts);
/// [groups, 2 * rows, in], from two matrices of [groups * rows, in]: in each group, the first above the second.
PlannedTensor stack_pairs(const PlannedTensor& upper, const PlannedTensor& lower, int64_t groups);

PlannedTensor take_tensor(TensorPlan& plan, const std::string& name);
/// What precedes `ending` in each name that has it.
std::vector<std::string> stems_of(const TensorPlan& plan, std::string_view ending);
/// Replaces `part` in each name that holds it.
void rename_tensors(TensorPlan& plan, std::string_view part, std::string_view replacement);
/// Undoes `add_one`.
void subtract_one(PlannedTensor& tensor);

/// Gives each expert its own gate, up and down projections, with these names.
void separate_experts(TensorPlan& plan, const std::array<std::string_view, 3>& names);
/// Makes `experts.gate_up_proj` [experts, 2 * out, in] and `experts.down_proj` [experts, in, out].
void fuse_experts(TensorPlan& plan);

}  // namespace treadle
