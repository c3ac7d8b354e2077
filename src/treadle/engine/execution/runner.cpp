#include "treadle/engine/execution/runner.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace treadle {
namespace {

constexpr size_t most_shapes = 64;
constexpr size_t most_buckets = 256;
constexpr size_t most_sampling_shapes = 4;  // for each of those
constexpr int64_t most_heavy_tokens = 4096;
constexpr size_t most_outgrown_bytes = 64 << 20;

size_t size_of(const Arena& arena) { return arena.buffer ? arena.buffer->size() : 0; }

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
    : model_(model), options_(std::move(options)), capacity_(capacity), cache_(model, capacity) {
  if (options_.feeds_tokens) links_.recent_tokens = Tensor::zeros({{capacity.sequences}, DType::i32}, *model.backend);
}

Runner::Run Runner::forward(const Plan& plan, const Pools& pools, std::span<const int32_t> logit_rows, int pass) {
  Run run;
  StepReport& report = run.report_;
  report = {.pass = pass, .sequences = std::ssize(plan.chunks), .start_ms = now_ms()};
  for (const Chunk& chunk : plan.chunks) report.tokens += chunk.size();

  BatchShape shape = {report.tokens, report.sequences, std::ssize(logit_rows)};
  if (capacity_.pads_steps) shape = bucket_of(shape, {.sequences = capacity_.sequences, .context = model_.context});
  const Padding padding = {.sequences = shape.sequences - report.sequences,
                           .tokens = shape.tokens - report.tokens,
                           .page = static_cast<PageId>(pools.pages.touched()),
                           .window_page = static_cast<PageId>(pools.window_pages.touched())};
  cache_.prepare(plan, pools, padding);
  run.programs_ = programs_for(shape);
  ForwardProgram& forward = run.programs_->forward;
  forward.load(plan.chunks, padding, logit_rows);
  report.forward = execute(forward.program(), pass, forward.shape());
  return run;
}

void Runner::sample(Run& run, const SamplingWork& work) {
  if (work.rows.empty()) return;
  SamplingShape shape = SamplingShape::of(work);
  if (capacity_.pads_steps) {
    const BatchShape& batch = run.programs_->forward.shape();
    const auto rows = static_cast<int64_t>(std::bit_ceil(work.rows.size()));
    shape.rows = std::min(batch.logit_rows, std::max(batch.sequences, rows));
  }
  auto& [sampling, runs] = sampling_for(*run.programs_, shape);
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
  size_t count = 1;
  int64_t heavy_tokens = shape.tokens;
  programs_.remove_if([&](const auto& kept) {
    if (++count > (capacity_.pads_steps ? most_buckets : most_shapes)) return true;
    return kept->forward.is_heavy() && (heavy_tokens += kept->forward.shape().tokens) > most_heavy_tokens;
  });
  const CaptureOptions capture = {.arena = &arena_, .observe = options_.observer.keep_layer_outputs};
  programs_.push_front(
      std::make_shared<Programs>(Programs{.forward = ForwardProgram(model_, cache_, shape, links_, capture)}));
  note_capture();
  return programs_.front();
}

/// A capture replaces shared memory that is too small. Once much has been replaced, the programs that hold it go.
void Runner::note_capture() {
  ++captures_;
  const std::array now = {size_of(arena_), size_of(links_.logits)};
  for (size_t i = 0; i < now.size(); ++i) outgrown_bytes_ += now[i] > shared_bytes_[i] ? shared_bytes_[i] : 0;
  shared_bytes_ = now;
  if (outgrown_bytes_ <= most_outgrown_bytes) return;
  outgrown_bytes_ = 0;
  programs_.resize(1);
}

Runner::Sampling& Runner::sampling_for(Programs& programs, const SamplingShape& shape) {
  std::list<Sampling>& kept = programs.sampling;
  const auto found = std::ranges::find(kept, shape, [](const Sampling& one) { return one.program.shape(); });
  if (found != kept.end()) {
    kept.splice(kept.begin(), kept, found);
    return kept.front();
  }
  if (kept.size() == most_sampling_shapes) kept.pop_back();
  const SamplingLinks links = {
      .logits = programs.forward.logits().slice(0, 0, shape.rows).slice(1, 0, options_.vocabulary),
      .counters = programs.forward.counters().slice(0, 0, shape.rows),
      .recent_tokens = links_.recent_tokens,
      .draft_probabilities = options_.draft_probabilities};
  kept.push_front({.program = SamplingProgram(links, shape, arena_)});
  note_capture();
  return kept.front();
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
