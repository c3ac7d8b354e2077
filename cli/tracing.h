#pragma once

#include <string>
#include <vector>

#include "flags.h"
#include "treadle/base/trace.h"

namespace treadle::cli {

/// --trace and --trace-output.
class Tracing {
 public:
  void declare(Flags& flags);
  /// Fails now, and not after the work, where the output cannot be written.
  void check_output() const;
  /// Null unless tracing was asked for.
  Trace* trace() { return summary_ || !output_.empty() ? &events_ : nullptr; }
  /// Prints the summary and writes the file.
  void report() const;

 private:
  bool summary_ = false;
  std::vector<std::string> steps_;  // empty keeps all
  std::string output_;
  Trace events_;
};

}  // namespace treadle::cli
