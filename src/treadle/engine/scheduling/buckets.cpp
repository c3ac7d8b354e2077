#include "treadle/engine/scheduling/buckets.h"

#include <algorithm>
#include <bit>

namespace treadle {
namespace {

// So few tokens have kernels of their own. One sequence has more, so that its drafts need no second.
constexpr int64_t most_exact_tokens = 8;
constexpr int64_t most_exact_alone = 16;

int64_t round_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }

/// There are four sizes to each doubling, but they are no closer than 8 and no further apart than a product's tile.
int64_t grain_of(int64_t tokens) {
  return std::clamp<int64_t>(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(tokens))) / 8, 8, 128);
}

int64_t round_tokens(int64_t tokens) { return round_up(tokens, grain_of(tokens)); }

/// The larger a step, the less a spare sequence costs it.
int64_t round_sequences(int64_t tokens, int64_t sequences, int64_t most) {
  return sequences == 1 ? 1 : std::min(round_up(sequences, grain_of(tokens) / 2), most);
}

}  // namespace

BatchShape bucket_of(const BatchShape& shape, const BucketLimits& limits) {
  const auto [tokens, sequences, logit_rows] = shape;
  if (tokens <= (sequences == 1 ? most_exact_alone : most_exact_tokens)) return shape;
  const bool decodes = tokens == sequences;
  const int64_t places =
      decodes ? std::min(round_tokens(tokens), limits.sequences) : round_sequences(tokens, sequences, limits.sequences);
  const int64_t rows = logit_rows <= places ? places : round_tokens(logit_rows);
  if (decodes) return {places, places, rows};
  if (sequences == places && tokens == round_tokens(tokens)) return {tokens, sequences, rows};

  const int64_t added = places + 1 - sequences;
  const int64_t total = round_tokens(tokens + added);
  if (total - tokens > added * limits.context) return shape;
  return {total, sequences + added, rows};
}

int64_t padded_sequences(int64_t tokens, int64_t sequences, int64_t most_sequences) {
  return sequences <= 1 ? 0 : round_sequences(tokens, sequences, most_sequences) + 1;
}

}  // namespace treadle
