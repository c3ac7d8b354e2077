// Holds a rendering to its limits. All work that a template can multiply calls `spend`, and all memory has a `Charge`.
#pragma once

#include <utility>

#include "treadle/text/jinja/limits.h"

namespace treadle::jinja {

struct Usage {
  Limits limits;
  uint64_t steps = 0;
  size_t memory_bytes = 0;
  int depth = 0;
};

/// Meters this thread while it lives. It must outlive every value made in that time.
class Budget {
 public:
  explicit Budget(const Limits& limits);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

 private:
  mutable Usage usage_;
};

void spend(uint64_t steps = 1);
inline void spend_on_bytes(size_t bytes) { spend(1 + bytes / 16); }

/// Refuses a string of this size if it is too long, and otherwise returns the room to give it for growth.
size_t text_capacity(size_t size);

/// Memory that counts against the budget for as long as this lives. Outside a rendering it counts against nothing.
class Charge {
 public:
  Charge() = default;
  explicit Charge(size_t bytes) { add(bytes); }
  Charge(const Charge& other) : Charge(other.bytes_) {}
  Charge(Charge&& other) noexcept : usage_(other.usage_), bytes_(std::exchange(other.bytes_, 0)) {}
  Charge& operator=(Charge other) noexcept {
    std::swap(usage_, other.usage_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Charge() {
    if (usage_ != nullptr) usage_->memory_bytes -= bytes_;
  }

  void add(size_t bytes);

 private:
  Usage* usage_ = nullptr;
  size_t bytes_ = 0;
};

/// One step, and one level of recursion for as long as this lives.
class Descent {
 public:
  Descent();
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent();
};

}  // namespace treadle::jinja
