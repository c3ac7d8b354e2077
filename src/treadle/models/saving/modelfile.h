// The file from which `ollama create` imports a GGUF file.
#pragma once

#include <filesystem>
#include <string>

#include "treadle/base/progress.h"
#include "treadle/text/text_config.h"

namespace treadle {

/// `Modelfile` beside the model. One that is there already is refused, unless it was written for that same file.
std::filesystem::path modelfile_path(const std::filesystem::path& gguf);

/// With the chat template in Ollama's language, the stop tokens and the sampling defaults.
std::string modelfile_text(const std::filesystem::path& gguf, const TextConfig& text, const Reporter& reporter);

}  // namespace treadle
