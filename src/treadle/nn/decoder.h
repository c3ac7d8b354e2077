#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "treadle/nn/embedding.h"
#include "treadle/nn/model.h"
#include "treadle/nn/norm.h"

namespace treadle {

/// One layer of a decoder.
class Block {
 public:
  virtual ~Block() = default;

  /// The residual stream, f32 [tokens, hidden], after this layer.
  virtual Tensor forward(const Tensor& x, const Batch& batch) const = 0;
  virtual CacheSpec cache_spec() const { return {}; }
  virtual StateSpec state_spec() const { return {}; }
};

/// A model's two ends: from token ids, and to logits.
struct TokenLayers {
  struct Options {
    int64_t vocabulary = 0;
    int64_t hidden = 0;
    bool tied = false;
  };

  /// Tied layers share one matrix, unless the source holds one for each.
  static TokenLayers load(const Weights& embedding, const Weights& head, const Options& options);

  Embedding embedding;
  Linear head;
  int64_t vocabulary = 0;
};

/// The numbers by which some families scale a model's two ends.
struct EndScales {
  float embedding = 1;
  float logits = 1;
  float logit_cap = 0;  // a scaled logit x becomes logit_cap * tanh(x / logit_cap); 0 is none
};

/// The stack that language models share: an embedding, blocks, a norm and a head.
class Decoder : public Model {
 public:
  struct Parts {
    TokenLayers tokens;
    std::optional<Embedding> positions;          // added to the tokens' embeddings
    std::vector<std::unique_ptr<Block>> blocks;  // block i declares cache i and state i
    Norm norm;
    int64_t trained_length = 0;
    EndScales scales;
  };

  explicit Decoder(Parts parts);

  Tensor forward(const Batch& batch) const override;
  ModelLoss loss(const Batch& batch, const Tensor& targets, const LossOptions& options = {}) const override;
  std::vector<CacheSpec> cache_specs() const override;
  std::vector<StateSpec> state_specs() const override;
  int64_t vocabulary() const override { return parts_.tokens.vocabulary; }
  int64_t trained_length() const override { return parts_.trained_length; }

 protected:
  /// What every layer gets beside the stream, given the stream before the first. Most families have nothing.
  virtual Tensor side_input(const Tensor& /*embedded*/, const Batch& /*batch*/) const { return {}; }
  /// The stream after one layer. By default it is that block's result.
  virtual Tensor run_layer(int layer, const Tensor& x, const Tensor& side, const Batch& batch) const;

 private:
  /// The stream after a layer, with its routers' losses and the keys that later layers read.
  struct Stream;

  Tensor embed(const Batch& batch) const;
  Stream run_layers(const Batch& batch, const std::optional<LossOptions>& training) const;
  void advance(Stream& stream, int layer, const Batch& batch, const std::optional<LossOptions>& training) const;
  /// The normalized rows whose logits are wanted.
  Tensor head_input(const Tensor& x, const Batch& batch) const;

  Parts parts_;
};

}  // namespace treadle
