#pragma once

#include <cstdint>
#include <filesystem>

namespace treadle::train {

/// Writes the Hugging Face files of a tokenizer whose ids 0 to 255 are bytes. Where the model's vocabulary has room,
/// 256 is `<|endoftext|>`.
void write_byte_tokenizer(const std::filesystem::path& folder, int64_t vocabulary);

}  // namespace treadle::train
