#include "command.h"
#include "console.h"
#include "signals.h"
#include "treadle/base/format.h"
#include "treadle/base/thread_pool.h"
#include "treadle/compress/compress.h"
#include "treadle/measure/conversion.h"

namespace treadle::cli {
namespace {

class Convert : public Command {
 public:
  void declare(Flags& flags) override {
    flags.model(name_);
    flags.positional("OUTPUT", output_, "A .gguf or .apr file, or a folder, which gets a Hugging Face model");
    flags.add({.name = "--adapter",
               .value_name = "PATH",
               .help = "Merge this LoRA adapter into the weights, and report what rounding them costs",
               .set = [this](const std::string& folder) {
                 if (folder.empty() || !adapter_.empty()) throw UsageError("--adapter must name one adapter.");
                 adapter_ = folder;
               }});
    flags.choice("--quantize", format_, conversion_formats(),
                 "The format of the matrices (default: as they are, and f16 where an adapter is merged)");
    flags.path("--calibration", calibration_, "Text, or chats as for train: round so that its results change least");
    flags.integer(
        "--calibration-tokens", calibration_tokens_, {1},
        formatted("The most tokens to take from that file (default: {})", CompressOptions().calibration_tokens));
    flags.size("--target-size", target_size_, "In place of --quantize: choose each matrix's format to fit this");
    flags.toggle("--adapter-only", adapter_only_, "Write the adapter alone, as a .gguf file for llama.cpp's --lora");
    flags.toggle("--ollama", ollama_, "Also write a Modelfile beside the .gguf file, for `ollama create`");
    flags.toggle("--replace", replace_, "Write over the model that the folder holds");
    flags.integer("--threads", threads_, {1, ThreadPool::max_workers}, "Default: one for each processor");
    flags.json(json_);
  }

  void run() override {
    if (calibration_tokens_ && calibration_.empty()) throw UsageError("--calibration-tokens needs --calibration.");
    const ConvertOptions options = {.adapter = adapter_,
                                    .format = find_conversion_format(format_),
                                    .ollama = ollama_,
                                    .replace = replace_,
                                    .adapter_only = adapter_only_,
                                    .threads = threads_,
                                    .reporter = console_reporter()};
    const ConvertResult written = convert_until_interrupted(options);
    const std::optional<MergeDivergence> divergence = measure_conversion(name_, output_, options);
    const Json result = conversion_json(written, divergence);
    std::string shares;
    for (const auto& [dtype, weights] : written.weights_in) {
      shares += formatted("{}{:.3g}% {}", shares.empty() ? "" : ", ",
                          100.0 * static_cast<double>(weights) / static_cast<double>(written.weights), name(dtype));
    }
    std::vector<std::vector<std::string>> rows = {
        {"size", readable_bytes(result.at("bytes").integer())},
        {"bits per weight", formatted("{:.2f}", result.at("bits_per_weight").number())},
        {"weights", shares}};
    if (divergence) {
      rows.push_back({"KL divergence", formatted("{:.3g} from the model with its adapter, over {} sampled tokens",
                                                 divergence->merged, divergence->tokens)});
      rows.push_back({"without the adapter", formatted("{:.3g}", divergence->base)});
    }
    json_ ? print_json(result) : print_table(rows);
  }

 private:
  /// Ctrl-C unwinds, so that no half-written file is left.
  ConvertResult convert_until_interrupted(ConvertOptions options) const {
    const InterruptScope interrupt;
    options.reporter.on_progress = [&interrupt, console = options.reporter](const Progress& progress) {
      interrupt.throw_if_interrupted();
      console.progress(progress);
    };
    return compress_model(name_, output_,
                          {.convert = options,
                           .calibration = calibration_,
                           .calibration_tokens = calibration_tokens_.value_or(CompressOptions().calibration_tokens),
                           .target_size = target_size_});
  }

  std::string name_;
  std::string output_;
  std::string adapter_;
  std::string format_;
  std::string calibration_;
  std::optional<int64_t> calibration_tokens_;
  uint64_t target_size_ = 0;
  int threads_ = 0;
  bool adapter_only_ = false;
  bool ollama_ = false;
  bool replace_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_convert() { return std::make_unique<Convert>(); }

}  // namespace treadle::cli
