#include "treadle/engine/speculation/controller.h"

#include <algorithm>
#include <tuple>

namespace treadle {
namespace {

constexpr double least_gain = 1.03;    // that is worth the risk of a wrong estimate
constexpr double least_chance = 0.02;  // of a token that is worth a thought
constexpr double probe_share = 0.005;  // of the time without drafts
constexpr int64_t least_steps_between_probes = 16;
constexpr int64_t most_steps_between_rests = 81;

/// One more token for a sequence's draft. Its chance, the running product of the rates, is what it adds to that
/// sequence's `expected_tokens`.
struct Candidate {
  double chance = 0;
  int64_t depth = 0;
  size_t sequence = 0;
};

std::vector<Candidate> likeliest_first(std::span<const std::vector<double>> rates) {
  std::vector<Candidate> candidates;
  for (size_t sequence = 0; sequence < rates.size(); ++sequence) {
    Candidate next = {.chance = 1, .sequence = sequence};
    for (const double rate : rates[sequence]) {
      next.chance *= rate;
      if (++next.depth > 1 && next.chance < least_chance) break;
      candidates.push_back(next);
    }
  }
  std::ranges::sort(candidates, {},
                    [](const Candidate& one) { return std::tuple(-one.chance, one.depth, one.sequence); });
  return candidates;
}

/// Each size of step is a program to capture, so there are few.
bool is_round(int64_t tokens) { return tokens <= 4 || tokens % (tokens <= 8 ? 2 : 4) == 0; }

}  // namespace

std::vector<int64_t> Controller::choose(std::span<const std::vector<double>> rates) const {
  std::vector<int64_t> lengths(rates.size());
  const std::vector<Candidate> candidates = likeliest_first(rates);
  if (candidates.empty() || should_rest()) return lengths;

  const int64_t sequences = std::ssize(rates);
  const double plain_cost = cost_.relative(sequences);
  double best_gain = should_probe() ? 0 : least_gain;
  int64_t best_count = 0;
  auto expected = static_cast<double>(sequences);
  int64_t depth = 0;
  for (int64_t count = 1; count <= std::ssize(candidates); ++count) {
    expected += candidates[count - 1].chance;
    depth = std::max(depth, candidates[count - 1].depth);
    if (!is_round(sequences + count)) continue;
    const double cost = cost_.relative(sequences + count) / plain_cost + static_cast<double>(depth) * draft_cost_;
    const double gain = expected / static_cast<double>(sequences) / cost;
    if (gain <= best_gain) continue;
    best_gain = gain;
    best_count = count;
  }
  for (int64_t index = 0; index < best_count; ++index) ++lengths[candidates[index].sequence];
  return lengths;
}

/// Without drafts, nothing would show that they have begun to pay.
bool Controller::should_probe() const { return plain_steps_ >= least_steps_between_probes && debt_ms_ <= 0; }

/// Without a plain step now and then, nothing would show what drafts cost.
bool Controller::should_rest() const { return drafting_steps_ >= steps_between_rests_; }

void Controller::observe(const DecodeTiming& step, const DraftTiming& drafting) {
  if (step.is_typical) cost_.observe(step.sequences, step.tokens, step.duration_ms - drafting.duration_ms);
  if (drafting.depth == 0) {
    if (step.is_typical && should_rest())
      steps_between_rests_ = std::min(3 * steps_between_rests_, most_steps_between_rests);
    if (step.is_typical) drafting_steps_ = 0;
    ++plain_steps_;
    debt_ms_ -= probe_share * step.duration_ms;
    return;
  }
  if (step.is_typical) ++drafting_steps_;
  plain_steps_ = 0;
  const double plain_ms = cost_.milliseconds(step.sequences);
  debt_ms_ = step.duration_ms - plain_ms;
  if (drafting.is_typical && plain_ms > 0) {
    const double cost = drafting.duration_ms / static_cast<double>(drafting.depth) / plain_ms;
    draft_cost_ += (cost - draft_cost_) / static_cast<double>(std::min<int64_t>(++draft_timings_, 8));
  }
}

}  // namespace treadle
