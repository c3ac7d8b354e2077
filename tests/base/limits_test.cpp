// The limits of docs/files.md on text and JSON, at them and one past them.
#include "support/errors.h"
#include "support/files.h"
#include "support/text.h"
#include "treadle/base/file.h"
#include "treadle/base/json_file.h"

namespace treadle::testing {
namespace {

TEST(JsonLimits, Nesting) {
  EXPECT_EQ(Json::parse(nested_lists(128), "a").dump(), nested_lists(128));
  EXPECT_ERROR(Json::parse(nested_lists(129), "a"), "a nests deeper than 128");
  EXPECT_ERROR(Json::parse(repeated(R"({"k":)", 129), "a"), "deeper than 128");
}

TEST(JsonLimits, EveryValueCountsOnceAndNoKeyDoes) {
  constexpr std::string_view six = R"({"a":[1,"x,y",null],"b":{}})";
  EXPECT_EQ(parse_json(six, "a", 6).dump(), six);
  EXPECT_ERROR(parse_json(six, "a", 5), "a has more than 5 JSON values");
}

TEST(JsonLimits, OfAFile) {
  EXPECT_ERROR(parse_json_file("[" + repeated("0,", (1 << 23) + 1), "a.json"), "a.json", "8,388,608 JSON values");
  std::string bytes(128 << 20, '?');
  EXPECT_ERROR(parse_json_file(bytes, "a.json"), "not valid JSON");
  EXPECT_ERROR(parse_json_file(bytes += '?', "a.json"), "a.json is larger than the 128.0 MiB");
}

TEST(TextLimits, ALargeFileIsRefusedUnread) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.write("large.txt", "");
  std::filesystem::resize_file(path, (1 << 30) + 1);
  EXPECT_ERROR(read_file(path), "large.txt is larger than the 1.0 GiB");
}

}  // namespace
}  // namespace treadle::testing
