// Which weights leave a device that is too small for a model.
#pragma once

#include <map>
#include <set>
#include <string>

#include "treadle/nn/weights.h"

namespace treadle {

/// The weights that move together: a table, a layer's experts, an MLP or a linear layer.
struct ModelPart {
  static ModelPart of(const WeightRequest& request);

  Mobility mobility = Mobility::fixed;
  std::string path;

  auto operator<=>(const ModelPart&) const = default;
};

/// A model's parts, and those of them that have left.
class Split {
 public:
  /// Counts a weight, in the order of loading.
  void add(const WeightRequest& request, uint64_t bytes);

  /// Moves whole parts until at least `bytes` have left, or all that can. Those of which a token reads least go first,
  /// and among equals the later layers'.
  void move(uint64_t bytes);

  bool has_moved(const WeightRequest& request) const { return moved_.contains(ModelPart::of(request)); }
  uint64_t moved_bytes() const { return moved_bytes_; }
  /// "the embedding and the experts of 31 of 48 layers"
  std::string describe_moved() const;

 private:
  struct Size {
    uint64_t bytes = 0;
    size_t place = 0;
  };

  std::map<ModelPart, Size> parts_;
  std::set<ModelPart> moved_;
  uint64_t moved_bytes_ = 0;
};

}  // namespace treadle
