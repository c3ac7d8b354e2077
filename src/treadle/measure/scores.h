#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "treadle/text/tokenizer.h"

namespace treadle {

/// How closely a model follows a reference model.
struct Agreement {
  double kl_divergence = 0;   // the mean of KL(reference || model), in nats
  double top1_agreement = 0;  // the share of positions where both rank the same token first
  double reference_perplexity = 0;
};

/// Running means over positions, in float64. Logits that are not finite are an error.
class Scores {
 public:
  /// `next` is the token that followed. `reference` is empty or as wide as `logits`, at every position alike.
  void add(std::span<const float> logits, TokenId next, std::span<const float> reference = {});

  int64_t positions() const { return positions_; }
  double perplexity() const;
  /// Nothing where no reference was given.
  std::optional<Agreement> agreement() const;

 private:
  int64_t positions_ = 0;
  bool compared_ = false;
  double surprise_ = 0;  // this and the next two are sums, in nats
  double reference_surprise_ = 0;
  double divergence_ = 0;
  int64_t same_first_ = 0;
};

}  // namespace treadle
