#include "treadle/engine/engine_core.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/engine/execution/capacity.h"
#include "treadle/engine/traced.h"

namespace treadle {
namespace {

PoolStats stats_of(const PagePool& pool) {
  return {.capacity = pool.capacity(), .used = pool.used(), .cached = pool.cached()};
}

/// A tool that times or reads a step needs it to be over before the next begins, and so does an encoder's output.
bool may_run_ahead(const LoadedModel& model, const EngineOptions& options) {
  return options.run_ahead.value_or(model.backend->asynchronous()) && options.trace == nullptr &&
         !options.observer.on_step && model.model->generates();
}

}  // namespace

EngineCore::EngineCore(LoadedModel model, EngineOptions options)
    : model_(std::move(model)),
      options_(std::move(options)),
      scheduler_(plan_capacity(model_, options_)),
      runs_ahead_(may_run_ahead(model_, options_)),
      speculation_(model_, scheduler_.capacity(), options_.draft),
      runner_(model_, scheduler_.capacity(),
              {.vocabulary = sampled_vocabulary(model_),
               .feeds_tokens = runs_ahead_,
               .draft_probabilities = speculation_.probabilities(),
               .trace = options_.trace,
               .observer = options_.observer}),
      totals_{.capacity_tokens = scheduler_.capacity().pages * page_tokens,
              .capacity_sequences = scheduler_.capacity().sequences,
              .capacity_bytes = capacity_bytes(model_, scheduler_.capacity())} {}

std::shared_ptr<Generation> EngineCore::submit(Request request) {
  auto generation = std::make_shared<Generation>(std::move(request), model_);
  add(generation);
  return generation;
}

std::shared_ptr<TextBatch> EngineCore::submit(EncodingRequest request) {
  return batches_.emplace_back(std::make_shared<TextBatch>(std::move(request), model_));
}

void EngineCore::add(std::shared_ptr<Job> job) {
  Sequence& sequence = job->sequence();
  scheduler_.add(sequence);
  unfinished_.emplace(&sequence, std::move(job));
}

void EngineCore::cancel(TextBatch& batch) {
  batch.abandon();
  for (const std::shared_ptr<Job>& job : batch.jobs()) cancel(*job);
  std::erase_if(batches_, [&](const auto& kept) { return kept.get() == &batch; });
}

/// Puts the next texts of each encoding request in line. Where one text has failed, the others leave it.
void EngineCore::refill() {
  for (const std::shared_ptr<TextBatch>& batch : std::vector(batches_)) {
    if (batch->finished()) {
      cancel(*batch);
      continue;
    }
    for (std::shared_ptr<Job>& job : batch->refill(scheduler_.capacity().step_tokens)) add(std::move(job));
  }
}

EngineStats EngineCore::stats() const {
  EngineStats stats = totals_;
  stats.running = scheduler_.running();
  stats.waiting = scheduler_.waiting();
  for (const auto& batch : batches_) stats.waiting += batch->finished() ? 0 : batch->held_back();
  stats.pages = stats_of(scheduler_.pools().pages);
  stats.window_pages = stats_of(scheduler_.pools().window_pages);
  stats.state_slots = stats_of(scheduler_.pools().states);
  stats.captures = runner_.captures();
  stats.preemptions = scheduler_.preemptions();
  return stats;
}

bool EngineCore::step() {
  if (stepping_) fail(ErrorKind::invalid_argument, "A callback cannot step the engine that called it.");
  refill();
  if (unfinished_.empty()) {
    queued_.reset();
    return false;
  }
  stepping_ = true;
  try {
    advance();
  } catch (...) {
    stepping_ = false;
    if (!queued_ && !next_) throw;  // no request is to blame
    for (std::optional<Step>* step : {&queued_, &next_}) {
      if (!*step) continue;
      for (const Member& member : (*step)->members) {
        finish(*member.job, FinishReason::failed, std::current_exception());
      }
      step->reset();
    }
  }
  stepping_ = false;
  return true;
}

void EngineCore::advance() {
  const bool follows = queued_ && may_follow(*queued_);
  if (follows) launch(next_);
  if (queued_) collect(*queued_);
  queued_.reset();
  if (!follows) launch(next_);
  if (!next_) return;
  sample(*next_);
  if (runs_ahead_) {
    queued_.swap(next_);
  } else {
    collect(*next_);
    next_.reset();
  }
}

/// Whether the next step can be planned without this one's tokens, and loses nothing by it.
bool EngineCore::may_follow(const Step& step) {
  std::vector<Generation*> decoding;
  for (const Member& member : step.members) {
    // The next step would overwrite logits that the host reads.
    if (member.chunk.drafted > 0 || member.first_reported_row) return false;
    if (!member.chooses() || member.job->finished()) continue;
    if (member.generation->wants_logprobs()) return false;
    decoding.push_back(member.generation);
  }
  return !speculation_.would_draft(decoding, step.only_decodes);
}

void EngineCore::launch(std::optional<Step>& step) {
  const double start_ms = now_ms();
  Plan plan = scheduler_.plan();
  if (plan.chunks.empty()) return;
  step = Step{};
  step->pass = static_cast<int>(totals_.steps++);
  step->start_ms = start_ms;
  step->only_decodes = true;
  for (const Chunk& chunk : plan.chunks) {
    const std::shared_ptr<Job>& job = unfinished_.at(chunk.sequence);
    step->members.push_back({.job = job,
                             .generation = job->generation(),
                             .chunk = chunk,
                             .is_last = chunk.end == chunk.sequence->length()});
    if (job->begin(chunk)) {
      totals_.prompt_tokens += chunk.sequence->length();
      totals_.cached_tokens += chunk.begin;
    }
    if (chunk.begin < chunk.sequence->prompt_end) step->only_decodes = false;
  }
  if (!queued_) add_drafts(*step, plan);
  step->run = runner_.forward(plan, scheduler_.pools(), assign_rows(*step), step->pass);
}

void EngineCore::add_drafts(Step& step, Plan& plan) {
  std::vector<Generation*> decoding;
  for (const Member& member : step.members) {
    if (member.chooses()) decoding.push_back(member.generation);
  }
  const double start_ms = now_ms();
  const std::vector<DraftOrder> orders = speculation_.draft(decoding, step.only_decodes);
  int proposed = 0;
  for (const DraftOrder& order : orders) {
    Sequence& sequence = order.generation->sequence();
    scheduler_.add_draft(plan, sequence);
    const auto index = std::ranges::find(plan.chunks, &sequence, &Chunk::sequence) - plan.chunks.begin();
    Member& member = step.members[index];
    member.chunk = plan.chunks[index];
    member.first_probability_row = order.first_probability_row;
    sequence.draft.resize(member.chunk.drafted);
    proposed += static_cast<int>(member.chunk.drafted);
  }
  if (options_.trace != nullptr && !orders.empty()) {
    options_.trace->push_back({.step = "draft",
                               .pass = step.pass,
                               .tokens = proposed,
                               .start_ms = start_ms,
                               .duration_ms = now_ms() - start_ms});
  }
}

std::vector<int32_t> EngineCore::assign_rows(Step& step) {
  std::vector<int32_t> rows;
  int32_t end = 0;
  for (Member& member : step.members) {
    end += static_cast<int32_t>(member.chunk.size());
    // A chunk is cached only once finite logits have followed from it, so it is sampled too and the token dropped.
    const bool checks = member.chunk.sequence->keeps_cached && member.job->reported_rows(member.chunk) == 0;
    if (!member.chooses() && !checks) continue;
    member.first_sampled_row = static_cast<int32_t>(rows.size());
    for (auto row = static_cast<int32_t>(end - 1 - member.chunk.drafted); row < end; ++row) {
      rows.push_back(row);
      step.work.rows.push_back({.sampler = &member.generation->sampler()});
    }
  }
  int32_t row = 0;
  for (Member& member : step.members) {
    const int64_t reported = member.job->reported_rows(member.chunk);
    if (reported > 0) member.first_reported_row = static_cast<int32_t>(rows.size());
    for (int32_t index = 0; index < reported; ++index) rows.push_back(row + index);
    row += static_cast<int32_t>(member.chunk.size());
  }
  return rows;
}

void EngineCore::sample(Step& step) {
  for (const Member& member : step.members) {
    if (!member.chooses() || member.job->finished()) continue;
    Generation& generation = *member.generation;
    const int32_t first = *member.first_sampled_row;
    try {
      generation.describe_rows(std::span(step.work.rows).subspan(first, member.chunk.drafted + 1));
    } catch (...) {
      finish(generation, FinishReason::failed, std::current_exception());
      continue;
    }
    if (member.chunk.drafted == 0) {
      generation.sequence().pending_row = first;
    } else if (member.first_probability_row >= 0) {
      step.work.verifications.push_back({.first_row = first,
                                         .draft = generation.sequence().draft,
                                         .first_probability_row = member.first_probability_row});
    }
  }
  runner_.sample(step.run, step.work);
}

void EngineCore::collect(Step& step) {
  const std::vector<TokenId> tokens = runner_.read(step.run, step.work);
  const double start_ms = std::max(step.start_ms, std::exchange(collected_ms_, now_ms()));
  const double step_ms = collected_ms_ - start_ms;
  if (step.only_decodes) {
    speculation_.observe_step({.sequences = std::ssize(step.members),
                               .tokens = std::ssize(step.work.rows),
                               .duration_ms = step_ms,
                               .is_typical = step.run.is_warm()});
  }
  RowReader output(step.run.logits());
  for (const Member& member : step.members) {
    if (member.job->finished()) continue;
    if (member.generation != nullptr) member.generation->advance(member.chunk, step_ms);
    try {
      deliver(member, step, tokens, output);
    } catch (...) {
      finish(*member.job, FinishReason::failed, std::current_exception());
    }
  }
}

void EngineCore::deliver(const Member& member, const Step& step, std::span<const TokenId> tokens, RowReader& output) {
  Job& job = *member.job;
  const Chunk& chunk = member.chunk;
  if (const auto first = member.first_reported_row) {
    job.report(chunk, output, *first);
    if (job.finished()) return;
  }
  if (member.chooses()) {
    if (const auto reason = accept_tokens(member, step, tokens)) finish(job, *reason);
    return;
  }
  if (member.first_sampled_row) require_finite(tokens[*member.first_sampled_row], chunk.end - 1);
  scheduler_.settle(*chunk.sequence, chunk.end);
  if (member.is_last) finish(job, FinishReason::length);
}

/// Takes the sampled tokens for as long as the draft agrees with them.
std::optional<FinishReason> EngineCore::accept_tokens(const Member& member, const Step& step,
                                                      std::span<const TokenId> tokens) {
  Generation& generation = *member.generation;
  Sequence& sequence = generation.sequence();
  sequence.pending_row = -1;
  DraftCounts counts = {.proposed = member.chunk.drafted};
  std::optional<FinishReason> reason;
  for (int64_t row = *member.first_sampled_row; !reason; ++row) {
    reason = traced(options_.trace, {.step = "decode", .pass = step.pass, .tokens = 1},
                    [&] { return generation.accept(tokens[row], step.run.logits(), row); });
    ++totals_.generated_tokens;
    if (counts.accepted == counts.proposed || tokens[row] != sequence.draft[counts.accepted]) break;
    ++counts.accepted;
  }
  traced(counts.proposed > 0 ? options_.trace : nullptr,
         {.step = "accept", .pass = step.pass, .tokens = static_cast<int>(counts.accepted)}, [&] {
           scheduler_.settle(sequence, member.chunk.end - counts.proposed + counts.accepted);
           speculation_.observe_tokens(generation, counts);
           return true;
         });
  generation.count_draft(counts);
  totals_.draft.proposed += counts.proposed;
  totals_.draft.accepted += counts.accepted;
  return reason;
}

void EngineCore::finish(Job& job, FinishReason reason, std::exception_ptr error) {
  if (job.finished()) return;
  job.finish(reason, std::move(error));
  if (Generation* generation = job.generation()) speculation_.remove(*generation);
  scheduler_.remove(job.sequence(), reason != FinishReason::failed);
  unfinished_.erase(&job.sequence());
}

}  // namespace treadle
