// From a record to tokens, and to which of them are learned.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "treadle/text/reply/dialect.h"
#include "treadle/text/text_config.h"
#include "treadle/train/data/record.h"

namespace treadle::train {

/// One sequence, which attends to nothing outside itself.
struct Sample {
  std::vector<TokenId> tokens;
  std::vector<bool> learned;  // for each token, whether predicting it counts in the loss; never the first
};

/// What a user should know about how a record was read.
struct Remarks {
  bool reasoning_left_out = false;
  bool tools_left_out = false;
  bool end_added = false;
};

/// Any thread may use it. A record's own text never becomes a control token.
class SampleMaker {
 public:
  /// `text` has a tokenizer.
  explicit SampleMaker(const TextConfig& text);

  /// Each answer follows the prompt that the server would render for it, and ends with the token that stops the model.
  /// Answers share a sample as long as the template leaves the earlier ones as they were.
  std::vector<Sample> samples(const Chat& chat, Remarks& remarks) const;
  Sample sample(const Completion& pair) const;

  /// Without BOS or EOS.
  std::vector<TokenId> encode(std::string_view text) const;
  /// What the tokenizer puts before every text, and what ends a document.
  std::optional<TokenId> begin() const { return begin_; }
  std::optional<TokenId> end() const { return end_; }

 private:
  Sample turn(const Chat& chat, size_t place, Remarks& remarks) const;
  Prompt render(const Chat& chat, Json::Array messages, bool prompts) const;
  std::vector<TokenId> encode(const Prompt& prompt) const;

  TextConfig text_;
  replies::Dialect dialect_;
  std::optional<TokenId> begin_;
  std::optional<TokenId> end_;
};

}  // namespace treadle::train
