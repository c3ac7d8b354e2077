#include "command.h"
#include "console.h"
#include "model_flags.h"
#include "treadle/base/format.h"
#include "treadle/base/system.h"
#include "treadle/measure/benchmark.h"

namespace treadle::cli {
namespace {

Json speeds_json(const Speeds& speeds) {
  const auto or_null = [](std::optional<double> speed) { return speed ? Json(*speed) : Json(); };
  return Json::Object{{"prompt_tokens_per_s", or_null(speeds.prompt)}, {"decode_tokens_per_s", or_null(speeds.decode)}};
}

std::string speed_text(const Benchmark& benchmark, std::optional<double> Speeds::* part) {
  if (!(benchmark.median.*part)) return "skipped";
  if (benchmark.samples.size() == 1) return formatted("{:.1f} tokens/s", *(benchmark.median.*part));
  std::string samples;
  for (const Speeds& sample : benchmark.samples) samples += formatted(" {:.1f}", *(sample.*part));
  return formatted("{:.1f} tokens/s (the median of{})", *(benchmark.median.*part), samples);
}

class Bench : public Command {
 public:
  void declare(Flags& flags) override {
    flags.integer("--prompt-tokens", options_.prompt_tokens, {}, "The prompt's length; 0 skips it (default: 512)");
    flags.integer("--decode-tokens", options_.decode_tokens, {}, "Tokens to decode; 0 skips them (default: 128)");
    flags.integer("--depth", options_.depth, {}, "Tokens already cached when either part starts (default: 0)");
    flags.integer("--sequences", options_.sequences, {1, 4096}, "Sequences at once; speeds are summed (default: 1)");
    flags.integer("--repeat", options_.repeat, {1, 10000}, "Timed runs, after one warm-up (default: 5)");
    flags.json(json_);
    model_.declare(flags);
  }

  void run() override {
    if (options_.prompt_tokens == 0 && options_.decode_tokens == 0) {
      throw UsageError("--prompt-tokens and --decode-tokens are both 0, which leaves nothing to time.");
    }
    if (model_.context == 0) model_.context = benchmark_context(options_);
    const LoadedModel model = model_.load();
    options_.trace = model_.tracing.trace();
    const Benchmark benchmark = run_benchmark(model, options_);
    if (json_) {
      print_json(to_json(benchmark, model));
    } else {
      print_table({{"prompt", speed_text(benchmark, &Speeds::prompt)},
                   {"decode", speed_text(benchmark, &Speeds::decode)},
                   {"load", formatted("{:.0f} ms", model_.load_ms)},
                   {"peak memory", readable_bytes(peak_resident_memory())},
                   {"device", model.backend->description()}});
    }
    model_.tracing.report();
  }

 private:
  Json to_json(const Benchmark& benchmark, const LoadedModel& model) const {
    Json::Array samples;
    for (const Speeds& sample : benchmark.samples) samples.push_back(speeds_json(sample));
    Json result = speeds_json(benchmark.median);
    result.set("samples", std::move(samples));
    result.set("prompt_tokens", options_.prompt_tokens);
    result.set("decode_tokens", options_.decode_tokens);
    result.set("depth", options_.depth);
    result.set("sequences", options_.sequences);
    result.set("load_ms", model_.load_ms);
    result.set("peak_memory_bytes", peak_resident_memory());
    result.set("device", model.backend->description());
    return result;
  }

  ModelFlags model_;
  BenchmarkOptions options_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_bench() { return std::make_unique<Bench>(); }

}  // namespace treadle::cli
