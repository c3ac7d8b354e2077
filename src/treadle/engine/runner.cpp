#include "treadle/engine/runner.h"

#include <algorithm>

#include "treadle/base/format.h"

namespace treadle {
namespace {

constexpr size_t most_shapes = 8;

std::vector<KvPages> allocate_cache(const LoadedModel& model, int64_t pages) {
  const std::vector<CacheSpec> specs = model.model->cache_specs();
  const uint64_t bytes = cache_bytes(specs, model.kv_type, pages * page_tokens);
  // Loading has already found room for one context.
  if (pages > pages_for(model.context) && bytes > model.backend->free_memory()) {
    fail(ErrorKind::limit, "A KV cache of {} tokens needs {}, but {} is free. Ask for fewer or shorter sequences.",
         with_commas(pages * page_tokens), readable_bytes(bytes), readable_bytes(model.backend->free_memory()));
  }
  std::vector<KvPages> cache;
  for (const CacheSpec& spec : specs) cache.push_back(allocate_pages(spec, model.kv_type, pages, *model.backend));
  return cache;
}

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

int64_t sampled_vocabulary(const LoadedModel& model) {
  const int64_t logits = model.model->vocabulary();
  return model.text->tokenizer ? std::min<int64_t>(logits, model.text->tokenizer->size()) : logits;
}

Runner::Runner(const LoadedModel& model, const EngineOptions& options, int64_t pages)
    : model_(model), options_(options), cache_(allocate_cache(model, pages)) {}

StepOutput Runner::run(const StepWork& work, int pass) {
  StepReport report = {.pass = pass, .sequences = std::ssize(work.chunks), .start_ms = now_ms()};
  for (const Chunk& chunk : work.chunks) report.tokens += chunk.end - chunk.begin;

  Programs& programs = programs_for({report.tokens, report.sequences, std::ssize(work.logit_rows)});
  programs.forward.load(work.chunks, work.logit_rows);
  report.forward = execute(programs.forward.program(), pass, programs.forward.shape());

  tokens_.resize(work.samplers.size());
  if (!work.samplers.empty()) {
    SamplingProgram& sampling = sampling_for(programs, SamplingShape::of(work.samplers));
    sampling.load(work.samplers);
    report.sampling = execute(sampling.program(), pass, {.logit_rows = sampling.shape().rows});
    sampling.program().outputs()[0].read_bytes(std::as_writable_bytes(std::span(tokens_)));
  }

  report.duration_ms = now_ms() - report.start_ms;
  if (options_.observer.on_step) options_.observer.on_step(report);
  return {.logits = programs.forward.logits(), .tokens = tokens_};
}

Runner::Programs& Runner::programs_for(const BatchShape& shape) {
  const auto found = std::ranges::find(programs_, shape, [](const Programs& kept) { return kept.forward.shape(); });
  if (found != programs_.end()) {
    programs_.splice(programs_.begin(), programs_, found);
    return programs_.front();
  }
  // Each program owns its logits, which can be hundreds of megabytes, so together they keep at most one step's worth.
  int64_t rows = shape.logit_rows;
  for (const Programs& kept : programs_) rows += kept.forward.shape().logit_rows;
  while (!programs_.empty() && (programs_.size() >= most_shapes || rows > options_.step_tokens)) {
    rows -= programs_.back().forward.shape().logit_rows;
    programs_.pop_back();
  }
  const CaptureOptions capture = {.arena = &arena_, .observe = options_.observer.keep_layer_outputs};
  return programs_.emplace_front(Programs{.forward = ForwardProgram(model_, cache_, shape, capture)});
}

SamplingProgram& Runner::sampling_for(Programs& programs, const SamplingShape& shape) {
  if (!programs.sampling || programs.sampling->shape() != shape) {
    const Tensor logits = programs.forward.logits().slice(0, 0, shape.rows).slice(1, 0, sampled_vocabulary(model_));
    programs.sampling.emplace(logits, shape, arena_);
  }
  return *programs.sampling;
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
