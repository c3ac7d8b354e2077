// In a decode step a worker often waits: for the stages that one core does alone, and for the last task of the others.
// Memory would be idle meanwhile, so the worker asks for the weights of its own next tasks.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "treadle/backends/cpu/stages.h"

namespace treadle::cpu {

/// One worker's place in all that its shares of the stages have announced.
class alignas(128) ReadAhead {
 public:
  static constexpr size_t piece_bytes = 1024;

  /// It gets no more than `window` bytes ahead of the work, since more would leave the cache before its use.
  ReadAhead(std::span<const Stage> stages, int worker, int workers, size_t window);

  void rewind() { place_ = {}; }

  /// The next piece of what the stages after `stage` read. It is empty when the window is full, or nothing is left.
  std::span<const std::byte> next(size_t stage);

 private:
  struct Place {
    size_t run = 0;
    size_t offset = 0;  // within that run
    size_t total = 0;   // of the bytes before it
  };

  size_t window_;
  Reads runs_;
  std::vector<Place> ends_;  // of each stage
  Place place_;
};

}  // namespace treadle::cpu
