// What tests/fixtures/encoders/make.py recorded.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "support/files.h"
#include "treadle/text/tokenizer.h"

namespace treadle::testing {

inline const Json& encoder_fixture() {
  static const Json expected = Json::read(fixture("encoders/expected.json"));
  return expected;
}

inline const std::vector<std::string>& encoder_sentences() {
  static const std::vector<std::string> sentences = [] {
    std::vector<std::string> texts;
    for (const Json& text : encoder_fixture().at("sentences").array()) texts.push_back(text.string());
    return texts;
  }();
  return sentences;
}

inline std::vector<int32_t> integers(const Json& list) {
  std::vector<int32_t> values;
  for (const Json& value : list.array()) values.push_back(static_cast<int32_t>(value.integer()));
  return values;
}

inline void expect_tokens(const Tokenizer& tokenizer, const Json& expected) {
  std::vector<std::string> texts = encoder_sentences();
  for (const Json& text : encoder_fixture().at("odd_texts").array()) texts.push_back(text.string());
  for (size_t i = 0; i < texts.size(); ++i)
    EXPECT_EQ(tokenizer.encode_segments(texts[i]).ids, integers(expected.at("ids").array()[i])) << texts[i];
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(texts[2])), expected.at("decoded").string());
  for (const Json& pair : expected.at("pairs").array()) {
    const Segments segments = tokenizer.encode_segments(texts[pair.at("first").integer()],
                                                        texts[pair.at("second").integer()], pair.at("most").integer());
    EXPECT_EQ(segments.ids, integers(pair.at("ids")));
    EXPECT_EQ(segments.types, integers(pair.at("types")));
  }
}

}  // namespace treadle::testing
