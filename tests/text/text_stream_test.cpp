#include "treadle/text/text_stream.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "support/errors.h"
#include "text/tokenizer_fixtures.h"

namespace treadle::testing {
namespace {

constexpr TokenId eos = 2;

/// In the llama2 fixture, the byte tokens follow five control tokens.
TokenId byte_token(char byte) { return 5 + static_cast<unsigned char>(byte); }

/// What the stream returns for each byte, and then at the end, with | between them.
std::string trace_bytes(std::string_view bytes, std::vector<std::string> stop_strings = {}) {
  TextStream stream(family_tokenizer("llama2"), std::move(stop_strings), false);
  std::string trace;
  for (const char byte : bytes) trace += stream.push(byte_token(byte)) + "|";
  return trace + stream.finish();
}

std::string run(TextStream& stream, const Ids& ids) {
  std::string text;
  for (const TokenId id : ids) text += stream.push(id);
  return text + stream.finish();
}

TEST(TextStream, HoldsACharacterUntilItIsWhole) { EXPECT_EQ(trace_bytes("a🦙b"), "a||||🦙|b|"); }

TEST(TextStream, ReplacesWhatIsNotUtf8) {
  EXPECT_EQ(trace_bytes("\xE2\x80\x41"), "||\uFFFDA|");
  EXPECT_EQ(trace_bytes("\x80\xF0\x9F"), "\uFFFD|||\uFFFD");
}

TEST(TextStream, EndsBeforeAStopString) {
  const Tokenizer tokenizer = family_tokenizer("gpt2");
  TextStream stream(tokenizer, {"own fox"}, true);
  EXPECT_EQ(run(stream, plain_ids(tokenizer, "The quick brown fox jumps")), "The quick br");
  EXPECT_TRUE(stream.stopped());
}

TEST(TextStream, HoldsOnlyWhatMayBeginAStopString) {
  EXPECT_EQ(trace_bytes("xaaac", {"aab"}), "x|||a|aac|");
  EXPECT_EQ(trace_bytes("éè", {"éé"}), "|||éè|");
  EXPECT_EQ(trace_bytes("abcd", {"abcd", "bc"}), "||a||");
}

TEST(TextStream, ReleasesAPartialMatchAtTheEnd) {
  const Tokenizer tokenizer = family_tokenizer("gpt2");
  TextStream stream(tokenizer, {"own fox"}, true);
  std::string text;
  for (const TokenId id : plain_ids(tokenizer, "brown f</s>")) text += stream.push(id);
  EXPECT_EQ(text, "br");
  EXPECT_EQ(stream.finish(), "own f");
  EXPECT_FALSE(stream.stopped());
}

TEST(TextStream, DropsTheAddedSpaceOnlyAtTheStartOfAText) {
  const Tokenizer tokenizer = family_tokenizer("llama2");
  const Ids ids = tokenizer.encode("Hello world");
  TextStream start(tokenizer, {}, true);
  TextStream continuation(tokenizer, {}, false);
  EXPECT_EQ(run(start, ids), "Hello world");
  EXPECT_EQ(run(continuation, ids), " Hello world");
}

TEST(TextStream, RefusesBadArguments) {
  const Tokenizer tokenizer = family_tokenizer("gpt2");
  EXPECT_ERROR(TextStream(tokenizer, {""}, true), "stop string is empty");
  EXPECT_ERROR(TextStream(tokenizer, {"\xC3"}, true), "stop string is not UTF-8");
  EXPECT_ERROR(TextStream(tokenizer, {}, true).push(tokenizer.size()), "outside the vocabulary");
}

/// The text up to the stop string that is completed first, found the slow way.
std::string cut_at_stop(const std::string& text, const std::vector<std::string>& stop_strings) {
  for (size_t end = 1; end <= text.size(); ++end) {
    size_t longest = 0;
    for (const std::string& stop : stop_strings) {
      if (text.substr(0, end).ends_with(stop)) longest = std::max(longest, stop.size());
    }
    if (longest > 0) return text.substr(0, end - longest);
  }
  return text;
}

TEST(TextStream, StreamedEqualsWholeHoweverTheTokensAreCut) {
  const Tokenizer tokenizer = family_tokenizer("llama2");
  std::mt19937 random(3);
  const auto random_text = [&](size_t count) {
    std::string text;
    for (; count > 0; --count) text += std::array{"a", "a", " ", "é", "🦙"}[random() % 5];
    return text;
  };
  for (int i = 0; i < 500; ++i) {
    const std::string text = random_text(random() % 30);
    const std::vector<std::string> stop_strings{random_text(2 + random() % 5), random_text(3 + random() % 3)};
    const std::string expected = cut_at_stop(text, stop_strings);
    Ids bytes;
    for (const char byte : text) {
      bytes.push_back(byte_token(byte));
      if (random() % 8 == 0) bytes.push_back(eos);
    }
    TextStream by_token(tokenizer, stop_strings, true);
    TextStream by_byte(tokenizer, stop_strings, false);
    ASSERT_EQ(run(by_token, tokenizer.encode(text)), expected);
    ASSERT_EQ(run(by_byte, bytes), expected);
    ASSERT_EQ(by_byte.stopped(), expected != text);
  }
}

}  // namespace
}  // namespace treadle::testing
