#include "treadle/engine/speculation/model_drafter.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/engine/execution/capacity.h"
#include "treadle/engine/execution/runner.h"
#include "treadle/engine/model_text.h"
#include "treadle/engine/scheduling/scheduler.h"

namespace treadle {
namespace {

constexpr int32_t probability_rows = 65;  // the spare, and the longest draft

/// GGUF files name the ids that only round a vocabulary up.
bool is_padding(const Tokenizer& tokenizer, TokenId id) {
  return id >= tokenizer.size() || tokenizer.piece(id).empty() || tokenizer.piece(id).starts_with("[PAD");
}

std::string describe_token(const Tokenizer& tokenizer, TokenId id) {
  return id < tokenizer.size() ? formatted("{:?}", tokenizer.piece(id)) : "missing";
}

const LoadedModel& checked_draft(const LoadedModel& target, const LoadedModel& draft) {
  if (!draft.model || !draft.text || draft.backend != target.backend) {
    fail(ErrorKind::invalid_argument, "The draft model {} must be loaded on the backend of {}.", draft.name,
         target.name);
  }
  require_generator(draft);
  const std::optional<Tokenizer>& own = draft.text->tokenizer;
  const std::optional<Tokenizer>& wanted = target.text->tokenizer;
  if (own.has_value() != wanted.has_value()) {
    fail(ErrorKind::invalid_argument, "{} cannot draft for {}: only one of them has a tokenizer.", draft.name,
         target.name);
  }
  for (TokenId id = 0; own && wanted && id < std::max(own->size(), wanted->size()); ++id) {
    if (is_padding(*own, id) && is_padding(*wanted, id)) continue;
    if (id < std::min(own->size(), wanted->size()) && own->piece(id) == wanted->piece(id)) continue;
    fail(ErrorKind::invalid_argument,
         "{} cannot draft for {}, because their tokenizers differ: token {} is {} in the draft and {} in the model. "
         "Use a model of the same family, or --draft lookup.",
         draft.name, target.name, id, describe_token(*own, id), describe_token(*wanted, id));
  }
  return draft;
}

/// Room for as many tokens as the target has, within a quarter of the free memory.
Capacity capacity_for(const LoadedModel& model, const Capacity& target, const DraftOptions& options) {
  const uint64_t page_bytes =
      std::max<uint64_t>(cache_bytes(model.model->cache_specs(), model.kv_type, page_tokens), 1);
  const auto pages = std::min<uint64_t>(target.pages, model.backend->free_memory() / 4 / page_bytes);
  return plan_capacity(model, {.step_tokens = target.short_step_tokens,
                               .cache_tokens = static_cast<int64_t>(pages) * page_tokens,
                               .max_sequences = target.sequences,
                               .draft = {.most_tokens = options.most_tokens},
                               .pad_steps = target.pads_steps});
}

class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(const LoadedModel& target, const Capacity& capacity, const DraftOptions& options)
      : model_(checked_draft(target, *options.model)),
        scheduler_(capacity_for(model_, capacity, options)),
        probabilities_(Tensor::zeros({{probability_rows, sampled_vocabulary(target)}}, *target.backend)),
        runner_(model_, scheduler_.capacity(),
                {.vocabulary = std::min(sampled_vocabulary(model_), sampled_vocabulary(target)),
                 .draft_probabilities = probabilities_}) {}

  std::vector<double> offer(Generation& generation, int64_t most) override {
    const auto found = shadows_.find(&generation);
    if (found != shadows_.end() && found->second.has_failed) return {};
    most = std::min(most, model_.context + 1 - generation.sequence().length());
    std::vector<double> rates;
    for (int64_t at = 0; at < most; ++at) rates.push_back(rate_at(at).value());
    return rates;
  }

  bool draft(std::span<DraftOrder> orders) override {
    int32_t free_row = 1;
    for (DraftOrder& order : orders) {
      if (!order.generation->is_reproducible() && free_row + order.length <= probability_rows) {
        order.first_probability_row = std::exchange(free_row, free_row + static_cast<int32_t>(order.length));
      }
      follow(order);
    }
    // A long prompt takes several steps of the engine to catch up with, and gets no draft until then.
    Plan plan = scheduler_.plan();
    bool is_typical = std::ranges::all_of(plan.chunks, [](const Chunk& chunk) { return chunk.size() <= 2; });
    while (!plan.chunks.empty()) {
      is_typical = run(plan) && is_typical;
      plan = {};
      for (const DraftOrder& order : orders) {
        Shadow& shadow = shadows_.at(order.generation);
        if (!shadow.has_failed && std::ssize(shadow.draft) < order.length) scheduler_.add_draft(plan, shadow);
      }
    }
    for (const DraftOrder& order : orders) {
      Shadow& shadow = shadows_.at(order.generation);
      order.generation->sequence().draft = shadow.draft;
      shadow.order.length = 0;
    }
    return is_typical;
  }

  void observe(Generation& generation, const DraftCounts& counts) override {
    for (int64_t at = 0; at < std::min(counts.accepted + 1, counts.proposed); ++at)
      rate_at(at).add(at < counts.accepted);
    const auto found = shadows_.find(&generation);
    if (found == shadows_.end() || found->second.draft.empty()) return;
    Shadow& shadow = found->second;
    const int64_t kept = std::min(counts.accepted, shadow.computed - shadow.length());
    shadow.tokens.insert(shadow.tokens.end(), shadow.draft.begin(), shadow.draft.begin() + kept);
    scheduler_.settle(shadow, shadow.length());
  }

  void remove(Generation& generation) override {
    const auto found = shadows_.find(&generation);
    if (found == shadows_.end()) return;
    scheduler_.remove(found->second, true);
    shadows_.erase(found);
  }

  Tensor probabilities() const override { return probabilities_; }

 private:
  /// A request in the draft model's cache.
  struct Shadow : Sequence {
    DraftOrder order;         // of length 0 unless a draft is being made
    bool has_failed = false;  // the model lacks one of its ids, or its logits were not finite
  };

  AcceptanceRate& rate_at(int64_t position) { return rates_[std::min<size_t>(position, rates_.size() - 1)]; }

  void follow(const DraftOrder& order) {
    const Sequence& target = order.generation->sequence();
    const auto [place, is_new] = shadows_.try_emplace(order.generation);
    Shadow& shadow = place->second;
    shadow.order = order;
    if (is_new) {
      shadow.limit = std::min(target.limit, model_.context);
      shadow.most_cached = target.most_cached;
      shadow.keeps_cached = target.keeps_cached;
      scheduler_.add(shadow);
    }
    const auto added = std::span(target.tokens).subspan(shadow.tokens.size());
    shadow.tokens.insert(shadow.tokens.end(), added.begin(), added.end());
    if (std::ranges::any_of(added, [&](TokenId id) { return id >= model_.model->vocabulary(); })) give_up(shadow);
  }

  /// The target's answer does not depend on the draft, so the request goes on without one.
  void give_up(Shadow& shadow) {
    scheduler_.remove(shadow, false);
    shadow.draft.clear();
    shadow.has_failed = true;
  }

  static bool drafts(const Chunk& chunk) {
    return chunk.end >= chunk.sequence->length() && static_cast<const Shadow*>(chunk.sequence)->order.length > 0;
  }

  /// Each token is drawn as the target's will be, with its settings and its random number. Returns whether the
  /// programs were warm.
  bool run(const Plan& plan) {
    SamplingWork work;
    std::vector<int32_t> rows;
    for (const Chunk& chunk : plan.chunks) {
      const auto& shadow = static_cast<const Shadow&>(*chunk.sequence);
      const int32_t first = drafts(chunk) ? shadow.order.first_probability_row : -1;
      rows.push_back((rows.empty() ? -1 : rows.back()) + static_cast<int32_t>(chunk.size()));
      work.rows.push_back({.sampler = &shadow.order.generation->sampler(),
                           .drafted = shadow.draft,
                           .probability_row = first < 0 ? -1 : first + static_cast<int32_t>(shadow.draft.size())});
    }
    Runner::Run step = runner_.forward(plan, scheduler_.pools(), rows, 0);
    runner_.sample(step, work);
    const std::vector<TokenId> tokens = runner_.read(step, work);
    for (size_t row = 0; row < tokens.size(); ++row) {
      const Chunk& chunk = plan.chunks[row];
      auto& shadow = static_cast<Shadow&>(*chunk.sequence);
      if (tokens[row] == non_finite_row) {
        give_up(shadow);
        continue;
      }
      if (chunk.drafted == 0) scheduler_.settle(shadow, chunk.end);
      if (drafts(chunk)) shadow.draft.push_back(tokens[row]);
    }
    return step.is_warm();
  }

  LoadedModel model_;
  Scheduler scheduler_;
  Tensor probabilities_;
  Runner runner_;
  std::unordered_map<const Generation*, Shadow> shadows_;
  std::array<AcceptanceRate, 3> rates_ = {0.75, 0.75, 0.75};  // for a draft's first token, its second, and the rest
};

}  // namespace

std::unique_ptr<Drafter> make_model_drafter(const LoadedModel& target, const Capacity& capacity,
                                            const DraftOptions& options) {
  return std::make_unique<ModelDrafter>(target, capacity, options);
}

}  // namespace treadle
