#pragma once

#include <cstdint>
#include <vector>

namespace treadle::cpu {

/// Room for `count` floats that is this thread's own, one for each `Owner`. It only grows, so replays soon stop
/// allocating.
template <class Owner>
float* scratch(int64_t count) {
  struct alignas(64) Line {
    float values[16];
  };
  thread_local std::vector<Line> lines;
  if (std::ssize(lines) <= count / 16) lines.resize(count / 16 + 1);
  return reinterpret_cast<float*>(lines.data());
}

}  // namespace treadle::cpu
