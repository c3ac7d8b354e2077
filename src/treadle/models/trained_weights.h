// Weight sources whose tensors training changes, and which tell afterwards what those have become.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "treadle/models/adapters/adapter.h"
#include "treadle/models/checkpoint_weights.h"
#include "treadle/models/trainable.h"

namespace treadle {

/// Every weight as a parameter in plain f32.
class TrainedWeights : public CheckpointWeights {
 public:
  TrainedWeights(const Checkpoint& checkpoint, Backend& backend) : CheckpointWeights(checkpoint, backend, {}) {}

  Tensor load(const WeightRequest& request) override;
  OrderedMatrix load_ordered(const WeightRequest& request) override { return {.weight = load(request)}; }

  std::vector<ModelParameter> parameters() const;
  /// It reads the values when they are written, and may outlive this.
  TensorPlan plan() const;

 private:
  std::vector<ModelParameter> loaded_;   // also those that do not learn
  std::map<std::string, Shape> shapes_;  // of the whole tensors
};

/// The parameters of an adapter in training, layer by layer.
struct TrainedAdapter {
  struct Layer {
    PublishedLinear linear;
    LowRank term;
  };

  /// With the values that the parameters have now.
  Adapter current() const;

  Adapter start;
  std::vector<Layer> layers;
  std::vector<ModelParameter> parameters;
};

/// Frozen weights, with the layers of an adapter as parameters. The adapter must outlive it.
class LoraWeights : public CheckpointWeights {
 public:
  LoraWeights(const Checkpoint& checkpoint, Backend& backend, std::optional<quant::Mix> quantize,
              TrainedAdapter& adapter)
      : CheckpointWeights(checkpoint, backend, quantize), adapter_(adapter) {}

  std::vector<LowRank> adapt(const WeightRequest& request, const Tensor& weight) override;

 private:
  TrainedAdapter& adapter_;
};

}  // namespace treadle
