#include "treadle/engine/execution/runner.h"

#include <algorithm>
#include <utility>

namespace treadle {
namespace {

constexpr size_t most_shapes = 64;
constexpr size_t most_sampling_shapes = 4;  // for each of those

/// Adds an event for each run of steps in one scope.
void trace_scopes(const ProgramRun& run, TraceEvent event, const BatchShape& shape, Trace& trace) {
  const std::vector<Step>& steps = run.program->steps();
  for (size_t at = 0; at < steps.size();) {
    const ScopeName& scope = steps[at].scope;
    event.step = scope.step;
    event.layer = scope.layer;
    event.tokens = static_cast<int>(scope.step == "embed" || scope.step == "layer" ? shape.tokens : shape.logit_rows);
    event.start_ms += event.duration_ms;
    event.duration_ms = 0;
    for (; at < steps.size() && steps[at].scope == scope; ++at) event.duration_ms += run.step_ms[at];
    trace.push_back(event);
  }
}

}  // namespace

Runner::Runner(const LoadedModel& model, const Capacity& capacity, RunnerOptions options)
    : model_(model), options_(std::move(options)), step_tokens_(capacity.step_tokens), cache_(model, capacity) {
  if (options_.feeds_tokens) recent_tokens_ = Tensor::zeros({{capacity.sequences}, DType::i32}, *model.backend);
}

Runner::Run Runner::forward(const Plan& plan, const Pools& pools, std::span<const int32_t> logit_rows, int pass) {
  Run run;
  StepReport& report = run.report_;
  report = {.pass = pass, .sequences = std::ssize(plan.chunks), .start_ms = now_ms()};
  for (const Chunk& chunk : plan.chunks) report.tokens += chunk.size();

  cache_.prepare(plan, pools);
  run.programs_ = programs_for({report.tokens, report.sequences, std::ssize(logit_rows)});
  ForwardProgram& forward = run.programs_->forward;
  forward.load(plan.chunks, logit_rows);
  report.forward = execute(forward.program(), pass, forward.shape());
  return run;
}

void Runner::sample(Run& run, const SamplingWork& work) {
  if (work.rows.empty()) return;
  auto& [sampling, runs] = sampling_for(*run.programs_, SamplingShape::of(work));
  run.is_warm_ = ++runs > (model_.backend->asynchronous() ? 2 : 1);
  sampling.load(work);
  run.report_.sampling = execute(sampling.program(), run.report_.pass, {.logit_rows = sampling.shape().rows});
  run.output_ = sampling.program().outputs()[0].read_later();
}

std::vector<TokenId> Runner::read(Run& run, const SamplingWork& work) const {
  std::vector<TokenId> tokens;
  if (run.output_) {
    tokens = SamplingProgram::tokens_of(run.output_->wait(), work);
  } else {
    model_.backend->synchronize();
  }
  run.report_.duration_ms = now_ms() - run.report_.start_ms;
  if (options_.observer.on_step) options_.observer.on_step(run.report_);
  return tokens;
}

std::shared_ptr<Runner::Programs> Runner::programs_for(const BatchShape& shape) {
  const auto found = std::ranges::find(programs_, shape, [](const auto& kept) { return kept->forward.shape(); });
  if (found != programs_.end()) {
    programs_.splice(programs_.begin(), programs_, found);
    return programs_.front();
  }
  // Each program owns its logits, which can be hundreds of megabytes, and may hold an arena that has been outgrown.
  const int64_t most_rows = std::max(step_tokens_, EngineOptions().step_tokens);
  BatchShape total = shape;
  size_t count = 1;
  programs_.remove_if([&](const auto& kept) {
    total.tokens += kept->forward.shape().tokens;
    total.logit_rows += kept->forward.shape().logit_rows;
    return ++count > most_shapes || total.logit_rows > most_rows || total.tokens > 8 * most_rows;
  });
  ++captures_;
  const CaptureOptions capture = {.arena = &arena_, .observe = options_.observer.keep_layer_outputs};
  return programs_.emplace_front(
      std::make_shared<Programs>(Programs{.forward = ForwardProgram(model_, cache_, shape, recent_tokens_, capture)}));
}

Runner::Sampling& Runner::sampling_for(Programs& programs, const SamplingShape& shape) {
  std::list<Sampling>& kept = programs.sampling;
  const auto found = std::ranges::find(kept, shape, [](const Sampling& one) { return one.program.shape(); });
  if (found != kept.end()) {
    kept.splice(kept.begin(), kept, found);
    return kept.front();
  }
  if (kept.size() == most_sampling_shapes) kept.pop_back();
  ++captures_;
  const SamplingLinks links = {
      .logits = programs.forward.logits().slice(0, 0, shape.rows).slice(1, 0, options_.vocabulary),
      .counters = programs.forward.counters().slice(0, 0, shape.rows),
      .recent_tokens = recent_tokens_,
      .draft_probabilities = options_.draft_probabilities};
  return kept.emplace_front(Sampling{.program = SamplingProgram(links, shape, arena_)});
}

ProgramRun Runner::execute(Program& program, int pass, const BatchShape& shape) const {
  if (options_.trace == nullptr && !options_.observer.on_step) {
    program.run();
    return {};
  }
  const double start_ms = now_ms();
  ProgramRun run = {.program = &program, .step_ms = program.run_timed()};
  if (options_.trace != nullptr) trace_scopes(run, {.pass = pass, .start_ms = start_ms}, shape, *options_.trace);
  return run;
}

}  // namespace treadle
