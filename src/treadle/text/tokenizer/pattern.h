#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "treadle/base/json.h"

namespace treadle::tokenization {

/// What a normalizer or a pre-tokenizer looks for: an exact string or a regular expression.
class Pattern {
 public:
  using Visit = std::function<void(size_t begin, size_t end, bool is_match)>;

  static Pattern exact(std::string_view text);
  /// In the dialect of Oniguruma, for which tokenizer.json files are written.
  static Pattern regex(std::string_view source);
  /// From {"String": ...} or {"Regex": ...}.
  static Pattern read(const Json& description);

  /// Visits, in order, the matches and the gaps between them. The text must be valid UTF-8.
  void partition(std::string_view text, const Visit& visit) const;

 private:
  class Regex;

  std::string exact_;
  std::shared_ptr<const Regex> regex_;
};

}  // namespace treadle::tokenization
