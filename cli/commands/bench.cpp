#include "benchmark_flags.h"
#include "command.h"
#include "console.h"
#include "draft_flags.h"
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

std::string memory_text(const Backend& backend) {
  const std::string host = readable_bytes(peak_resident_memory());
  if (backend.peak_memory() == 0) return host;
  return formatted("{} on the device, {} on the host", readable_bytes(backend.peak_memory()), host);
}

class Bench : public Command {
 public:
  void declare(Flags& flags) override {
    declare_benchmark_flags(flags, options_);
    flags.json(json_);
    draft_.declare(flags);
    model_.declare(flags);
  }

  void run() override {
    const LoadedModel model = load_for_benchmark(model_, options_);
    options_.draft = draft_.options(model_, model);
    const Benchmark benchmark = run_benchmark(model, options_);
    if (json_) {
      print_json(to_json(benchmark, model));
    } else {
      print_table({{"prompt", speed_text(benchmark, &Speeds::prompt)},
                   {"decode", speed_text(benchmark, &Speeds::decode)},
                   {"load", formatted("{:.0f} ms", model_.load_ms)},
                   {"peak memory", memory_text(*model.backend)},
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
    const auto steps = static_cast<double>(benchmark.decode_steps);
    result.set("decode_steps", benchmark.decode_steps);
    result.set("decode_step_ms", steps > 0 ? Json(benchmark.decode_ms / steps) : Json());
    result.set("draft", Json::Object{{"proposed", benchmark.draft.proposed}, {"accepted", benchmark.draft.accepted}});
    result.set("captures", benchmark.captures);
    result.set("load_ms", model_.load_ms);
    const uint64_t on_device = model.backend->peak_memory();
    result.set("peak_memory_bytes", on_device > 0 ? on_device : peak_resident_memory());
    result.set("peak_host_memory_bytes", peak_resident_memory());
    result.set("device", model.backend->description());
    return result;
  }

  ModelFlags model_;
  DraftFlags draft_ = {.source = "none"};
  BenchmarkOptions options_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_bench() { return std::make_unique<Bench>(); }

}  // namespace treadle::cli
