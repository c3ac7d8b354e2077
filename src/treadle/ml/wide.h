// Loops over 32-byte vectors, written once and compiled both for the baseline and for AVX2. Not for public headers.
#pragma once

#include <cstdint>
#include <cstring>

// Whatever takes or returns these vectors is always inlined, so no calling convention applies.
#pragma GCC diagnostic ignored "-Wpsabi"

namespace treadle::ml::wide {

using Doubles = double __attribute__((vector_size(32)));
using Floats = float __attribute__((vector_size(32)));
using Longs = int64_t __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));
using FourFloats = float __attribute__((vector_size(16)));
using FourInts = int32_t __attribute__((vector_size(16)));

/// Whether the processor has AVX2 and FMA, and TREADLE_CPU allows them.
bool has_avx2();

#if defined(__x86_64__)
template <class Body>
[[gnu::target("avx2,fma"), gnu::flatten]] auto run_avx2(const Body& body) {
  return body();
}
#endif

/// Calls `body`, inlined whole into a function for the best instruction set. Each set gives the same bits.
template <class Body>
auto run(const Body& body) {
#if defined(__x86_64__)
  if (has_avx2()) return run_avx2(body);
#endif
  return body();
}

template <class Vector>
[[gnu::always_inline]] inline Vector load(const void* from) {
  Vector values;
  std::memcpy(&values, from, sizeof values);
  return values;
}

template <class Vector>
[[gnu::always_inline]] inline void store(void* to, const Vector& values) {
  std::memcpy(to, &values, sizeof values);
}

[[gnu::always_inline]] inline Doubles all(double value) { return Doubles{value, value, value, value}; }

[[gnu::always_inline]] inline Doubles widen(const float* from) { return Doubles{from[0], from[1], from[2], from[3]}; }

[[gnu::always_inline]] inline Doubles max(const Doubles& a, const Doubles& b) { return a > b ? a : b; }
[[gnu::always_inline]] inline Doubles min(const Doubles& a, const Doubles& b) { return a < b ? a : b; }

/// e^x for x of at most 0, to one part in 1e11. It never falls below e^-700.
[[gnu::always_inline]] inline Doubles exp(const Doubles& exponent) {
  constexpr double rounder = 0x1.8p52;  // adding it leaves the nearest whole number in the low bits
  const Doubles x = max(exponent, all(-700));
  const Doubles shifted = x * 1.4426950408889634 + rounder;
  const Doubles r = x - (shifted - rounder) * 0.6931471805599453;
  // Taylor's series, in pairs of terms so that few steps wait for each other.
  const Doubles r2 = r * r;
  const Doubles r4 = r2 * r2;
  const Doubles low = (1 + r) + r2 * (1.0 / 2 + r * (1.0 / 6));
  const Doubles middle = (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040));
  const Doubles series = low + r4 * (middle + r4 * (1.0 / 40320 + r * (1.0 / 362880)));
  return reinterpret_cast<Doubles>(reinterpret_cast<Longs>(series) + (reinterpret_cast<Longs>(shifted) << 52));
}

}  // namespace treadle::ml::wide
