#include "treadle/base/folders.h"

#include <gtest/gtest.h>

#include "support/errors.h"
#include "support/files.h"

namespace treadle {
namespace {

TEST(Folders, ABareNameLiesInTheWorkingFolder) {
  EXPECT_EQ(folder_of("model.gguf"), ".");
  EXPECT_EQ(folder_of("a/b/model.gguf"), "a/b");
}

TEST(Folders, AreMadeWithTheirParentsButNotInAFile) {
  const testing::TemporaryFolder folder;
  const std::filesystem::path inner = folder.path() / "a" / "b";
  EXPECT_FALSE(is_there(inner));
  for (int time = 0; time < 2; ++time) make_folder(inner);
  EXPECT_TRUE(is_there(inner));
  EXPECT_ERROR(make_folder(folder.write("file", "") / "c"), "Cannot make the folder", "file/c");
}

TEST(Folders, LoseOnlyTheLeftoversOfTheFileThatIsNamed) {
  const testing::TemporaryFolder folder;
  const auto kept = {"state",       "state.json",    "statement.7-0.tmp", "other.7-0.tmp",      "state.mine.tmp",
                     "state.7.tmp", "state.7.0.tmp", "state.7-0",         "state.7-0.tmp.saved"};
  for (const char* name : kept) folder.write(name, "");
  const std::filesystem::path leftover = folder.write("state.7-0.tmp", "");
  remove_leftovers(folder.path() / "state");
  EXPECT_FALSE(is_there(leftover));
  for (const char* name : kept) EXPECT_TRUE(is_there(folder.path() / name)) << name;
}

}  // namespace
}  // namespace treadle
