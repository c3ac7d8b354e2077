#include "treadle/models/convert.h"

#include "command.h"
#include "console.h"
#include "signals.h"
#include "treadle/base/format.h"
#include "treadle/measure/merge.h"

namespace treadle::cli {
namespace {

class Convert : public Command {
 public:
  void declare(Flags& flags) override {
    flags.model(name_);
    flags.positional("OUTPUT", output_, "A folder, which gets a Hugging Face model");
    flags.add({.name = "--adapter",
               .value_name = "DIR",
               .help = "Merge this LoRA adapter into the weights, and report what rounding them costs",
               .set = [this](const std::string& folder) {
                 if (folder.empty() || !adapter_.empty()) throw UsageError("--adapter must name one folder.");
                 adapter_ = folder;
               }});
    flags.choice("--quantize", format_, {"f32", "f16", "bf16"},
                 "The format of the matrices (default: as they are, and f16 where an adapter is merged)");
    flags.json(json_);
  }

  void run() override {
    const ConvertResult written = convert_until_interrupted();
    const double bits = 8.0 * static_cast<double>(written.bytes) / static_cast<double>(written.weights);
    Json result = Json::Object{{"bytes", written.bytes}, {"bits_per_weight", bits}};
    std::vector<std::vector<std::string>> rows = {{"size", readable_bytes(written.bytes)},
                                                  {"bits per weight", formatted("{:.2f}", bits)}};
    if (const std::optional<MergeDivergence> divergence = measure()) {
      result.set("kl_divergence", divergence->merged);
      result.set("base_kl_divergence", divergence->base);
      rows.push_back({"KL divergence", formatted("{:.3g} from the model with its adapter, over {} sampled tokens",
                                                 divergence->merged, divergence->tokens)});
      rows.push_back({"without the adapter", formatted("{:.3g}", divergence->base)});
    }
    json_ ? print_json(result) : print_table(rows);
  }

 private:
  /// Ctrl-C unwinds, so that no half-written file is left.
  ConvertResult convert_until_interrupted() const {
    const InterruptScope interrupt;
    const Reporter console = console_reporter();
    const auto on_progress = [&](const Progress& progress) {
      interrupt.throw_if_interrupted();
      console.progress(progress);
    };
    return convert_model(
        name_, output_,
        {.adapter = adapter_, .format = find_dtype(format_), .reporter = {console.on_note, on_progress}});
  }

  std::optional<MergeDivergence> measure() const {
    if (adapter_.empty()) return std::nullopt;
    try {
      return measure_merge(name_, output_, {.device = {.device = "cpu"}, .adapters = {adapter_}});
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::numeric) throw;
      note(formatted("{} is written, but its divergence is not measured. {}", output_, error.what()));
      return std::nullopt;
    }
  }

  std::string name_;
  std::string output_;
  std::string adapter_;
  std::string format_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_convert() { return std::make_unique<Convert>(); }

}  // namespace treadle::cli
