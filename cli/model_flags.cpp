#include "model_flags.h"

#include "console.h"
#include "treadle/base/format.h"

namespace treadle::cli {

void ModelFlags::declare(Flags& flags) {
  flags.model(name);
  declare_loading(flags);
  tracing.declare(flags);
}

void ModelFlags::declare_loading(Flags& flags) {
  flags.group("Model");
  flags.choice("--device", device, {"auto", "cpu", "cuda", "webgpu"}, "Where to compute (default: auto)");
  flags.integer("--threads", threads, {1, 1024}, "CPU threads (default: the cores that the process may use)");
  flags.integer("--context", context, {1}, "The most tokens in one sequence");
  flags.choice("--quantize", quantize, {"q8_0", "q4_0"}, "Quantize the weights while loading");
  flags.choice("--kv-type", kv_type, {"f32", "f16", "q8_0"},
               "The format of the KV cache (default: f16 with quantized weights, else f32)");
  flags.toggle("--deterministic", deterministic,
               "Give the same logits however tokens are batched (the CPU always does)");
}

LoadOptions ModelFlags::options() const {
  return {.device = {.device = device, .threads = threads},
          .context = context,
          .quantize = find_dtype(quantize),
          .kv_type = find_dtype(kv_type),
          .reporter = console_reporter()};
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
             .help = "Compare with this model, loaded without --quantize and --kv-type",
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
