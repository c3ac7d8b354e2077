#pragma once

#include <optional>
#include <string>
#include <vector>

#include "flags.h"
#include "tracing.h"
#include "treadle/models/load.h"

namespace treadle::cli {

/// What every command that computes takes: MODEL, how to load it, and tracing.
struct ModelFlags {
  std::string name;
  std::string device = "auto";
  int threads = 0;
  uint64_t gpu_memory = 0;
  int64_t context = 0;
  std::string quantize;
  std::string kv_type;
  std::vector<std::string> adapters;
  bool several_adapters = false;  // whether --adapter may be repeated
  bool deterministic = false;     // the CPU always is
  Tracing tracing;
  double load_ms = 0;  // set by `load`

  void declare(Flags& flags);
  /// Without MODEL and tracing.
  void declare_loading(Flags& flags);
  LoadOptions options() const;
  LoadedModel load();
  /// On the device of `model`, without --quantize, --kv-type and --adapter.
  LoadedModel load_reference(const std::string& reference, const LoadedModel& model) const;
};

void declare_reference(Flags& flags, std::optional<std::string>& reference);
void declare_token_ids(Flags& flags, std::vector<TokenId>& ids, const std::string& help);

/// The tokenizer, or an error that names the model and ends with `advice`.
const Tokenizer& require_tokenizer(const TextConfig& text, const std::string& model, std::string_view advice);
const ChatTemplate& require_chat_template(const TextConfig& text, const std::string& model, std::string_view advice);

}  // namespace treadle::cli
