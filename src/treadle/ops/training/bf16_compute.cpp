#include "treadle/ops/training/bf16_compute.h"

#include <utility>

namespace treadle {
namespace {

thread_local bool current = false;

}  // namespace

Bf16Compute::Bf16Compute(bool on) : outer_(std::exchange(current, on)) {}
Bf16Compute::~Bf16Compute() { current = outer_; }
bool Bf16Compute::is_on() { return current; }

}  // namespace treadle
