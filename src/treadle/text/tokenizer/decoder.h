#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "treadle/base/json.h"

namespace treadle::tokenization {

/// Says which bytes a token stands for. It takes only steps that treat each token alone, so that text can be streamed.
class Decoder {
 public:
  /// From the "decoder" of tokenizer.json; null puts a space between tokens.
  explicit Decoder(const Json* description);

  /// The bytes of one of the model's tokens in the middle of a text.
  std::string piece(std::string_view spelling) const;
  /// The same for an added token, which is never spelled in bytes.
  std::string added_piece(std::string_view text) const;
  bool drops_first_space() const { return drops_first_space_; }

 private:
  struct Replacement {
    std::string from;
    std::string to;
  };

  void add_step(const Json& step);
  void add_replace(const Json& step);
  void add_word_piece(const Json& step);
  void add_strip(const Json& step);

  std::vector<Replacement> replacements_;
  bool separates_ = false;
  bool byte_level_ = false;
  bool byte_fallback_ = false;
  bool fused_ = false;  // the steps so far have joined the tokens into one text
  bool drops_first_space_ = false;
};

}  // namespace treadle::tokenization
