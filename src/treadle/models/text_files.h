// Gathers a checkpoint's tokenizer, chat template, stop tokens and sampling defaults from wherever it keeps them.
#pragma once

#include <filesystem>

#include "treadle/base/progress.h"
#include "treadle/text/text_config.h"

namespace treadle {

class GgufFile;

/// Every file of the folder is optional. `config_file` stands for its config.json.
TextConfig read_text_config(const std::filesystem::path& folder, const Reporter& reporter,
                            const std::filesystem::path& config_file = {});
TextConfig read_text_config(const GgufFile& file);

}  // namespace treadle
