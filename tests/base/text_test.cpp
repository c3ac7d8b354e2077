#include <gtest/gtest.h>

#include "support/errors.h"
#include "treadle/base/base64.h"
#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/base/html_page.h"
#include "treadle/base/json.h"
#include "treadle/base/markup.h"
#include "treadle/base/strings.h"
#include "treadle/base/utf8.h"

namespace treadle {
namespace {

using namespace std::string_literals;

TEST(Strings, LowerOnlyAsciiLetters) { EXPECT_EQ(lower_case("@AZ[`az{\xc3\x89"), "@az[`az{\xc3\x89"); }

TEST(Strings, JoinEmptyItemsToo) {
  EXPECT_EQ(joined(std::vector<std::string>{}, ", "), "");
  EXPECT_EQ(joined(std::vector<std::string>{"", "a", ""}, ", "), ", a, ");
  EXPECT_EQ(joined(std::vector{1, 20}, "+", [](int item) { return std::to_string(item); }), "1+20");
}

TEST(Base64, AgreesWithTheVectorsOfRfc4648) {
  const std::pair<std::string, std::string> vectors[] = {{"", ""},
                                                         {"f", "Zg=="},
                                                         {"fo", "Zm8="},
                                                         {"foo", "Zm9v"},
                                                         {"foob", "Zm9vYg=="},
                                                         {"fooba", "Zm9vYmE="},
                                                         {"foobar", "Zm9vYmFy"},
                                                         {"\xFB\xFF\0"s, "+/8A"}};
  for (const auto& [bytes, text] : vectors) {
    EXPECT_EQ(to_base64(bytes), text);
    EXPECT_EQ(from_base64(text), bytes);
  }
  EXPECT_EQ(from_base64("Zm=v"), std::nullopt);
  EXPECT_EQ(from_base64("Zm9-"), std::nullopt);
}

TEST(Markup, EscapesWhatCouldEndATagOrAnAttribute) {
  EXPECT_EQ(escape_markup("<a b=\"c\" d='é'>&"), "&lt;a b=&quot;c&quot; d=&#39;é&#39;&gt;&amp;");
  EXPECT_EQ(escape_markup("\x1F \xFF"), "\uFFFD \uFFFD");
  EXPECT_EQ(html_element("td", "1 < 2", " class='x'"), "<td class='x'>1 &lt; 2</td>");
  EXPECT_TRUE(html_page("a&b", "<p>c</p>", "p {}")
                  .ends_with("p {}</style>\n<title>a&amp;b</title>\n<h1>a&amp;b</h1>\n<p>c</p></html>\n"));
}

TEST(Format, ChangesItsUnitAtEachPowerOf1024) {
  EXPECT_EQ(readable_bytes(1024), "1.0 KiB");
  EXPECT_EQ(readable_bytes(1 << 20), "1.0 MiB");
  EXPECT_EQ(with_commas(0), "0");
  EXPECT_EQ(with_commas(1000), "1,000");
  EXPECT_EQ(with_commas(-999), "-999");
}

TEST(Utf8, TheFirstAndLastCharacterOfEachLengthHaveUnicodesBytes) {
  const std::pair<char32_t, std::string> edges[] = {{0x7F, "\x7F"},
                                                    {0x80, "\xC2\x80"},
                                                    {0x7FF, "\xDF\xBF"},
                                                    {0x800, "\xE0\xA0\x80"},
                                                    {0xD7FF, "\xED\x9F\xBF"},
                                                    {0xFFFF, "\xEF\xBF\xBF"},
                                                    {0x10000, "\xF0\x90\x80\x80"},
                                                    {0x10FFFF, "\xF4\x8F\xBF\xBF"}};
  for (const auto& [code, bytes] : edges) {
    std::string text;
    append_utf8(text, code);
    EXPECT_EQ(text, bytes);
    EXPECT_EQ(first_utf8(bytes).code, code);
    EXPECT_NO_THROW(require_utf8(bytes, "text"));
  }
}

TEST(CleanText, RefusesTwoLowSurrogates) {
  EXPECT_ERROR(clean_text("\xFF\xFE\0\xDC\0\xDC"s, "text"), "broken character at byte 2");
}

TEST(Json, NumbersAreIntegersOnlyWhileTheyAreExact) {
  EXPECT_TRUE(Json::parse("9223372036854775807", "a").is_integer());
  EXPECT_EQ(Json::parse("9223372036854775808", "a").number(), 0x1p63);
  EXPECT_EQ(Json(0x1p53 - 1).integer(), (int64_t{1} << 53) - 1);
  EXPECT_ERROR(Json(0x1p53).integer("n"), "n must be an integer");
}

TEST(Json, AnErrorShowsOnlyAShortValue) {
  EXPECT_ERROR(Json(std::string(60, 'x')).number("n"), "but is \"" + std::string(60, 'x') + "\".");
  EXPECT_ERROR(Json(std::string(61, 'x')).number("n"), "but is a long string.");
  EXPECT_ERROR(Json(Json::Object{}).boolean("b"), "b must be true or false, but is an object.");
  EXPECT_ERROR(Json::parse("?", "a"), "a is not valid JSON: parse error at line 1");
}

}  // namespace
}  // namespace treadle
