#pragma once

#include <string>
#include <vector>

#include "flags.h"
#include "treadle/ml/table/scan.h"

namespace treadle::cli {

/// What `fit` and `predict` share: DATA, and what a user may have to say about it.
struct TableFlags {
  std::string path;
  TableOptions options;
  ml::Conventions conventions;
  bool keep_totals = false;

  /// DATA comes after the positional arguments declared so far.
  void declare(Flags& flags);
  /// `wanted` are columns that tell the right sheet of a workbook.
  Table read(std::vector<std::string> wanted);
};

}  // namespace treadle::cli
