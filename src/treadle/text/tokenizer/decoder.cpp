#include "treadle/text/tokenizer/decoder.h"

#include "treadle/base/format.h"
#include "treadle/text/tokenizer/byte_spelling.h"
#include "treadle/text/tokenizer/description.h"
#include "treadle/text/tokenizer/pre_tokenizer.h"

namespace treadle::tokenization {

Decoder::Decoder(const Json* description) : separates_(description == nullptr), drops_first_space_(separates_) {
  for (const Json* step : steps_of(description, "decoders")) add_step(*step);
}

void Decoder::add_step(const Json& step) {
  const std::string_view type = read_string(step, "type");
  if (type == "ByteLevel") {
    byte_level_ = fused_ = true;
  } else if (type == "ByteFallback") {
    byte_fallback_ = true;
  } else if (type == "Fuse") {
    fused_ = true;
  } else if (type == "Metaspace") {
    const Metaspace metaspace = Metaspace::read(step);
    replacements_.push_back({metaspace.replacement, " "});
    drops_first_space_ = metaspace.prepend != Metaspace::Prepend::never;
  } else if (type == "Replace") {
    add_replace(step);
  } else if (type == "Strip") {
    add_strip(step);
  } else if (type == "WordPiece") {
    add_word_piece(step);
  } else {
    refuse("decoder", type, "ByteLevel, ByteFallback, Metaspace, Replace, Fuse, Strip, WordPiece and Sequence");
  }
}

void Decoder::add_word_piece(const Json& step) {
  separates_ = drops_first_space_ = true;
  replacements_.push_back({" " + std::string(read_string(step, "prefix", "##")), ""});
  if (!read_flag(step, "cleanup", true)) return;
  for (const std::string joined : {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"})
    replacements_.push_back({" " + joined, joined});
}

void Decoder::add_replace(const Json& step) {
  const std::string_view from = read_string(step.at("pattern"), "String", "");
  const std::string_view to = read_string(step, "content");
  if (fused_ || from.empty() || to.size() > from.size()) {
    fail(ErrorKind::unsupported, "A Replace decoder must come before Fuse, and replace a String with one no longer.");
  }
  replacements_.push_back({std::string(from), std::string(to)});
}

void Decoder::add_strip(const Json& step) {
  const int64_t start = step.at("start").integer("start");
  const int64_t stop = step.at("stop").integer("stop");
  if (start == 0 && stop == 0) return;
  if (!fused_ || drops_first_space_ || read_string(step, "content") != " " || start != 1 || stop != 0) {
    fail(ErrorKind::unsupported, "A Strip decoder must come after Fuse, and take one space from the start.");
  }
  drops_first_space_ = true;
}

std::string Decoder::piece(std::string_view spelling) const {
  if (const std::optional<char> byte = from_byte_token(spelling); byte && byte_fallback_) return {*byte};
  std::string text = added_piece(spelling);
  if (!byte_level_) return text;
  return from_byte_alphabet(text).value_or(std::move(text));
}

std::string Decoder::added_piece(std::string_view text) const {
  std::string result(separates_ && !text.empty() ? 1 : 0, ' ');
  result += text;
  for (const auto& [from, to] : replacements_) {
    for (size_t at = result.find(from); at != std::string::npos; at = result.find(from, at + to.size())) {
      result.replace(at, from.size(), to);
    }
  }
  return result;
}

}  // namespace treadle::tokenization
