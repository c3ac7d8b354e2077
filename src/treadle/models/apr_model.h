// A language model or an encoder in an .apr file.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "treadle/io/apr.h"
#include "treadle/io/gguf_writer.h"
#include "treadle/io/hub.h"
#include "treadle/models/side_files.h"

namespace treadle {

inline bool is_apr(const std::filesystem::path& path) { return path.extension() == ".apr"; }

/// The member of the metadata that holds what the format's own keys cannot, and its version.
inline constexpr std::string_view apr_own_key = "treadle";
inline constexpr int64_t apr_own_version = 1;

/// The families that the format's own keys describe.
inline constexpr auto apr_families =
    std::to_array<std::string_view>({"llama", "mistral", "qwen2", "qwen3", "qwen3_moe"});

/// The format's keys for a tokenizer, after "tokenizer.", and GGUF's, after "tokenizer.ggml.".
inline constexpr auto apr_tokenizer_keys =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"vocabulary", "tokens"},
                                                                  {"merges", "merges"},
                                                                  {"scores", "scores"},
                                                                  {"token_type", "token_type"},
                                                                  {"pre_type", "pre"},
                                                                  {"bos_token_id", "bos_token_id"},
                                                                  {"eos_token_id", "eos_token_id"},
                                                                  {"padding_token_id", "padding_token_id"},
                                                                  {"add_bos_token", "add_bos_token"}});

/// In GGUF's layout, with `metadata`, or else in Hugging Face's, with `files`.
struct AprModel {
  std::optional<GgufMetadata> metadata;
  SideFiles::Contents files;
  std::vector<TensorEntry> tensors;  // none for `HubFiles::text`
};

AprModel read_apr_model(const AprFile& file, HubFiles parts, const Reporter& reporter);
/// One that another program wrote, translated to GGUF's layout.
AprModel translate_apr_model(const AprFile& file, std::vector<TensorEntry> tensors, const Reporter& reporter);

/// Gives an entry other values, which are held in memory.
void replace_values(TensorEntry& entry, Tensor values);

}  // namespace treadle
