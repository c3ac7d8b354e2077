#include "treadle/train/data/packing.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/ops/training/linear_cross_entropy.h"

namespace treadle::train {
namespace {

/// The same with every standard library, which std::shuffle is not.
void shuffle(Indices& items, uint64_t key) {
  for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[scramble(key + i) % i]);
}

void sort_longest_first(const Corpus& corpus, Indices& samples) {
  std::ranges::sort(samples, {}, [&](int64_t index) { return std::pair(-corpus.rows(index), index); });
}

Indices record_at(const Corpus& corpus, int64_t first) {
  Indices samples = {first};
  while (++first < corpus.size() && corpus.continues_record(first)) samples.push_back(first);
  return samples;
}

}  // namespace

int64_t total_rows(const Corpus& corpus, std::span<const int64_t> samples) {
  int64_t total = 0;
  for (const int64_t index : samples) total += corpus.rows(index);
  return total;
}

int64_t total_targets(const Corpus& corpus, std::span<const int64_t> samples) {
  int64_t total = 0;
  for (const int64_t index : samples) total += corpus.targets(index);
  return total;
}

Split split_corpus(const Corpus& corpus, std::optional<double> fraction) {
  Indices records;
  for (int64_t index = 0; index < corpus.size(); ++index) {
    if (index == 0 || !corpus.continues_record(index)) records.push_back(index);
  }
  shuffle(records, 0);
  int64_t wanted = std::ssize(records) / 20;
  if (fraction) wanted = *fraction == 0 ? 0 : std::max<int64_t>(1, std::llround(*fraction * records.size()));
  if (wanted >= std::ssize(records)) {
    fail(ErrorKind::invalid_argument, "--held-out {} leaves none of the {} records to train on. Lower it, or use 0.",
         fraction.value_or(0), records.size());
  }

  Split split;
  int64_t held_rows = 0;
  for (const int64_t first : records) {
    const Indices samples = record_at(corpus, first);
    const int64_t rows = total_rows(corpus, samples);
    const bool held = wanted > 0 && (fraction || held_rows + rows <= default_held_out_rows);
    Indices& side = held ? split.held_out : split.training;
    side.insert(side.end(), samples.begin(), samples.end());
    wanted -= held;
    held_rows += held ? rows : 0;
  }
  return split;
}

StepOrder::StepOrder(const Corpus& corpus, Indices samples, int64_t step_rows, uint64_t seed)
    : corpus_(corpus), samples_(std::move(samples)), step_rows_(step_rows), seed_(seed) {}

Indices StepOrder::next() {
  if (place_ == 0) shuffle(samples_, Digest().add(seed_).add(epoch_).value());
  Indices step;
  for (int64_t rows = 0; place_ < samples_.size(); ++place_) {
    rows += corpus_.rows(samples_[place_]);
    if (rows > step_rows_ && !step.empty()) return step;
    step.push_back(samples_[place_]);
  }
  place_ = 0;
  ++epoch_;
  return step;
}

Indices share_of_rank(const Corpus& corpus, Indices samples, int rank, int ranks) {
  sort_longest_first(corpus, samples);
  std::vector<int64_t> loads(ranks);
  Indices share;
  for (const int64_t index : samples) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += corpus.rows(index);
    if (lightest - loads.begin() == rank) share.push_back(index);
  }
  return share;
}

void Pack::add(const Sample& sample) {
  for (size_t i = 0; i + 1 < sample.tokens.size(); ++i) {
    if (sample.learned[i + 1]) {
      target_rows.push_back(static_cast<int32_t>(tokens.size()));
      targets.push_back(sample.tokens[i + 1]);
    }
    tokens.push_back(sample.tokens[i]);
    positions.push_back(static_cast<int32_t>(i));
  }
  sequence_starts.push_back(static_cast<int32_t>(tokens.size()));
}

Pack padded(Pack pack) {
  const auto round_up = [](size_t count, size_t unit) { return (count + unit - 1) / unit * unit; };
  const size_t tokens = round_up(pack.tokens.size(), std::max<size_t>(std::bit_floor(pack.tokens.size()) / 8, 128));
  const size_t sequences = std::bit_ceil(pack.sequence_starts.size() - (tokens > pack.tokens.size() ? 0 : 1));
  const size_t targets = round_up(pack.targets.size(), std::max<size_t>(tokens / 4, 1));
  pack.tokens.resize(tokens);
  pack.positions.resize(tokens);
  pack.sequence_starts.resize(sequences + 1, static_cast<int32_t>(tokens));
  pack.target_rows.resize(targets);
  pack.targets.resize(targets, ignored_target);
  return pack;
}

std::vector<Pack> pack_samples(const Corpus& corpus, Indices samples, int64_t most_rows) {
  sort_longest_first(corpus, samples);
  std::vector<Pack> packs;
  for (const int64_t index : samples) {
    const auto has_room = [&](const Pack& pack) { return std::ssize(pack.tokens) + corpus.rows(index) <= most_rows; };
    const auto found = std::ranges::find_if(packs, has_room);
    (found != packs.end() ? *found : packs.emplace_back()).add(corpus.sample(index));
  }
  return packs;
}

}  // namespace treadle::train
