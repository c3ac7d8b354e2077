#pragma once

#include <random>

#include "fuzz/targets.h"

namespace treadle::fuzz {

/// libFuzzer's changes of bytes seldom leave JSON valid, and in a large file seldom hit its header or keep its offsets.
class Mutator {
 public:
  explicit Mutator(const Target& target);

  /// The result may be longer than `most`.
  std::string changed(std::string input, size_t most, unsigned seed);

 private:
  size_t below(size_t count) { return random_() % count; }
  const std::string& any_word() { return words_[below(words_.size())]; }
  std::string changed_text(std::string text, size_t most);
  /// Larger parts are likelier.
  size_t any_place(const Json& container);
  const Json& any_part(const Json& value);
  Json other_value(const Json& value, const Json& whole);
  /// Adds, replaces or removes one part of `value`, which is a part of `whole`.
  Json changed_json(const Json& value, const Json& whole);

  std::vector<std::string> words_;
  std::mt19937 random_;
};

}  // namespace treadle::fuzz
