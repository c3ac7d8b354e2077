// Tables written out in a test, without a file.
#pragma once

#include <string>
#include <vector>

#include "treadle/io/table.h"

namespace treadle::testing {

using Cells = std::vector<std::string>;

/// "data.csv", whose first record is on line 2.
inline Table table_of(const Cells& names, const std::vector<Cells>& rows, char delimiter = ',') {
  io::Grid grid{.source = "data.csv", .delimiter = delimiter};
  for (const Cells& row : rows) {
    const size_t first = grid.cells.size();
    for (const std::string& cell : row) grid.cells.push_back(grid.store(cell));
    grid.end_row(first, std::ssize(grid.rows) + 2);
  }
  return {std::move(grid), names};
}

/// The cells as the column "v", beside a column "z" of letters.
inline Table table_with(const Cells& cells, char delimiter = ',') {
  std::vector<Cells> rows;
  for (const std::string& cell : cells) rows.push_back({cell, rows.size() % 2 == 0 ? "a" : "b"});
  return table_of({"v", "z"}, rows, delimiter);
}

/// `count` cells that go through `kinds` whole numbers from 0, each with something before and after it.
inline Cells cycle(int count, int kinds, const std::string& before = "", const std::string& after = "") {
  Cells cells(count, before);
  for (int i = 0; i < count; ++i) cells[i].append(std::to_string(i % kinds)).append(after);
  return cells;
}

inline Cells operator+(Cells first, const Cells& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace treadle::testing
