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
  /// Standard errors, as for `Scores::perplexity_error`.
  std::optional<double> kl_divergence_error;
  std::optional<double> top1_agreement_error;
  std::optional<double> reference_perplexity_error;
};

/// Running means over positions, in float64. Logits that are not finite are an error.
class Scores {
 public:
  /// `next` is the token that followed. `reference` is empty or as wide as `logits`, at every position alike.
  void add(std::span<const float> logits, TokenId next, std::span<const float> reference = {});

  int64_t positions() const { return surprise_.count; }
  double perplexity() const;
  /// Its standard error, with the positions taken as independent. Nothing for fewer than two.
  std::optional<double> perplexity_error() const { return surprise_.error_of_exponential(); }
  /// Nothing where no reference was given.
  std::optional<Agreement> agreement() const;

 private:
  struct Mean {
    int64_t count = 0;
    double sum = 0;
    double value = 0;
    double squares = 0;  // the sum of the squared distances from it

    void add(double x);
    std::optional<double> error() const;
    std::optional<double> error_of_exponential() const;
  };

  Mean surprise_;  // this and the next two are in nats
  Mean reference_surprise_;
  Mean divergence_;
  Mean same_first_;
};

}  // namespace treadle
