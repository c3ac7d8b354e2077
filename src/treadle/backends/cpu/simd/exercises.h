// Loops that find the machine's ceilings.
#pragma once

#include "treadle/backends/cpu/simd/prefetch.h"

#ifdef TREADLE_AMX
#include "treadle/backends/cpu/simd/amx.h"
#endif

namespace treadle::cpu::TREADLE_SET {

/// Hides a value from the compiler, so that work on it is neither dropped nor moved out of a loop.
template <class Vector>
TREADLE_INLINE void conceal(Vector& value) {
#if defined(__x86_64__)
  asm volatile("" : "+v"(value));
#elif defined(__aarch64__)
  asm volatile("" : "+w"(value));
#else
  asm volatile("" : "+m"(value));
#endif
}

inline void read_memory(const std::byte* data, size_t size, int streams) {
  const size_t length = size / streams;
  Ints sum{};
  for (size_t at = 0; at < length; at += 512) {
    for (int stream = 0; stream < streams; ++stream) {
      const std::byte* lines = data + stream * length + at;
      PrefetchTurn::beside(lines - at % 4096).at<512>(static_cast<int>(at / 512 % 8));
      TREADLE_UNROLL
      for (int i = 0; i < 512; i += vector_bytes) sum ^= load<Ints>(lines + i);
    }
  }
  conceal(sum);
}

/// `step` does `operations` on each lane, on each of enough independent sums to hide its latency.
template <class Vector, class Step>
TREADLE_INLINE double exercise(int64_t rounds, int operations, Step step) {
  constexpr int chains = 12;
  Vector sums[chains] = {};
  Vector operand{};
  for (int64_t round = 0; round < rounds; ++round) {
    TREADLE_UNROLL
    for (Vector& sum : sums) {
      conceal(operand);
      sum = step(sum, operand);
      conceal(sum);
    }
  }
  return static_cast<double>(rounds) * chains * lanes * operations;
}

inline double exercise_floats(int64_t rounds) {
  return exercise<Floats>(rounds, 2, [](Floats sum, Floats x) { return multiply_add(x, x, sum); });
}

inline double exercise_bytes(int64_t rounds) {
  return exercise<Ints>(rounds, 8, [](Ints sum, Ints x) { return dot(sum, x, x); });
}

#ifdef TREADLE_AMX
inline double exercise_tiles(int64_t rounds) {
  const TileRegisters configured;
  for (int64_t round = 0; round < rounds / 8; ++round) {
    TileRegisters::multiply<0, 4, 6, true>();
    TileRegisters::multiply<1, 4, 7, true>();
    TileRegisters::multiply<2, 5, 6, true>();
    TileRegisters::multiply<3, 5, 7, true>();
  }
  const int64_t products = rounds / 8 * 4;
  return static_cast<double>(products) * 2 * 16 * 16 * 64;
}
#endif

}  // namespace treadle::cpu::TREADLE_SET
