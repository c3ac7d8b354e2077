#pragma once

#include <map>

#include "treadle/nn/initializers.h"
#include "treadle/nn/weights.h"

namespace treadle {

/// The source of a network that is trained from the start. Each weight is plain f32, a leaf of the gradient tape if it
/// learns, and depends only on the seed, its name and its shape. Asking for a name again gives the same tensor.
class NewParameters : public WeightSource {
 public:
  /// Biases start at 0 and the weights of norms at 1, whatever the initializer.
  explicit NewParameters(Backend& backend, uint64_t seed = 0,
                         Initializer initializer = initializers::kaiming_uniform());

  bool has(const std::string& name) const override { return tensors_.contains(name); }
  Tensor load(const WeightRequest& request) override;
  Tensor constant(const std::vector<float>& values) override;

  /// By name. Those that do not learn, such as running statistics, do not require a gradient.
  const std::map<std::string, Tensor>& tensors() const { return tensors_; }

 private:
  std::shared_ptr<Backend> backend_;
  uint64_t seed_;
  Initializer initializer_;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace treadle
