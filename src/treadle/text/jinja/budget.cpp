#include "treadle/text/jinja/budget.h"

#include <algorithm>

#include "treadle/base/format.h"

namespace treadle::jinja {
namespace {

thread_local Usage* current = nullptr;

}  // namespace

Budget::Budget(const Limits& limits) : usage_{.limits = limits} { current = &usage_; }

Budget::~Budget() { current = nullptr; }

void spend(uint64_t steps) {
  if (current == nullptr) return;
  if (steps > current->limits.steps - current->steps) {
    fail(ErrorKind::limit, "rendering takes more than {} steps. Check the template's loops, or send fewer messages.",
         with_commas(static_cast<int64_t>(current->limits.steps)));
  }
  current->steps += steps;
}

size_t text_capacity(size_t size) {
  if (current == nullptr) return size;
  const size_t limit = current->limits.text_bytes;
  if (size > limit) {
    fail(ErrorKind::limit, "a string or the output is longer than {}. Check the template, or send less text.",
         readable_bytes(limit));
  }
  return std::min(2 * size + 16, limit);
}

void Charge::add(size_t bytes) {
  if (current == nullptr) return;
  if (bytes > current->limits.memory_bytes - current->memory_bytes) {
    fail(ErrorKind::limit, "rendering needs more than {} of memory. Check the template, or send less text.",
         readable_bytes(current->limits.memory_bytes));
  }
  usage_ = current;
  usage_->memory_bytes += bytes;
  bytes_ += bytes;
}

Descent::Descent() {
  spend();
  if (current->depth == max_depth) {
    fail(ErrorKind::limit, "evaluation is more than {} levels deep. Look for a macro that calls itself without end.",
         max_depth);
  }
  ++current->depth;
}

Descent::~Descent() { --current->depth; }

}  // namespace treadle::jinja
