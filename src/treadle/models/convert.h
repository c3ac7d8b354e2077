#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "treadle/base/progress.h"
#include "treadle/quant/dtype.h"

namespace treadle {

struct ConvertOptions {
  std::string adapter;  // a folder in PEFT's layout, which is merged into the weights
  /// f32, f16 or bf16, for every matrix. Unset, each keeps its format, and MXFP4 becomes bf16. With an adapter, those
  /// that it changes and those in f32 become f16, whose steps are an eighth of bf16's and erase less of it.
  std::optional<DType> format;
  Reporter reporter;
};

struct ConvertResult {
  int64_t bytes = 0;  // of the tensors
  int64_t weights = 0;
};

/// Writes a Hugging Face model, as `load_model` names it, into another folder. It holds one tensor at a time.
ConvertResult convert_model(const std::string& name, const std::filesystem::path& folder,
                            const ConvertOptions& options = {});

}  // namespace treadle
