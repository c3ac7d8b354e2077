#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "treadle/base/progress.h"
#include "treadle/quant/mix.h"

namespace treadle {

struct GgufPlan;
struct OpenedModel;
class ThreadPool;

struct ConvertOptions {
  std::string adapter;  // a folder in PEFT's layout or a GGUF adapter, which is merged into the weights
  /// For every matrix: f32, f16 or bf16, or for GGUF and .apr a block format or a mix. Unset, each keeps its format.
  /// With an adapter, those that it changes become f16, whose steps are an eighth of bf16's
  /// and erase less of it; in a folder so do those in f32.
  std::optional<quant::Mix> format;
  bool ollama = false;        // writes a Modelfile beside a GGUF file
  bool replace = false;       // lets it write over the model that a folder holds
  bool adapter_only = false;  // writes the adapter as a GGUF adapter for the model, and not the model
  int threads = 0;            // 0 is one for each processor
  Reporter reporter;
  /// For GGUF's layout, it is called in place of giving the tensors `format`. It may set their formats, their order and
  /// what they read: values, or bytes in their own format. `compress_model` is built on it.
  std::function<void(GgufPlan& plan, const OpenedModel& model, ThreadPool& pool)> revise;
};

struct ConvertResult {
  int64_t bytes = 0;  // of the tensors
  int64_t weights = 0;
  int64_t header_bytes = 0;             // the rest of a GGUF or .apr file
  std::map<DType, int64_t> weights_in;  // each format
};

/// Writes a model, as `load_model` names it, to a .gguf or .apr file or to a Hugging Face folder. It holds one tensor
/// at a time.
ConvertResult convert_model(const std::string& name, const std::filesystem::path& output,
                            const ConvertOptions& options = {});

}  // namespace treadle
