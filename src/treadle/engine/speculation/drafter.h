#pragma once

#include <span>
#include <vector>

#include "treadle/engine/generation.h"

namespace treadle {

struct DraftOrder {
  Generation* generation = nullptr;
  int64_t length = 0;
  /// Set by a drafter that has drawn the tokens, and kept their distributions from this row of `probabilities()` on.
  int32_t first_probability_row = -1;
};

/// Guesses how requests go on.
class Drafter {
 public:
  virtual ~Drafter() = default;

  /// For each token that it could draft now, up to `most`: the chance that it is accepted if those before it are.
  virtual std::vector<double> offer(Generation& generation, int64_t most) = 0;
  /// Sets each sequence's draft to at most the ordered length. Returns whether that took as long as it usually will.
  virtual bool draft(std::span<DraftOrder> orders) = 0;
  /// Called when a step has added tokens to a request, with or without a draft.
  virtual void observe(Generation& generation, const DraftCounts& counts) = 0;
  virtual void remove(Generation& generation) = 0;

  /// f32 [rows, vocabulary], or undefined.
  virtual Tensor probabilities() const { return {}; }
};

/// How often a guess has been right, lately.
class AcceptanceRate {
 public:
  AcceptanceRate(double prior) : prior_(prior) {}

  double value() const { return (hits_ + prior_weight * prior_) / (guesses_ + prior_weight); }
  void add(bool hit) {
    hits_ = hits_ * memory + (hit ? 1 : 0);
    guesses_ = guesses_ * memory + 1;
  }

 private:
  static constexpr double prior_weight = 4;  // as that many guesses
  static constexpr double memory = 0.98;

  double prior_;
  double hits_ = 0;
  double guesses_ = 0;
};

}  // namespace treadle
