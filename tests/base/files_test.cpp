#include <gtest/gtest.h>

#include <optional>
#include <random>

#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/append_file.h"
#include "treadle/base/file.h"
#include "treadle/base/file_lock.h"
#include "treadle/base/format.h"
#include "treadle/base/json.h"
#include "treadle/base/shared_library.h"
#include "treadle/base/utf8.h"

namespace treadle {
namespace {

using namespace std::string_literals;
using testing::TemporaryFolder;

TEST(Format, CountsAndSizes) {
  EXPECT_EQ(with_commas(999), "999");
  EXPECT_EQ(with_commas(412090368), "412,090,368");
  EXPECT_EQ(with_commas(-100000), "-100,000");
  EXPECT_EQ(readable_bytes(1023), "1023 B");
  EXPECT_EQ(readable_bytes(1610612736), "1.5 GiB");
  EXPECT_EQ(readable_bytes(UINT64_MAX), "16.0 EiB");
}

TEST(CleanText, ReadsEveryWayOfSavingAsTheSameText) {
  const std::string meant = "a\né😀";
  EXPECT_EQ(clean_text("\xEF\xBB\xBF"
                       "a\r\né😀",
                       "text"),
            meant);
  EXPECT_EQ(clean_text("\xFF\xFE"
                       "a\0\r\0\n\0\xE9\0\x3D\xD8\x00\xDE"s,
                       "text"),
            meant);
  EXPECT_EQ(clean_text("\xFE\xFF\0a\0\n\0\xE9\xD8\x3D\xDE\x00"s, "text"), meant);
  EXPECT_EQ(clean_text("progress\rdone", "text"), "progress\rdone");
}

TEST(CleanText, RefusesBrokenUtf16) {
  EXPECT_ERROR(clean_text("\xFF\xFE"
                          "a",
                          "notes.txt"),
               "notes.txt", "half a character");
  EXPECT_ERROR(clean_text("\xFF\xFE\x3D\xD8", "notes.txt"), "broken character at byte 2");
}

TEST(Utf8, RefusesWhatUnicodeRulesOut) {
  for (const char* text :
       {"\xC0\x80", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80", "\x80"}) {
    EXPECT_EQ(first_utf8(text).status, Utf8Character::Status::invalid);
    EXPECT_EQ(first_utf8(text).size, 1U);
  }
  EXPECT_EQ(first_utf8("\xE2\x80"
                       "A")
                .size,
            2U);
  EXPECT_EQ(first_utf8("\xE2\x80").status, Utf8Character::Status::incomplete);
  EXPECT_ERROR(require_utf8("one\ncaf\xE9", "menu.txt"), "menu.txt", "line 2", "0xE9");
}

TEST(Utf8, EveryCharacterSurvivesARoundTrip) {
  for (char32_t code = 0; code <= 0x10FFFF; code += code < 0x900 ? 1 : 251) {
    if (code >= 0xD800 && code < 0xE000) continue;
    std::string text;
    append_utf8(text, code);
    ASSERT_EQ(first_utf8(text).code, code);
    ASSERT_EQ(first_utf8(text).size, text.size());
  }
}

TEST(AtomicFile, LeavesTheOldFileUntilItCommits) {
  const TemporaryFolder folder;
  const auto path = folder.write("result", "old");
  {
    AtomicFile file(path);
    file.write("abandoned");
    EXPECT_EQ(read_file(path), "old");
  }
  EXPECT_EQ(read_file(path), "old");
  write_file(path, "new");
  EXPECT_EQ(read_file(path), "new");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(AtomicFile, TwoWritersDoNotMixAndPermissionsStay) {
  using std::filesystem::perms;
  const TemporaryFolder folder;
  const auto path = folder.write("result", "old");
  const perms shared = perms::owner_all | perms::group_all;
  std::filesystem::permissions(path, shared);
  AtomicFile slow(path);
  slow.write("slow");
  write_file(path, "quick and long");
  slow.commit();
  EXPECT_EQ(read_file(path), "slow");
  EXPECT_EQ(std::filesystem::status(path).permissions(), shared);
}

TEST(AtomicFile, AddsToStandardErrorWhereThatIsAFile) {
  ::testing::internal::CaptureStderr();
  write_file("/dev/stderr", "one ");
  write_file("/dev/stderr", "two");
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "one two");
}

TEST(AtomicFile, WritesThroughALink) {
  const TemporaryFolder folder;
  const auto target = folder.write("target", "old");
  std::filesystem::create_symlink(target, folder.path() / "link");
  write_file(folder.path() / "link", "new");
  EXPECT_EQ(read_file(target), "new");
}

TEST(Files, ErrorsNameTheFileAndTheCause) {
  const TemporaryFolder folder;
  EXPECT_ERROR(read_file(folder.path() / "absent"), "absent", "No such file");
  EXPECT_ERROR(MappedFile(folder.path()), "not a regular file");
  EXPECT_ERROR(write_file(folder.path() / "absent" / "file", ""), "Cannot write", "absent/file");
}

TEST(Files, OnlyAMissingOneIsNotFound) {
  const TemporaryFolder folder;
  const auto kind = [](const std::filesystem::path& path) -> std::optional<ErrorKind> {
    try {
      read_file(path);
    } catch (const Error& error) {
      return error.kind();
    }
    return std::nullopt;
  };
  EXPECT_EQ(kind(folder.path() / "absent"), ErrorKind::not_found);
  EXPECT_EQ(kind(folder.path()), ErrorKind::io);
}

TEST(AtomicFile, WritesIntoADeviceAndReportsAFullOne) {
  write_file("/dev/null", "text");
  EXPECT_TRUE(std::filesystem::is_character_file("/dev/null"));
  EXPECT_ERROR(write_file("/dev/full", "text"), "Cannot write /dev/full", "No space left");
  EXPECT_ERROR(write_file(TemporaryFolder().path(), "text"), "Is a directory");
}

TEST(AppendFile, GoesOnWhereTheFileEnded) {
  const TemporaryFolder folder;
  const auto path = folder.write("log", "one");
  AppendFile file(path);
  EXPECT_EQ(file.size(), 3);
  file.write(" two");
  file.sync();
  EXPECT_EQ(file.size(), 7);
  EXPECT_EQ(read_file(path), "one two");
  file.clear();
  file.write("x");
  EXPECT_EQ(file.size(), 1);
  EXPECT_EQ(read_file(path), "x");
}

TEST(AppendFile, AdvisesFreeingSpaceOnlyWhereThatHelps) {
  const TemporaryFolder folder;
  EXPECT_ERROR(AppendFile("/dev/full").write("bytes"), "No space left", "Free some space");
  EXPECT_ERROR(AppendFile(folder.path()), "Is a directory.");
  EXPECT_FALSE(testing::fails_with([&] { const AppendFile file(folder.path()); }, {"Free some space"}));
}

TEST(FileLock, OnlySharedOnesAreHeldTogether) {
  using enum FileLock::Mode;
  const TemporaryFolder folder;
  const auto take = [&](FileLock::Mode mode) {
    const FileLock lock(folder.path() / "lock", mode, [] { fail(ErrorKind::io, "it is held"); });
  };
  std::optional<FileLock> first(std::in_place, folder.path() / "lock", shared);
  EXPECT_NO_THROW(take(shared));
  EXPECT_ERROR(take(exclusive), "it is held");
  first.emplace(folder.path() / "lock", exclusive);
  EXPECT_ERROR(take(shared), "it is held");
  first.reset();
  EXPECT_NO_THROW(take(exclusive));
  EXPECT_ERROR(FileLock(folder.path() / "absent" / "lock", shared), "Cannot create the lock", "No such file");
}

TEST(FileLock, AWaiterLocksTheNewFileWhereTheHolderDeletedItsOwn) {
  using enum FileLock::Mode;
  const TemporaryFolder folder;
  const auto path = folder.path() / "lock";
  std::optional<FileLock> first(std::in_place, path, exclusive);
  const FileLock second(path, exclusive, [&] {
    std::filesystem::remove(path);
    first.reset();
  });
  EXPECT_ERROR(FileLock(path, shared, [] { fail(ErrorKind::io, "it is held"); }), "it is held");
}

TEST(SharedLibrary, GivesASymbolOrSaysWhatIsMissing) {
  EXPECT_EQ(reinterpret_cast<double (*)(double)>(load_symbol("libm.so.6", "floor"))(2.5), 2);
  EXPECT_ERROR(load_symbol("libm.so.6", "absent"), "Cannot load", "undefined symbol: absent");
  EXPECT_ERROR(load_symbol("libabsent.so", "floor"), "Cannot load libabsent.so");
  EXPECT_TRUE(std::filesystem::exists(program_folder() / "base_test"));
}

TEST(MappedFile, KeepsItsContentsAfterARelease) {
  const TemporaryFolder folder;
  const MappedFile file(folder.write("data", std::string(10000, 'x')));
  file.release(100, 9000);
  EXPECT_EQ(file.bytes().size(), 10000U);
  EXPECT_EQ(file.bytes()[5000], std::byte{'x'});
  EXPECT_TRUE(MappedFile(folder.write("empty", "")).bytes().empty());
}

TEST(Json, KeepsOrderAndTheLastOfARepeatedKey) {
  const Json value = Json::parse(R"({"b": 1, "a": [true, null, 2.5, "é"], "b": {"c": -3}, "d": {}})", "test");
  EXPECT_EQ(value.dump(), R"({"b":{"c":-3},"a":[true,null,2.5,"é"],"d":{}})");
  EXPECT_EQ(value.at("b").at("c").integer(), -3);
}

TEST(Json, NullCountsAsAbsent) {
  Json value = Json::parse("\xEF\xBB\xBF{\"window\": null}", "test");
  EXPECT_EQ(value.find("window"), nullptr);
  value.set("window", 4096.0);
  EXPECT_EQ(value.at("window").integer(), 4096);
  EXPECT_EQ(value.object().size(), 1U);
}

TEST(Json, AFileMayHoldPythonsInfinity) {
  const TemporaryFolder folder;
  folder.write("config.json", R"({"a \" Infinity": [0.0, Infinity, -Infinity, -1], "b\\": Infinity})");
  EXPECT_EQ(Json::read(folder.path() / "config.json").dump(),
            R"({"a \" Infinity":[0.0,{"__float__":"Infinity"},{"__float__":"-Infinity"},-1],)"
            R"("b\\":{"__float__":"Infinity"}})");
}

TEST(Json, ErrorsSayWhereAndWhat) {
  EXPECT_ERROR(Json::parse("{\n  \"a\": 1,\n}", "config.json"), "config.json is not valid JSON", "line 3");
  EXPECT_ERROR(Json::parse(std::string(100000, '['), "deep.json"), "deep.json", "128 levels");
  EXPECT_ERROR(Json(2.5).integer("hidden_size"), "hidden_size must be an integer, but is 2.5");
  EXPECT_ERROR(Json(Json::Array{}).string("name"), "name must be a string, but is a list");
  EXPECT_ERROR(Json().at("model_type"), "\"model_type\" is missing");
}

Json random_json(std::mt19937& random, int depth) {
  const auto kind = random() % (depth > 0 ? 6 : 4);
  if (kind == 0) return random() % 2 == 0;
  if (kind == 1) return static_cast<int64_t>(random()) * -123457;
  if (kind == 2) return static_cast<double>(random()) / 7 + 0.01;
  if (kind == 3) return "\"\\\n é" + std::to_string(random());
  Json::Array items(random() % 4);
  for (Json& item : items) item = random_json(random, depth - 1);
  if (kind == 4) return items;
  Json object = Json::Object{};
  for (const Json& item : items) object.set(std::to_string(random()), item);
  return object;
}

TEST(Json, ParsesWhatItDumps) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const Json value = random_json(random, 4);
    ASSERT_TRUE(Json::parse(value.dump(round % 2 == 0), "test") == value) << value.dump();
  }
}

}  // namespace
}  // namespace treadle
