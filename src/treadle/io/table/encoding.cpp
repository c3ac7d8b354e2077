#include "treadle/io/table/encoding.h"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "treadle/base/format.h"
#include "treadle/base/utf8.h"
#include "treadle/io/file_names.h"

namespace treadle::io {
namespace {

using namespace std::string_view_literals;

int64_t line_at(std::string_view text, size_t at) { return std::ranges::count(text.substr(0, at), '\n') + 1; }

std::string convert(std::string& bytes, const std::string& encoding, std::string_view source) {
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(opened) == -1) {
    fail(ErrorKind::invalid_argument, "\"{}\" is no encoding that this system knows. `iconv --list` names them.",
         printable(encoding));
  }
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string text;
  std::string piece(1 << 16, '\0');
  char* in = bytes.data();
  for (size_t in_left = bytes.size(); in_left > 0;) {
    char* out = piece.data();
    size_t out_left = piece.size();
    const bool failed = iconv(opened, &in, &in_left, &out, &out_left) == static_cast<size_t>(-1) && errno != E2BIG;
    text.append(piece.data(), out);
    if (failed) {
      fail(ErrorKind::invalid_data, "{}, line {}: this is not {} text. Name the file's encoding with --encoding.",
           source, line_at(text, text.size()), encoding);
    }
  }
  return text;
}

/// Empty for a file of single bytes or of UTF-8.
std::string wide_encoding(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32";
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) return "UTF-16";
  size_t zeros[2] = {};  // at even and at odd places
  const size_t sample = std::min<size_t>(bytes.size(), 1024);
  for (size_t at = 0; at < sample; ++at) zeros[at % 2] += bytes[at] == '\0' ? 1 : 0;
  if (zeros[1] > sample / 4 && zeros[0] < sample / 16 + 1) return "UTF-16LE";
  return zeros[0] > sample / 4 && zeros[1] < sample / 16 + 1 ? "UTF-16BE" : "";
}

/// Whether every byte is from 1 to 127. Taking 1 from a zero sets its top bit.
bool is_plain_ascii(std::string_view bytes) {
  constexpr uint64_t ones = 0x0101010101010101;
  uint64_t seen = 0;
  for (std::array<uint64_t, 4> words; bytes.size() >= sizeof words; bytes.remove_prefix(sizeof words)) {
    std::memcpy(words.data(), bytes.data(), sizeof words);
    for (const uint64_t word : words) seen |= word | (word - ones);
  }
  const auto is_plain = [](char letter) { return letter != 0 && (letter & 0x80) == 0; };
  return (seen & (ones * 0x80)) == 0 && std::ranges::all_of(bytes, is_plain);
}

/// Whether the bytes are not UTF-8. A file with much of both is an error, since either reading would garble it.
bool has_single_byte_letters(std::string_view bytes, std::string_view source) {
  int64_t valid = 0;
  int64_t invalid = 0;
  size_t first_invalid = 0;
  const auto is_high = [](char letter) { return (letter & 0x80) != 0; };
  for (auto at = bytes.begin(); (at = std::find_if(at, bytes.end(), is_high)) != bytes.end();) {
    const Utf8Character character = first_utf8({at, bytes.end()});
    if (character.status == Utf8Character::Status::valid) {
      ++valid;
    } else if (invalid++ == 0) {
      first_invalid = at - bytes.begin();
    }
    at += static_cast<ptrdiff_t>(character.size);
  }
  if (invalid > 0 && valid * 20 > invalid) {
    fail(ErrorKind::invalid_data,
         "{}, line {}: this is not UTF-8, though other parts of the file are. Mend it, or name the encoding with "
         "--encoding.",
         source, line_at(bytes, first_invalid));
  }
  return invalid > 0;
}

}  // namespace

std::string composed(std::string text) {
  const bool has_accents = text.find('\xCC') != std::string::npos || text.find("\xE3\x82") != std::string::npos ||
                           text.find("\xE1\x85") != std::string::npos;  // Latin, kana and Hangul
  if (!has_accents) return text;
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &result,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  if (size < 0) fail(ErrorKind::invalid_data, "A table's text cannot be read: {}", utf8proc_errmsg(size));
  return {reinterpret_cast<const char*>(result), static_cast<size_t>(size)};
}

std::string decode_table_text(std::string bytes, std::string encoding, std::string_view source,
                              std::vector<std::string>& notes) {
  if (encoding.empty()) encoding = wide_encoding(bytes);
  if (!encoding.empty()) bytes = convert(bytes, encoding, source);
  while (bytes.starts_with("\uFEFF")) bytes.erase(0, 3);
  while (bytes.ends_with('\x1A') || bytes.ends_with('\0')) bytes.pop_back();  // how DOS ends a file
  if (is_plain_ascii(bytes)) return bytes;
  if (const size_t zero = bytes.find('\0'); zero != std::string::npos) {
    fail(ErrorKind::invalid_data, "{}, line {}: this is no text. Give a CSV, TSV or .xlsx file.", source,
         line_at(bytes, zero));
  }
  if (has_single_byte_letters(bytes, source)) {
    bytes = convert(bytes, "Windows-1252", source);
    notes.emplace_back("Read as Windows-1252, since it is not UTF-8. --encoding names another.");
  }
  if (bytes.size() > INT32_MAX) fail(ErrorKind::limit, "{} has more than 2 GiB of text.", source);
  return composed(std::move(bytes));
}

}  // namespace treadle::io
