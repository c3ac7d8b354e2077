#include "treadle/engine/speculation/lookup_drafter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_map>
#include <utility>

namespace treadle {
namespace {

/// One request's index. Its guess at every generated token is scored whether or not it was drafted, so its rates stay
/// current at no cost to the model.
class Lookup {
 public:
  explicit Lookup(int64_t prompt_tokens) : prompt_tokens_(prompt_tokens) {}

  void catch_up(std::span<const TokenId> tokens) {
    for (; indexed_ < std::ssize(tokens); ++indexed_) {
      const bool hit = match_.length > 0 && tokens[match_.next] == tokens[indexed_];
      if (match_.length > 0) rate_at(match_.length).add(hit);
      match_ = hit ? Match{match_.next + 1, match_.length + 1} : Match{};
      add(tokens.first(indexed_ + 1));
    }
  }

  std::vector<double> rates(int64_t most) {
    std::vector<double> rates;
    for (int64_t at = 0; match_.length > 0 && at < most; ++at) rates.push_back(rate_at(match_.length + at).value());
    return rates;
  }

  /// Where the match runs into the end of the tokens, it goes on in the draft.
  std::vector<TokenId> continuation(std::span<const TokenId> tokens, int64_t length) const {
    std::vector<TokenId> draft;
    draft.reserve(length);
    for (int64_t at = match_.next; at < match_.next + length; ++at) {
      draft.push_back(at < std::ssize(tokens) ? tokens[at] : draft[at - std::ssize(tokens)]);
    }
    return draft;
  }

 private:
  static constexpr int most_candidates = 32;
  static constexpr int64_t longest_compared = 32;

  struct Match {
    int64_t next = 0;    // the position of the guess
    int64_t length = 0;  // how many tokens before it equal the last ones
  };

  AcceptanceRate& rate_at(int64_t length) {
    const size_t kind = length < 4 ? length - 1 : std::bit_width(static_cast<uint64_t>(length));
    return rates_[std::min(kind, rates_.size() - 1)];
  }

  /// Indexes the last token, and after the prompt looks for a longer match that ends in it.
  void add(std::span<const TokenId> tokens) {
    const auto end = static_cast<int32_t>(tokens.size());
    const uint64_t pair = (end > 1 ? tokens[end - 2] + uint64_t{1} : 0) << 32 | static_cast<uint32_t>(tokens.back());
    earlier_ends_.push_back(std::exchange(pair_ends_[pair], end));
    const int32_t token_end = std::exchange(token_ends_[tokens.back()], end);
    if (end < prompt_tokens_ || match_.length >= longest_compared) return;

    int32_t candidate = earlier_ends_.back();
    for (int tried = 0; candidate > 0 && tried < most_candidates; ++tried, candidate = earlier_ends_[candidate - 1]) {
      consider(tokens, candidate);
    }
    if (token_end > 0) consider(tokens, token_end);
  }

  void consider(std::span<const TokenId> tokens, int64_t next) {
    const int64_t most = std::min(next, longest_compared);
    int64_t length = 0;
    while (length < most && tokens[next - 1 - length] == tokens[tokens.size() - 1 - length]) ++length;
    if (length > match_.length) match_ = {next, length};
  }

  int64_t prompt_tokens_;
  int64_t indexed_ = 0;
  Match match_;
  // Where each token and each pair of tokens last ended, and for each pair where it ended before that. 0 is nowhere.
  std::unordered_map<TokenId, int32_t> token_ends_;
  std::unordered_map<uint64_t, int32_t> pair_ends_;
  std::vector<int32_t> earlier_ends_;
  std::array<AcceptanceRate, 6> rates_ = {0.2, 0.35, 0.5, 0.65, 0.8, 0.9};  // for 1, 2, 3, 4-7, 8-15 and more tokens
};

class LookupDrafter final : public Drafter {
 public:
  std::vector<double> offer(Generation& generation, int64_t most) override {
    Lookup& lookup = lookups_.try_emplace(&generation, std::ssize(generation.result().prompt_tokens)).first->second;
    lookup.catch_up(generation.sequence().tokens);
    return lookup.rates(most);
  }

  bool draft(std::span<DraftOrder> orders) override {
    for (const DraftOrder& order : orders) {
      Sequence& sequence = order.generation->sequence();
      sequence.draft = lookups_.at(order.generation).continuation(sequence.tokens, order.length);
    }
    return true;
  }

  void observe(Generation& /*generation*/, const DraftCounts& /*counts*/) override {}
  void remove(Generation& generation) override { lookups_.erase(&generation); }

 private:
  std::unordered_map<const Generation*, Lookup> lookups_;
};

}  // namespace

std::unique_ptr<Drafter> make_lookup_drafter() { return std::make_unique<LookupDrafter>(); }

}  // namespace treadle
