#pragma once

#include <cstdint>

#include "treadle/base/json.h"

namespace treadle::tokenization {

/// The `tokenizer.ggml.*` members of a GGUF file, from the contents of tokenizer.json and tokenizer_config.json. The
/// vocabulary is padded or cut to `rows` tokens. A tokenizer that GGUF has no name for is an error.
Json write_gguf(const Json& tokenizer, const Json& config, int64_t rows);

/// SentencePiece merges the pair whose token scores highest, so a token's score is minus the rank of its first merge.
Json scores_of(const Json::Array& spellings, const Json::Array& merges);

}  // namespace treadle::tokenization
