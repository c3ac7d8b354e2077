#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "treadle/base/json.h"

namespace treadle::tokenization {

enum class TokenType : int8_t { normal = 1, unknown, control, user_defined, unused, byte };

/// What a GGUF file leaves unsaid when it only names its kind of tokenizer.
struct GgufFamily {
  Json stages;                 // the "normalizer", "pre_tokenizer" and "decoder" of the family's tokenizer.json
  bool sentencepiece = false;  // scores in place of merges
  bool byte_fallback = false;  // in place of the byte alphabet
  bool ignore_merges = false;
  bool adds_bos = false;  // unless the file says otherwise
};

/// From tokenizer.ggml.model and tokenizer.ggml.pre. An unknown name is an error.
GgufFamily find_gguf_family(const Json& metadata);

/// The stages of the two kinds that only encoders have, "bert" and "t5". A table of replacements stays a list of bytes.
Json word_piece_stages(const Json& metadata);
Json unigram_stages(const Json& metadata);

/// GGUF marks the pieces that begin a word with ▁, where WordPiece marks the others with ##.
std::string word_piece_spelling(std::string_view stored, bool is_added);

/// The usual tokenizer.ggml.pre of each byte-level family.
std::vector<std::string_view> byte_level_names();

}  // namespace treadle::tokenization
