#include "treadle/text/tokenizer/pre_tokenizer.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/base/utf8.h"
#include "treadle/text/tokenizer/byte_spelling.h"
#include "treadle/text/tokenizer/description.h"
#include "treadle/text/tokenizer/pattern.h"

namespace treadle::tokenization {
namespace {

using Steps = std::vector<PreTokenizer::Step>;

/// What becomes of the delimiters that a pattern finds.
enum class Behavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

Behavior read_behavior(std::string_view name) {
  if (name == "Removed") return Behavior::removed;
  if (name == "Isolated") return Behavior::isolated;
  if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Behavior::merged_with_next;
  if (name == "Contiguous") return Behavior::contiguous;
  refuse("Split behavior", name, "Removed, Isolated, MergedWithPrevious, MergedWithNext and Contiguous");
}

/// Whether two neighbouring parts, each a delimiter or not, are one word.
bool joins(Behavior behavior, bool left, bool right) {
  switch (behavior) {
    case Behavior::merged_with_previous: return !left && right;
    case Behavior::merged_with_next: return left && !right;
    case Behavior::contiguous: return left == right;
    default: return false;
  }
}

struct Split {
  Pattern pattern;
  Behavior behavior = Behavior::isolated;
  bool invert = false;  // the delimiters are what the pattern does not match

  void operator()(const Word& word, const WordSink& sink) const {
    size_t start = 0;
    bool after_delimiter = false;
    const auto emit_up_to = [&](size_t end) {
      if (end > start) sink({word.text.substr(start, end - start), word.starts_text && start == 0});
      start = end;
    };
    pattern.partition(word.text, [&](size_t begin, size_t end, bool is_match) {
      const bool is_delimiter = is_match != invert;
      if (!joins(behavior, after_delimiter, is_delimiter)) emit_up_to(begin);
      if (is_delimiter && behavior == Behavior::removed) start = end;
      after_delimiter = is_delimiter;
    });
    emit_up_to(word.text.size());
  }
};

void add_byte_level(Steps& steps, const Json& description) {
  if (read_flag(description, "add_prefix_space", true)) {
    steps.emplace_back([](const Word& word, const WordSink& sink) {
      const std::string spaced = std::string(word.text.starts_with(' ') ? "" : " ").append(word.text);
      sink({spaced, word.starts_text});
    });
  }
  if (read_flag(description, "use_regex", true)) {
    steps.emplace_back(
        Split{Pattern::regex(R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)")});
  }
  steps.emplace_back([](const Word& word, const WordSink& sink) {
    const std::string spelling = to_byte_alphabet(word.text);
    sink({spelling, word.starts_text});
  });
}

void add_metaspace(Steps& steps, const Json& description) {
  const Metaspace metaspace = Metaspace::read(description);
  steps.emplace_back([metaspace](const Word& word, const WordSink& sink) {
    using enum Metaspace::Prepend;
    const bool wants_prefix = metaspace.prepend == always || (metaspace.prepend == first && word.starts_text);
    const bool has_prefix = word.text.starts_with(' ') || word.text.starts_with(metaspace.replacement);
    std::string spelling = wants_prefix && !has_prefix ? metaspace.replacement : "";
    for (const char& byte : word.text) spelling += byte == ' ' ? metaspace.replacement : std::string_view(&byte, 1);
    sink({spelling, word.starts_text});
  });
  if (read_flag(description, "split", true)) {
    steps.emplace_back(Split{Pattern::exact(metaspace.replacement), Behavior::merged_with_next});
  }
}

void add_step(Steps& steps, const Json& description) {
  const std::string_view type = read_string(description, "type");
  if (type == "Split") {
    steps.emplace_back(Split{.pattern = Pattern::read(description.at("pattern")),
                             .behavior = read_behavior(read_string(description, "behavior")),
                             .invert = read_flag(description, "invert", false)});
  } else if (type == "Digits") {
    steps.emplace_back(
        Split{Pattern::regex(read_flag(description, "individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)")});
  } else if (type == "ByteLevel") {
    add_byte_level(steps, description);
  } else if (type == "Metaspace") {
    add_metaspace(steps, description);
  } else if (type == "WhitespaceSplit" || type == "BertPreTokenizer") {
    steps.emplace_back(Split{Pattern::regex(R"(\s+)"), Behavior::removed});
    if (type == "BertPreTokenizer") steps.emplace_back(Split{Pattern::regex(R"([\p{P}$+<=>^`|~])")});
  } else {
    refuse("pre-tokenizer", type,
           "Split, Digits, ByteLevel, Metaspace, WhitespaceSplit, BertPreTokenizer and Sequence");
  }
}

}  // namespace

Metaspace Metaspace::read(const Json& description) {
  Metaspace metaspace{.replacement = std::string(read_string(description, "replacement"))};
  require_utf8(metaspace.replacement, "replacement");
  if (metaspace.replacement.empty() || first_utf8(metaspace.replacement).size != metaspace.replacement.size()) {
    fail(ErrorKind::invalid_data, "The replacement of Metaspace must be one character.");
  }
  // Files from before prepend_scheme have add_prefix_space.
  const std::string_view scheme =
      read_string(description, "prepend_scheme", read_flag(description, "add_prefix_space", true) ? "always" : "never");
  if (scheme == "first") {
    metaspace.prepend = Prepend::first;
  } else if (scheme == "never") {
    metaspace.prepend = Prepend::never;
  } else if (scheme != "always") {
    refuse("prepend_scheme", scheme, "always, first and never");
  }
  return metaspace;
}

PreTokenizer::PreTokenizer(const Json* description) {
  const std::vector<const Json*> steps = steps_of(description, "pretokenizers");
  if (std::ranges::count(steps, "ByteLevel", [](const Json* step) { return read_string(*step, "type"); }) > 1) {
    fail(ErrorKind::invalid_data, "The pre-tokenizer has more than one ByteLevel step, which nothing could decode.");
  }
  for (const Json* step : steps) add_step(steps_, *step);
}

void PreTokenizer::run_from(size_t step, const Word& word, const WordSink& sink) const {
  if (step == steps_.size()) {
    sink(word);
    return;
  }
  const auto next = [&](const Word& part) { run_from(step + 1, part, sink); };
  steps_[step](word, std::cref(next));  // a reference fits in a std::function without an allocation
}

}  // namespace treadle::tokenization
