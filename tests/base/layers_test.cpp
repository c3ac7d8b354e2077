// The tree's includes obey the layer table in the top CMakeLists.txt.
#include <gtest/gtest.h>

#include <map>
#include <set>
#include <sstream>

#include "support/files.h"
#include "treadle/base/file.h"

namespace treadle {
namespace {

using Table = std::map<std::string, std::set<std::string>>;

/// Each folder, with itself and all that it may include.
Table read_table() {
  Table table;
  std::istringstream lines(read_file(testing::source_path("CMakeLists.txt")));
  const std::string opening = "treadle_layer(";
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(opening)) continue;
    std::istringstream words(line.substr(opening.size(), line.find(')') - opening.size()));
    std::string folder;
    words >> folder;
    table[folder] = {folder};
    for (std::string word; words >> word && word != "LINKS";) {
      if (word != "USES") table[folder].insert(table.at(word).begin(), table.at(word).end());
    }
  }
  return table;
}

std::string folder_of(const Table& table, const std::string& path) {
  for (const auto& [folder, allowed] : table) {
    if (path.starts_with(folder + "/")) return folder;
  }
  return "no folder of the table";
}

TEST(Layers, EveryIncludeIsAllowed) {
  const Table table = read_table();
  const std::filesystem::path root = testing::source_path("src/treadle");
  const std::string opening = "#include \"treadle/";
  int includes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
    if (!entry.is_regular_file()) continue;
    const std::string file = entry.path().lexically_relative(root);
    if (file == "treadle.h") continue;  // it gathers the public headers of every folder
    const auto row = table.find(folder_of(table, file));
    ASSERT_NE(row, table.end()) << file;
    std::istringstream lines(read_file(entry.path()));
    for (std::string line; std::getline(lines, line);) {
      if (!line.starts_with(opening)) continue;
      ++includes;
      EXPECT_TRUE(row->second.contains(folder_of(table, line.substr(opening.size())))) << file << ": " << line;
    }
  }
  EXPECT_GT(includes, 100);
  EXPECT_FALSE(table.at("engine").contains("models"));
}

}  // namespace
}  // namespace treadle
