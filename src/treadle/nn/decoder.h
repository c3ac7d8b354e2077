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
  std::vector<CacheSpec> cache_specs() const override;
  std::vector<StateSpec> state_specs() const override;
  int64_t vocabulary() const override { return parts_.tokens.vocabulary; }
  int64_t trained_length() const override { return parts_.trained_length; }

 protected:
  const Block& block(int layer) const { return *parts_.blocks[layer]; }
  /// The stream before the first block, and the logits of the stream after the last.
  Tensor embed(const Batch& batch) const;
  Tensor logits(const Tensor& x, const Batch& batch) const;

 private:
  Parts parts_;
};

}  // namespace treadle
