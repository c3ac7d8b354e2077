// Writing a model with the least loss for its size: calibration, and a format for each matrix. See docs/quantizing.md.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "treadle/models/convert.h"

namespace treadle {

struct CompressOptions {
  ConvertOptions convert;
  /// Text or chats, as `train` reads them. Each matrix is then rounded so that its products with them change least.
  std::filesystem::path calibration;
  int64_t calibration_tokens = 32768;  // of a longer file, so many are taken, from all over it
  /// In place of `convert.format`: the most bytes that the file may have. 0 is no target.
  uint64_t target_size = 0;
};

/// `convert_model`, which is all that it does with neither calibration nor a target. Calibration needs a .gguf or
/// .apr output, and a target a .gguf one.
ConvertResult compress_model(const std::string& name, const std::filesystem::path& output,
                             const CompressOptions& options = {});

}  // namespace treadle
