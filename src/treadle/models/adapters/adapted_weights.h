#pragma once

#include <string>
#include <vector>

#include "treadle/models/adapters/adapter.h"
#include "treadle/models/checkpoint_weights.h"

namespace treadle {

/// Checks that each adapter fits a model's layers, without reading a weight, and returns their bytes together.
uint64_t check_adapters(const Checkpoint& checkpoint, const std::vector<Adapter>& adapters);

/// A checkpoint whose linear layers have frozen adapters, which must outlive it.
class AdaptedWeights : public CheckpointWeights {
 public:
  AdaptedWeights(const Checkpoint& checkpoint, Backend& backend, std::optional<quant::Mix> quantize,
                 const std::vector<Adapter>& adapters)
      : CheckpointWeights(checkpoint, backend, quantize), adapters_(adapters) {}

  std::vector<LowRank> adapt(const WeightRequest& request, const Tensor& weight) override;

 private:
  const std::vector<Adapter>& adapters_;
};

}  // namespace treadle
