// The normalizers of encoders, which look at a character or two at a time.
#pragma once

#include "treadle/text/tokenizer/normalizer.h"

namespace treadle::tokenization {

/// Drops control characters, and makes all white space a space.
Normalizer::Step clean_step();
/// Puts spaces around each Chinese character.
Normalizer::Step isolate_chinese_step();
Normalizer::Step lowercase_step();
/// Drops the marks that take no room, or else all combining marks.
Normalizer::Step drop_marks_step(bool spacing_too);
Normalizer::Step strip_step(bool left, bool right);
/// SentencePiece's table of replacements: base64 in tokenizer.json, or a list of bytes from GGUF.
Normalizer::Step precompiled_step(const Json& table);

}  // namespace treadle::tokenization
