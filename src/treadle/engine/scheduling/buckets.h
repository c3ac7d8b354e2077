// The few shapes to which a GPU's steps are padded, so that their programs are captured once and then replayed.
#pragma once

#include <cstdint>

namespace treadle {

struct BatchShape {
  int64_t tokens = 0;
  int64_t sequences = 0;
  int64_t logit_rows = 0;

  bool operator==(const BatchShape&) const = default;
};

struct BucketLimits {
  int64_t sequences = 0;  // the most that a step has before it is padded
  int64_t context = 0;    // the most tokens in a sequence, also in one of padding
};

/// The shape to run in place of `shape`. Padding comes as further sequences, each of at least one token, so the result
/// may have one more than the limit.
BatchShape bucket_of(const BatchShape& shape, const BucketLimits& limits);

/// How many sequences a step of that many tokens is padded to, at most. Its prompts must leave a token to each.
int64_t padded_sequences(int64_t tokens, int64_t sequences, int64_t most_sequences);

}  // namespace treadle
