// Gathers a checkpoint's tokenizer, chat template, stop tokens and sampling defaults from wherever it keeps them.
#pragma once

#include <filesystem>

#include "treadle/base/progress.h"
#include "treadle/models/side_files.h"
#include "treadle/text/text_config.h"

namespace treadle {

class GgufFile;

/// In GGUF, the stop tokens that its own keys have no room for.
inline constexpr std::string_view more_stop_tokens_key = "tokenizer.treadle.stop_token_ids";

/// Every file is optional. `config_file` stands for config.json.
TextConfig read_text_config(const SideFiles& files, const Reporter& reporter,
                            const std::filesystem::path& config_file = {});
TextConfig read_text_config(const GgufFile& file);

/// `bos_token` and its like, as a chat template gets them.
Json read_token_variables(const SideFiles& files);
Json read_token_variables(const GgufFile& file);
/// Conversion to GGUF keeps few of a checkpoint's stop tokens, so the usual others are found by their spelling.
std::vector<TokenId> spelled_stop_tokens(const Tokenizer& tokenizer);

}  // namespace treadle
