#include "model_flags.h"

#include "console.h"
#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/models/load_choices.h"

namespace treadle::cli {
namespace {

std::string parse_device(const std::string& value) {
  const std::string device = lower_case(value);
  for (const std::string kind : {"cuda:", "webgpu:"}) {
    if (!device.starts_with(kind)) continue;
    return formatted("{}{}", kind, parse_integer(device.substr(kind.size()), {}, "The N of --device " + kind + "N"));
  }
  require_choice(device, {"auto", "cpu", "cuda", "webgpu"}, "--device");
  return device;
}

}  // namespace

void ModelFlags::declare(Flags& flags) {
  flags.model(name);
  declare_loading(flags);
  tracing.declare(flags);
}

void ModelFlags::declare_loading(Flags& flags) {
  flags.group("Model");
  flags.add({.name = "--device",
             .value_name = "auto|cpu|cuda|webgpu",
             .help = "Where to compute; cuda:N names a card (default: auto)",
             .set = [this](const std::string& value) { device = parse_device(value); }});
  flags.size("--gpu-memory", gpu_memory, "The most memory to use on a GPU, as in 8G (default: all that is free)");
  flags.integer("--threads", threads, {1, 1024}, "CPU threads (default: the cores that the process may use)");
  flags.integer("--context", context, {1}, "The most tokens in one sequence");
  flags.add({.name = "--quantize",
             .value_name = "FORMAT",
             .help = "Quantize the weights while loading: q8_0, q6_k, q5_k_m, q4_k_m, q4_0, ...",
             .set = [this](const std::string& value) {
               quantize = lower_case(value);
               require_choice(quantize, quantization_names(), "--quantize");
             }});
  flags.suggest(quant::mix_names());
  flags.choice("--kv-type", kv_type, {"f32", "f16", "q8_0", "fp8"},
               "The format of the KV cache (default: f16 with quantized weights or CUDA, else f32)");
  flags.add({.name = "--adapter",
             .value_name = "DIR",
             .help = several_adapters ? "A LoRA adapter of the first model, which requests name; may be repeated"
                                      : "A LoRA adapter: a folder in PEFT's layout, or a .gguf file",
             .set = [this](const std::string& folder) {
               if (folder.empty()) throw UsageError("--adapter must not be empty.");
               if (!several_adapters && !adapters.empty())
                 throw UsageError("Only `serve` takes more than one --adapter.");
               adapters.push_back(folder);
             }});
  flags.toggle("--deterministic", deterministic,
               "Give the same logits however tokens are batched (the CPU always does; CUDA is then slower)");
}

LoadOptions ModelFlags::options() const {
  return {.device = {.device = device, .threads = threads, .gpu_memory = gpu_memory, .deterministic = deterministic},
          .context = context,
          .quantize = find_quantization(quantize),
          .kv_type = find_dtype(kv_type),
          .reporter = console_reporter(),
          .adapters = adapters};
}

LoadedModel ModelFlags::load() {
  tracing.check_output();
  const double start_ms = now_ms();
  LoadedModel model = load_model(name, options());
  load_ms = now_ms() - start_ms;
  if (Trace* trace = tracing.trace()) trace->push_back({.step = "load", .start_ms = start_ms, .duration_ms = load_ms});
  return model;
}

LoadedModel ModelFlags::load_reference(const std::string& reference, const LoadedModel& model) const {
  return load_model(reference, {.backend = model.backend, .context = context, .reporter = console_reporter()});
}

void declare_reference(Flags& flags, std::optional<std::string>& reference) {
  flags.add({.name = "--reference",
             .value_name = "MODEL",
             .help = "Compare with this model, loaded without --quantize, --kv-type and --adapter",
             .set = [&reference](const std::string& value) { reference = value; }});
}

void declare_token_ids(Flags& flags, std::vector<TokenId>& ids, const std::string& help) {
  flags.add({.name = "--token-ids", .value_name = "ID,...", .help = help, .set = [&ids](const std::string& list) {
               ids.clear();
               for (const std::string_view id : split_list(list)) {
                 ids.push_back(static_cast<TokenId>(parse_integer(id, {}, "Each of --token-ids")));
               }
             }});
}

const Tokenizer& require_tokenizer(const TextConfig& text, const std::string& model, std::string_view advice) {
  if (!text.tokenizer) fail(ErrorKind::not_found, "{} has no tokenizer. {}", model, advice);
  return *text.tokenizer;
}

const ChatTemplate& require_chat_template(const TextConfig& text, const std::string& model, std::string_view advice) {
  if (!text.chat_template) fail(ErrorKind::not_found, "{} has no chat template. {}", model, advice);
  return *text.chat_template;
}

}  // namespace treadle::cli
