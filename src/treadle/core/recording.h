#pragma once

#include <vector>

#include "treadle/core/program.h"

namespace treadle {

/// The capture that is under way on this thread, for as long as it lives.
class Recording {
 public:
  explicit Recording(Backend& backend);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  /// Null outside a capture.
  static Recording* current();

  void add(Step step, const Backend& backend);

  ScopeName scope;
  std::vector<Step> steps;
  std::vector<Observation> observations;

 private:
  Backend& backend_;
};

}  // namespace treadle
