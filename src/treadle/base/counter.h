#pragma once

#include <atomic>
#include <cstdint>

namespace treadle {

/// A count that threads wait on: spinning while the wait is short, then asleep. It may wrap around.
class alignas(128) Counter {  // its own pair of cache lines
 public:
  uint32_t value() const { return value_.load(std::memory_order_acquire); }
  bool reached(uint32_t target) const { return static_cast<int32_t>(value() - target) >= 0; }

  /// Returns the new value. Sleepers stay asleep until `wake`.
  uint32_t add(uint32_t amount) { return value_.fetch_add(amount) + amount; }
  void wake();

  void wait(uint32_t target, int spin_microseconds);

 private:
  std::atomic<uint32_t> value_ = 0;
  std::atomic<int> sleepers_ = 0;
};

}  // namespace treadle
