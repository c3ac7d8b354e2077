#include "treadle/text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <limits>
#include <new>
#include <optional>

#include "treadle/base/format.h"
#include "treadle/base/utf8.h"
#include "treadle/text/tokenizer/description.h"

namespace treadle::tokenization {
namespace {

struct Match {
  size_t begin;
  size_t end;
};

template <class Type>
using Owned = std::unique_ptr<Type, void (*)(Type*)>;

/// What PCRE2 writes to while it matches; one for each thread.
struct Scratch {
  static constexpr size_t max_backtracking_bytes = size_t{64} << 20;  // reserved, and resident only once used

  Owned<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
  Owned<pcre2_jit_stack> stack{pcre2_jit_stack_create(32 << 10, max_backtracking_bytes, nullptr), pcre2_jit_stack_free};

  Scratch() {
    if (!data || !context) throw std::bad_alloc();
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
    pcre2_set_heap_limit(context.get(), max_backtracking_bytes >> 10);
  }
};

std::string error_text(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

/// The length of the construct that begins `rest`, if PCRE2 would accept it with another meaning than Oniguruma's.
size_t differing_construct(std::string_view rest, bool in_class) {
  if (rest.starts_with("\\p{") || rest.starts_with("\\P{")) {
    // Past the general categories, a name may be a script, which PCRE2 widens to its extensions.
    const size_t close = rest.find('}');
    return close != std::string_view::npos && close > 5 ? close + 1 : 0;
  }
  if (rest.size() > 1 && rest[0] == '\\')
    return std::string_view("wWbBhHvV").find(rest[1]) != std::string_view::npos ? 2 : 0;
  if (in_class) return rest.starts_with("&&") ? 2 : size_t{rest[0] == '['};
  if (rest.starts_with("(?m")) return 3;
  // After a counted repeat, + is possessive in PCRE2 and a second repeat in Oniguruma.
  const bool ends_count = rest[0] == ',' || (rest[0] >= '0' && rest[0] <= '9');
  return ends_count && rest.substr(1).starts_with("}+") ? 3 : 0;
}

std::string translate_from_oniguruma(std::string_view source) {
  std::string translated;
  bool in_class = false;
  for (std::string_view rest = source; !rest.empty();) {
    if (const size_t size = differing_construct(rest, in_class); size > 0) {
      fail(ErrorKind::unsupported, "The pattern {} uses {}, which is not supported.", source, rest.substr(0, size));
    }
    const std::string_view unit = rest.substr(0, rest[0] == '\\' ? 2 : 1);
    rest.remove_prefix(unit.size());
    if (unit == "[" || unit == "]") in_class = unit == "[";
    if (unit == "\\s" || unit == "\\S") {  // PCRE2's own \s also takes U+180E
      translated += unit == "\\s" ? "\\p{White_Space}" : "\\P{White_Space}";
    } else {
      translated += unit;
    }
  }
  return translated;
}

}  // namespace

class Pattern::Regex {
 public:
  explicit Regex(std::string_view source) : source_(source) {
    const std::string translated = translate_from_oniguruma(source);
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                              PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &offset,
                              nullptr));
    if (!code_) fail(ErrorKind::invalid_data, "The pattern {} is malformed: {}.", source, error_text(error));
    // Where the system forbids generated code this fails, and the interpreter finds the same matches.
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
  }

  std::optional<Match> find(std::string_view text, size_t from) const {
    thread_local const Scratch scratch;
    // A long run of one character may be backtracked over a few times; only worse than that is cut off.
    const size_t steps = std::min<size_t>(10'000'000 + 64 * text.size(), std::numeric_limits<uint32_t>::max());
    pcre2_set_match_limit(scratch.context.get(), static_cast<uint32_t>(steps));
    const int result = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                                   PCRE2_NO_UTF_CHECK, scratch.data.get(), scratch.context.get());
    if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
    if (result < 0) {
      fail(ErrorKind::limit, "The tokenizer's pattern {} backtracks too much on this text: {}.", source_,
           error_text(result));
    }
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(scratch.data.get());
    return Match{bounds[0], bounds[1]};
  }

 private:
  std::string source_;
  Owned<pcre2_code> code_{nullptr, pcre2_code_free};
};

Pattern Pattern::exact(std::string_view text) {
  if (text.empty()) fail(ErrorKind::invalid_data, "A pattern is the empty string.");
  require_utf8(text, "A pattern");
  Pattern pattern;
  pattern.exact_ = text;
  return pattern;
}

Pattern Pattern::regex(std::string_view source) {
  Pattern pattern;
  pattern.regex_ = std::make_shared<const Regex>(source);
  return pattern;
}

Pattern Pattern::read(const Json& description) {
  if (description.find("Regex") != nullptr) return regex(read_string(description, "Regex"));
  return exact(read_string(description, "String"));
}

void Pattern::partition(std::string_view text, const Visit& visit) const {
  const auto find = [&](size_t from) -> std::optional<Match> {
    if (regex_) return regex_->find(text, from);
    const size_t begin = text.find(exact_, from);
    return begin == std::string_view::npos ? std::nullopt : std::optional(Match{begin, begin + exact_.size()});
  };
  size_t done = 0;
  bool has_matched = false;
  for (size_t from = 0; from <= text.size();) {
    const std::optional<Match> match = find(from);
    if (!match) break;
    if (has_matched && match->end == done) {  // an empty match does not count where another ended
      from += from < text.size() ? first_utf8(text.substr(from)).size : 1;
      continue;
    }
    if (match->begin > done) visit(done, match->begin, false);
    visit(match->begin, match->end, true);
    from = done = match->end;
    has_matched = true;
  }
  if (done < text.size()) visit(done, text.size(), false);
}

}  // namespace treadle::tokenization
