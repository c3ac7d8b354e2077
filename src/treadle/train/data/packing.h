// Which samples are held out, which make up each step, and how they are shared out and packed.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "treadle/train/data/corpus.h"

namespace treadle::train {

/// Places in a corpus.
using Indices = std::vector<int64_t>;

int64_t total_rows(const Corpus& corpus, std::span<const int64_t> samples);
int64_t total_targets(const Corpus& corpus, std::span<const int64_t> samples);

struct Split {
  Indices training;
  Indices held_out;
};

/// Holds out that fraction of the records, each as a whole, and the same ones whatever the seed. Without a fraction it
/// is a twentieth, but no more than `default_held_out_rows`.
Split split_corpus(const Corpus& corpus, std::optional<double> fraction);
inline constexpr int64_t default_held_out_rows = 8192;

/// The samples of one step after another. Each epoch has its own order, and ends with a step that may be smaller.
class StepOrder {
 public:
  /// A step has as many samples as fit in `step_rows`, and at least one.
  StepOrder(const Corpus& corpus, Indices samples, int64_t step_rows, uint64_t seed);

  Indices next();
  /// The epochs that are complete.
  int64_t epochs() const { return epoch_; }

 private:
  Corpus corpus_;
  Indices samples_;
  int64_t step_rows_;
  uint64_t seed_;
  int64_t epoch_ = 0;
  size_t place_ = 0;
};

/// One rank's part of the samples, which leaves the ranks about equally many rows. It may be empty.
Indices share_of_rank(const Corpus& corpus, Indices samples, int rank, int ranks);

/// Samples end to end, with no padding: the values of one `Batch`.
struct Pack {
  std::vector<int32_t> tokens;
  std::vector<int32_t> positions;
  std::vector<int32_t> sequence_starts = {0};
  std::vector<int32_t> target_rows;  // the rows whose next token is learned
  std::vector<int32_t> targets;      // those tokens

  void add(const Sample& sample);
};

/// The pack with one of a few sizes, and the same loss and gradients: a last sequence of zeros that learns nothing,
/// then empty ones, and targets that are ignored. It gains less than an eighth of its tokens, or than 128.
Pack padded(Pack pack);

/// Few packs of at most `most_rows`; a longer sample has one to itself.
std::vector<Pack> pack_samples(const Corpus& corpus, Indices samples, int64_t most_rows);

}  // namespace treadle::train
