#include "treadle/text/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>

#include "treadle/base/format.h"
#include "treadle/base/utf8.h"
#include "treadle/text/tokenizer/character_steps.h"
#include "treadle/text/tokenizer/description.h"
#include "treadle/text/tokenizer/pattern.h"

namespace treadle::tokenization {
namespace {

constexpr size_t max_insertion_bytes = 64;
constexpr size_t max_growth = 64;  // NFKD alone can make a text 11 times as long

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

/// Sorts each run of combining marks by class, keeping the order within a class.
void order_marks(std::vector<utf8proc_int32_t>& codes) {
  for (auto at = codes.begin(); at != codes.end();) {
    at = std::ranges::find_if(at, codes.end(), combining_class);
    std::multimap<int, utf8proc_int32_t> marks;
    for (auto mark = at; mark != codes.end() && combining_class(*mark) != 0; ++mark)
      marks.emplace(combining_class(*mark), *mark);
    for (const auto& [rank, code] : marks) *at++ = code;
  }
}

/// utf8proc_map would do, but it orders combining marks in quadratic time.
std::string normal_form(std::string_view text, utf8proc_option_t options) {
  std::vector<utf8proc_int32_t> codes;
  while (!text.empty()) {
    const Utf8Character character = first_utf8(text);
    text.remove_prefix(character.size);
    std::array<utf8proc_int32_t, 32> parts{};  // the longest decomposition has 18
    const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(character.code), parts.data(),
                                               parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  order_marks(codes);
  codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  std::string result;
  for (const utf8proc_int32_t code : codes) append_utf8(result, code);
  return result;
}

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

/// Whether normalization cannot join the first character to what precedes it.
bool starts_afresh(std::string_view text) {
  return is_ascii(text[0]) || text.starts_with("\u11A7");  // which utf8proc 2.8 loses after a Hangul syllable
}

/// Appends what a range of `source` became. Its unchanged start and end keep their marks.
void append_changed(MarkedText& result, const MarkedText& source, size_t begin, size_t end, std::string_view changed) {
  const std::string_view original = source.text().substr(begin, end - begin);
  const size_t head = std::ranges::mismatch(original, changed).in1 - original.begin();
  const size_t tail =
      std::mismatch(original.rbegin(), original.rend() - head, changed.rbegin(), changed.rend() - head).first -
      original.rbegin();
  result.append(source, begin, begin + head);
  result.append(changed.substr(head, changed.size() - head - tail), source.any_literal(begin + head, end - tail));
  result.append(source, end - tail, end);
}

Normalizer::Step unicode_step(int form) {
  return [options = static_cast<utf8proc_option_t>(form | UTF8PROC_STABLE)](const MarkedText& source) {
    const std::string_view text = source.text();
    MarkedText result;
    size_t done = 0;
    for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
      end = begin + 1;
      while (end < text.size() && !starts_afresh(text.substr(end))) ++end;
      if (end == begin + 1) continue;  // ASCII is in every normal form
      result.append(source, done, begin);
      append_changed(result, source, begin, end, normal_form(text.substr(begin, end - begin), options));
      done = end;
    }
    result.append(source, done, text.size());
    return result;
  };
}

std::string read_insertion(const Json& step, std::string_view key) {
  const std::string_view text = read_string(step, key);
  require_utf8(text, key);
  if (text.size() > max_insertion_bytes) {
    fail(ErrorKind::limit, "A normalizer inserts {} bytes, but the limit is {}.", text.size(), max_insertion_bytes);
  }
  return std::string(text);
}

Normalizer::Step prepend_step(const Json& step) {
  return [prefix = read_insertion(step, "prepend")](const MarkedText& source) {
    MarkedText result;
    result.append(prefix, false);
    result.append(source, 0, source.size());
    return result;
  };
}

Normalizer::Step replace_step(const Json& step) {
  return [pattern = Pattern::read(step.at("pattern")),
          content = read_insertion(step, "content")](const MarkedText& source) {
    MarkedText result;
    pattern.partition(source.text(), [&](size_t begin, size_t end, bool is_match) {
      if (is_match) {
        result.append(content, source.any_literal(begin, end));
      } else {
        result.append(source, begin, end);
      }
    });
    return result;
  };
}

Normalizer::Step read_step(const Json& step) {
  const std::string_view type = read_string(step, "type");
  if (type == "NFC") return unicode_step(UTF8PROC_COMPOSE);
  if (type == "NFD") return unicode_step(UTF8PROC_DECOMPOSE);
  if (type == "NFKC") return unicode_step(UTF8PROC_COMPOSE | UTF8PROC_COMPAT);
  if (type == "NFKD") return unicode_step(UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT);
  if (type == "Prepend") return prepend_step(step);
  if (type == "Replace") return replace_step(step);
  if (type == "Lowercase") return lowercase_step();
  if (type == "StripAccents") return drop_marks_step(true);
  if (type == "Strip") return strip_step(read_flag(step, "strip_left", true), read_flag(step, "strip_right", true));
  if (type == "Precompiled") return precompiled_step(step.at("precompiled_charsmap"));
  refuse("normalizer", type,
         "NFC, NFD, NFKC, NFKD, Prepend, Replace, Lowercase, StripAccents, Strip, BertNormalizer, Precompiled and "
         "Sequence");
}

void add_bert_steps(std::vector<Normalizer::Step>& steps, const Json& step) {
  const bool lowercase = read_flag(step, "lowercase", true);
  if (read_flag(step, "clean_text", true)) steps.push_back(clean_step());
  if (read_flag(step, "handle_chinese_chars", true)) steps.push_back(isolate_chinese_step());
  if (read_flag(step, "strip_accents", lowercase))
    steps.insert(steps.end(), {unicode_step(UTF8PROC_DECOMPOSE), drop_marks_step(false)});
  if (lowercase) steps.push_back(lowercase_step());
}

}  // namespace

Normalizer::Normalizer(const Json* description) {
  for (const Json* step : steps_of(description, "normalizers")) {
    if (read_string(*step, "type") == "BertNormalizer") {
      add_bert_steps(steps_, *step);
    } else {
      steps_.push_back(read_step(*step));
    }
  }
}

MarkedText Normalizer::apply(MarkedText text) const {
  const size_t limit = max_growth * (text.size() + max_insertion_bytes);
  for (const Step& step : steps_) {
    if (text.size() == 0) break;
    text = step(text);
    if (text.size() > limit) {
      fail(ErrorKind::limit, "The tokenizer's normalizer makes the text more than {} times as long.", max_growth);
    }
  }
  return text;
}

}  // namespace treadle::tokenization
