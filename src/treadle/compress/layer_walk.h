// Runs all packs through one layer before any goes on to the next, so that one layer's weights are in memory.
#pragma once

#include <functional>
#include <map>

#include "treadle/compress/samples.h"
#include "treadle/compress/script.h"

namespace treadle::compress {

class LayerWalk {
 public:
  /// A use's tensors last only as long as the call.
  using Observer = std::function<void(const Use&)>;

  /// The model must outlive it. `on_pack` is called each time that a pack has passed a layer.
  LayerWalk(const LazyModel& model, const Packs& packs, Direction direction, std::function<void()> on_pack);

  bool is_done() const { return places_[0] == scripts_[0].size(); }
  /// The share of the actions that are behind it.
  double progress() const { return static_cast<double>(places_[0]) / static_cast<double>(scripts_[0].size()); }
  /// The first pack's, which differs from the others' only in its sizes.
  const Script& script() const { return scripts_[0]; }

  /// Passes the next layer, and returns its number.
  int advance(const Observer& observe);

 private:
  void perform(Action& action, const Observer& observe);
  void look_up(const Node& node, const Matrix& table) const;
  void pass_head_backward(const Node& node, const Use& use, const Observer& observe);
  void allocate(const Tensor& tensor);
  void release(Storage& storage);

  const LazyModel& model_;
  std::function<void()> on_pack_;
  std::vector<Script> scripts_;
  std::vector<size_t> places_;
  Tensor head_;                                           // repacked, while a backward pass is there
  std::multimap<size_t, std::shared_ptr<Buffer>> spare_;  // by size
};

}  // namespace treadle::compress
