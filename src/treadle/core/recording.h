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

  /// Lets steps run on another backend too.
  void admit(const Backend& backend);
  void add(Step step, const Backend& backend);

  ScopeName scope;
  std::vector<Step> steps;
  std::vector<Observation> observations;

 private:
  std::vector<const Backend*> backends_;  // the capture's own is the first
};

}  // namespace treadle
