#pragma once

#include <cstdint>

#include "treadle/base/error.h"

namespace treadle::grammar {

/// Bounds the time and memory of compiling one constraint. A step is about one edge of an automaton.
class Budget {
 public:
  void spend(size_t steps) {
    spent_ += steps;
    if (spent_ > most_steps) {
      throw Error(ErrorKind::limit,
                  "The schema is too complex: compiling it takes more than 2,000,000 steps. Use fewer alternatives, "
                  "smaller minimum lengths, or shorter repetitions in patterns.");
    }
  }

 private:
  static constexpr size_t most_steps = 2'000'000;

  size_t spent_ = 0;
};

}  // namespace treadle::grammar
