#include "treadle/measure/benchmark.h"

#include <algorithm>
#include <random>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/engine/engine.h"
#include "treadle/engine/model_text.h"
#include "treadle/ops/cache/write_cache.h"

namespace treadle {
namespace {

constexpr int64_t warm_up_decode_tokens = 8;

/// One request of a part: `new_tokens` after the cached prefix, then `sampled` tokens. The last of those is never
/// computed, so it costs new_tokens + sampled - 1 tokens of work.
struct Workload {
  int64_t new_tokens = 0;
  int64_t sampled = 0;

  int64_t computed() const { return new_tokens + sampled - 1; }
};

int64_t cache_tokens(const BenchmarkOptions& options) {
  return options.sequences * ((benchmark_context(options) + page_tokens - 1) / page_tokens) * page_tokens;
}

Engine make_engine(LoadedModel model, const BenchmarkOptions& options, Observer observer) {
  // The engine wants room for the last sampled token. That one is never computed, so it may lie past the context.
  model.context = benchmark_context(options) + 1;
  return Engine(std::move(model), {.cache_tokens = cache_tokens(options),
                                   .max_sequences = options.sequences,
                                   .draft = options.draft,
                                   .trace = options.trace,
                                   .observer = std::move(observer)});
}

/// Sequences whose first `depth` tokens are computed once, and stay cached from one run to the next.
class Sequences {
 public:
  Sequences(const LoadedModel& model, const BenchmarkOptions& options, Observer observer)
      : engine_(make_engine(model, options, std::move(observer))), depth_(options.depth), prefixes_(options.sequences) {
    if (depth_ == 0) return;
    std::vector<Stream> streams;
    for (std::vector<TokenId>& prefix : prefixes_) {
      append_ids(prefix, depth_);
      streams.push_back(engine_.generate(prefix, {.max_tokens = 0}));
    }
    for (Stream& stream : streams) stream.wait();
  }

  double tokens_per_second(const Workload& workload) {
    const GenerateOptions greedy{.max_tokens = workload.sampled,
                                 .temperature = 0,
                                 .repetition_penalty = 1,
                                 .ignore_eos = true,
                                 .keep_cached = false};
    std::vector<Stream> streams;
    for (std::vector<TokenId> prompt : prefixes_) {
      append_ids(prompt, workload.new_tokens);
      streams.push_back(engine_.generate(std::move(prompt), greedy));
    }
    const double start_ms = now_ms();
    while (engine_.step()) {
    }
    const double seconds = (now_ms() - start_ms) / 1000;
    for (Stream& stream : streams) check_work(stream.wait(), workload);
    return static_cast<double>(workload.computed() * std::ssize(streams)) / seconds;
  }

  EngineStats stats() const { return engine_.stats(); }

 private:
  /// The first id counts up, so that no two prefixes have a token in common.
  void append_ids(std::vector<TokenId>& ids, int64_t count) {
    const int64_t vocabulary = engine_.model().model->vocabulary();
    ids.push_back(static_cast<TokenId>(serial_++ % vocabulary));
    for (int64_t index = 1; index < count; ++index) ids.push_back(static_cast<TokenId>(random_() % vocabulary));
  }

  void check_work(const Result& result, const Workload& workload) const {
    if (result.cached_tokens == depth_ && std::ssize(result.tokens) == workload.sampled) return;
    fail(ErrorKind::limit, "A run found {} tokens cached and sampled {}, not {} and {}, so its time means nothing.",
         result.cached_tokens, result.tokens.size(), depth_, workload.sampled);
  }

  Engine engine_;
  int64_t depth_;
  std::vector<std::vector<TokenId>> prefixes_;
  std::mt19937_64 random_{1};
  int64_t serial_ = 0;
};

void check_options(const LoadedModel& model, const BenchmarkOptions& options) {
  require_generator(model);
  if (std::min({options.prompt_tokens, options.decode_tokens, options.depth}) < 0 ||
      std::min(options.sequences, options.repeat) < 1) {
    fail(ErrorKind::invalid_argument, "A benchmark needs lengths of 0 or more, and at least one sequence and repeat.");
  }
  if (benchmark_context(options) > model.context) {
    fail(ErrorKind::limit, "The benchmark needs a context of {} tokens, but that of {} holds {}.",
         with_commas(benchmark_context(options)), model.name, with_commas(model.context));
  }
  std::vector<CacheSpec> growing = model.model->cache_specs();
  std::erase_if(growing, [](const CacheSpec& spec) { return spec.window > 0; });
  const uint64_t bytes = cache_bytes(growing, model.kv_type, cache_tokens(options));
  if (const uint64_t free = model.backend->free_memory(); bytes > free) {
    fail(ErrorKind::limit, "The KV cache of {} sequences needs {}, but {} is free. Use fewer or shorter sequences.",
         options.sequences, readable_bytes(bytes), readable_bytes(free));
  }
}

}  // namespace

std::string_view name(Phase phase) { return phase == Phase::prefill ? "prefill" : "decode"; }

int64_t benchmark_context(const BenchmarkOptions& options) {
  return options.depth + std::max(options.prompt_tokens, options.decode_tokens);
}

Benchmark run_benchmark(const LoadedModel& model, const BenchmarkOptions& options) {
  check_options(model, options);
  bool is_warm = false;
  Observer observer;
  if (options.on_step) {
    observer.on_step = [&](const StepReport& report) {
      if (is_warm) options.on_step(report);
    };
  }
  Sequences sequences(model, options, std::move(observer));
  Benchmark result;
  const auto run_phase = [&](Phase phase, const Workload& workload) {
    const int64_t steps = sequences.stats().steps;
    const double speed = sequences.tokens_per_second(workload);
    if (is_warm && phase == Phase::decode) {
      result.decode_steps += sequences.stats().steps - steps;
      result.decode_ms += 1000 * static_cast<double>(workload.computed() * options.sequences) / speed;
    }
    if (is_warm && options.on_run_end) options.on_run_end(phase);
    return speed;
  };
  const auto measure = [&](int64_t decode_tokens) {
    Speeds speeds;
    if (options.prompt_tokens > 0)
      speeds.prompt = run_phase(Phase::prefill, {.new_tokens = options.prompt_tokens, .sampled = 1});
    if (decode_tokens > 0) speeds.decode = run_phase(Phase::decode, {.new_tokens = 1, .sampled = decode_tokens});
    return speeds;
  };
  // Each length of draft has a program of its own, which a short warm-up would not capture.
  measure(options.draft.enabled ? options.decode_tokens : std::min(options.decode_tokens, warm_up_decode_tokens));
  is_warm = true;

  const EngineStats before = sequences.stats();
  std::vector<double> prompt;
  std::vector<double> decode;
  for (int64_t run = 0; run < options.repeat; ++run) {
    const Speeds& speeds = result.samples.emplace_back(measure(options.decode_tokens));
    if (speeds.prompt) prompt.push_back(*speeds.prompt);
    if (speeds.decode) decode.push_back(*speeds.decode);
  }
  result.median = {.prompt = median(prompt), .decode = median(decode)};
  const EngineStats after = sequences.stats();
  result.draft = {after.draft.proposed - before.draft.proposed, after.draft.accepted - before.draft.accepted};
  result.captures = after.captures - before.captures;
  return result;
}

std::optional<double> median(std::vector<double> values) {
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace treadle
