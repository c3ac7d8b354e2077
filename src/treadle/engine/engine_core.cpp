#include "treadle/engine/engine_core.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/engine/traced.h"

namespace treadle {
namespace {

/// Checks the options, and returns the size of the pool.
int64_t cache_pages(const LoadedModel& model, const EngineOptions& options) {
  if (!model.model || !model.text || !model.backend || model.context < 1) {
    fail(ErrorKind::invalid_argument, "An engine needs a model with its text configuration, backend and context.");
  }
  if (options.step_tokens < 1) {
    fail(ErrorKind::invalid_argument, "step_tokens must be 1 or more, but is {}.", options.step_tokens);
  }
  const int64_t tokens = std::max(options.cache_tokens, model.context);
  constexpr int64_t most_tokens = std::numeric_limits<int32_t>::max() - page_tokens;  // slots are i32
  if (tokens > most_tokens) {
    fail(ErrorKind::limit, "A KV cache holds at most {} tokens, not {}.", with_commas(most_tokens),
         with_commas(tokens));
  }
  return pages_for(tokens);
}

}  // namespace

EngineCore::EngineCore(LoadedModel model, EngineOptions options)
    : model_(std::move(model)),
      options_(std::move(options)),
      scheduler_(cache_pages(model_, options_), options_.step_tokens),
      runner_(model_, options_, scheduler_.free_pages()) {}

std::shared_ptr<Generation> EngineCore::submit(Request request) {
  auto generation = std::make_shared<Generation>(std::move(request), model_);
  scheduler_.add(generation->sequence());
  unfinished_.emplace(&generation->sequence(), generation);
  return generation;
}

bool EngineCore::step() {
  if (stepping_) fail(ErrorKind::invalid_argument, "A callback cannot step the engine that called it.");
  std::vector<Member> members;
  for (const Chunk& chunk : scheduler_.plan()) members.push_back({unfinished_.at(chunk.sequence), chunk});
  if (members.empty()) return false;

  stepping_ = true;
  try {
    run(members);
  } catch (...) {
    for (const Member& member : members) finish(*member.generation, FinishReason::failed, std::current_exception());
  }
  stepping_ = false;
  ++pass_;
  return true;
}

EngineStats EngineCore::stats() const {
  const int64_t pages = cache_pages(model_, options_);
  const int64_t cached = scheduler_.cached_pages();
  return {.capacity_tokens = pages * page_tokens,
          .pages = {.capacity = pages, .used = pages - cached - scheduler_.free_pages(), .cached = cached},
          .steps = pass_};
}

StepWork EngineCore::assign_rows(std::vector<Member>& members) {
  StepWork work;
  int32_t tokens = 0;
  for (Member& member : members) {
    work.chunks.push_back(member.chunk);
    tokens += static_cast<int32_t>(member.chunk.end - member.chunk.begin);
    if (!member.generation->samples() || !member.generation->is_last(member.chunk)) continue;
    member.sampled_row = std::ssize(work.logit_rows);
    work.logit_rows.push_back(tokens - 1);
    work.samplers.push_back(&member.generation->sampler());
  }
  tokens = 0;
  for (Member& member : members) {
    const bool reports = member.generation->reports_logits(member.chunk);
    if (reports) member.first_reported_row = std::ssize(work.logit_rows);
    for (int64_t position = member.chunk.begin; position < member.chunk.end; ++position, ++tokens) {
      if (reports) work.logit_rows.push_back(tokens);
    }
  }
  return work;
}

void EngineCore::run(std::vector<Member>& members) {
  const double start_ms = now_ms();
  const StepOutput output = runner_.run(assign_rows(members), pass_);
  const double step_ms = now_ms() - start_ms;
  for (const Member& member : members) {
    if (member.generation->finished()) continue;
    member.generation->advance(member.chunk, step_ms);
    try {
      deliver(member, output);
    } catch (...) {
      finish(*member.generation, FinishReason::failed, std::current_exception());
    }
  }
}

void EngineCore::deliver(const Member& member, const StepOutput& output) {
  Generation& generation = *member.generation;
  if (const auto first = member.first_reported_row) {
    const int64_t rows = member.chunk.end - member.chunk.begin;
    generation.report_logits(member.chunk, output.logits.slice(0, *first, *first + rows));
  }
  if (generation.finished() || !generation.is_last(member.chunk)) return;

  std::optional<FinishReason> reason = FinishReason::length;
  if (member.sampled_row) {
    reason = traced(options_.trace, {.step = "decode", .pass = pass_, .tokens = 1},
                    [&] { return generation.accept(output.tokens[*member.sampled_row]); });
  }
  if (reason) finish(generation, *reason);
}

void EngineCore::finish(Generation& generation, FinishReason reason, std::exception_ptr error) {
  if (generation.finished()) return;
  generation.finish(reason, std::move(error));
  scheduler_.remove(generation.sequence(), generation.reuses_cache() && reason != FinishReason::failed);
  unfinished_.erase(&generation.sequence());
}

}  // namespace treadle
