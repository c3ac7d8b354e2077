#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/base/json.h"

namespace treadle::tokenization {

struct Word {
  std::string_view text;     // valid UTF-8, and not empty
  bool starts_text = false;  // nothing precedes it, not even an added token
};

using WordSink = std::function<void(const Word&)>;

/// Splits text into the words that no token may cross, spelled as the vocabulary is.
class PreTokenizer {
 public:
  using Step = std::function<void(const Word&, const WordSink&)>;

  /// From the "pre_tokenizer" of tokenizer.json; null leaves the text as one word.
  explicit PreTokenizer(const Json* description);

  void split(const Word& text, const WordSink& sink) const { run_from(0, text, sink); }

 private:
  void run_from(size_t step, const Word& word, const WordSink& sink) const;

  std::vector<Step> steps_;
};

/// What a "Metaspace" pre-tokenizer or decoder declares.
struct Metaspace {
  enum class Prepend { always, first, never };

  static Metaspace read(const Json& description);

  std::string replacement;  // the character that stands for a space
  Prepend prepend = Prepend::always;
};

}  // namespace treadle::tokenization
