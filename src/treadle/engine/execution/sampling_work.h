#pragma once

#include <span>
#include <vector>

#include "treadle/engine/sampler.h"

namespace treadle {

/// What is sampled from the first logit rows of a step.
struct SamplingWork {
  struct Row {
    const Sampler* sampler = nullptr;
    std::span<const TokenId> drafted;  // tokens before this one that the sampler has not accepted
    std::span<const uint32_t> mask;    // empty allows all
    int32_t probability_row = -1;      // of `draft_probabilities`, to receive its distribution; row 0 is a spare
  };

  /// A draft for `verify_draft`. It has a row for each token and one more.
  struct Verification {
    int32_t first_row = 0;
    std::span<const TokenId> draft;
    int32_t first_probability_row = 0;
  };

  std::vector<Row> rows;
  std::vector<Verification> verifications;
};

}  // namespace treadle
