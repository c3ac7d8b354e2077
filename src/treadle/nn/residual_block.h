#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "treadle/nn/decoder.h"

namespace treadle {

/// A layer that mixes tokens, such as attention or a scan: any class with this call and, if it keeps anything, with
/// `cache_spec()` or `state_spec()`.
class Mixer {
 public:
  template <class Layer>
  Mixer(Layer layer) {
    if constexpr (requires { layer.cache_spec(); }) cache_ = layer.cache_spec();
    if constexpr (requires { layer.state_spec(); }) state_ = layer.state_spec();
    forward_ = std::move(layer);
  }

  /// [tokens, hidden] to the same.
  Tensor operator()(const Tensor& x, const Batch& batch) const { return forward_(x, batch); }
  CacheSpec cache_spec() const { return cache_; }
  StateSpec state_spec() const { return state_; }

 private:
  CacheSpec cache_;
  StateSpec state_;
  std::function<Tensor(const Tensor&, const Batch&)> forward_;
};

/// A layer that takes each token by itself, such as an MLP or experts: [tokens, hidden] to the same.
using FeedForward = std::function<Tensor(const Tensor&, const Batch&)>;

/// h = x + scale * mixer(norm(x)), and then the same with the MLP. Each norm may be absent.
class ResidualBlock : public Block {
 public:
  struct Parts {
    std::optional<Norm> mixer_norm;
    Mixer mixer;
    std::optional<Norm> mlp_norm;
    FeedForward mlp;                        // empty in a block that has none
    std::optional<Norm> mixer_output_norm;  // Gemma also normalizes what each half adds
    std::optional<Norm> mlp_output_norm;
    float scale = 1;
  };

  explicit ResidualBlock(Parts parts) : parts_(std::move(parts)) {}

  Tensor forward(const Tensor& x, const Batch& batch) const override;
  CacheSpec cache_spec() const override { return parts_.mixer.cache_spec(); }
  StateSpec state_spec() const override { return parts_.mixer.state_spec(); }

 private:
  Parts parts_;
};

}  // namespace treadle
