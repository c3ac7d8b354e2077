#include "treadle/engine/speculation/speculation.h"

#include <algorithm>
#include <utility>

#include "treadle/engine/speculation/lookup_drafter.h"
#include "treadle/engine/speculation/model_drafter.h"

namespace treadle {

Speculation::Speculation(const LoadedModel& model, const Capacity& capacity, const DraftOptions& options)
    : options_(options) {
  if (!options.enabled || !model.model->generates()) return;
  drafter_ = options.model ? make_model_drafter(model, capacity, options) : make_lookup_drafter();
  if (capacity.state_slots > 0) options_.most_tokens = std::min(options.most_tokens, capacity.draft_slots);
}

std::vector<DraftOrder> Speculation::order(std::span<Generation* const> decoding, bool only_decodes) {
  // A step with a prompt in it has no arithmetic to spare.
  if (!drafter_ || (options_.adaptive && !only_decodes)) return {};
  std::vector<std::vector<double>> rates;
  std::vector<int64_t> lengths;
  for (Generation* generation : decoding) {
    const int64_t room = generation->sequence().limit - generation->sequence().length();
    rates.push_back(drafter_->offer(*generation, std::min(options_.most_tokens, room)));
    lengths.push_back(std::ssize(rates.back()));
  }
  if (options_.adaptive) lengths = controller_.choose(rates);
  std::vector<DraftOrder> orders;
  for (size_t index = 0; index < decoding.size(); ++index) {
    if (lengths[index] > 0) orders.push_back({.generation = decoding[index], .length = lengths[index]});
  }
  return orders;
}

bool Speculation::would_draft(std::span<Generation* const> decoding, bool only_decodes) {
  return !order(decoding, only_decodes).empty();
}

std::vector<DraftOrder> Speculation::draft(std::span<Generation* const> decoding, bool only_decodes) {
  std::vector<DraftOrder> orders = order(decoding, only_decodes);
  drafting_ = {};
  if (orders.empty()) return orders;
  const double start_ms = now_ms();
  const bool is_typical = drafter_->draft(orders);
  drafting_ = {.depth = std::ranges::max(orders, {}, &DraftOrder::length).length,
               .duration_ms = now_ms() - start_ms,
               .is_typical = is_typical};
  return orders;
}

void Speculation::observe_step(const DecodeTiming& timing) {
  if (drafter_) controller_.observe(timing, std::exchange(drafting_, {}));
}

void Speculation::observe_tokens(Generation& generation, const DraftCounts& counts) {
  if (drafter_) drafter_->observe(generation, counts);
}

void Speculation::remove(Generation& generation) {
  if (drafter_) drafter_->remove(generation);
}

}  // namespace treadle
