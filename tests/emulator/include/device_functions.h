// What nvcc gives device code without an include: keywords, vector types, intrinsics and atomics.
#pragma once

#include <math.h>

#include <type_traits>

#include "fibers.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

#define EMULATOR_VECTORS(name, T)                            \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };         \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };   \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATOR_VECTORS(float, float)
EMULATOR_VECTORS(int, int)
EMULATOR_VECTORS(uint, unsigned)
EMULATOR_VECTORS(short, short)
EMULATOR_VECTORS(ushort, unsigned short)
EMULATOR_VECTORS(char, signed char)
EMULATOR_VECTORS(uchar, unsigned char)

inline constexpr int warpSize = 32;

[[noreturn]] inline void __trap() { emulator::fault("trap"); }
inline void __syncthreads() { emulator::block_barrier(0, 0, true); }
inline int __syncthreads_count(int vote) { return emulator::block_count(vote != 0); }
inline int __syncthreads_or(int vote) { return emulator::block_count(vote != 0) != 0; }
inline int __syncthreads_and(int vote) { return emulator::block_count(vote == 0) == 0; }
inline void __syncwarp(unsigned = ~0U) { emulator::exchange(0); }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  if (mask != ~0U) emulator::fault("only whole warps can shuffle");
  return emulator::exchange(value).template of<T>((emulator::lane() & -width) | (source & (width - 1)));
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
  return __shfl_sync(mask, value, emulator::lane() ^ flip, width);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, int step, int width = 32) {
  const int place = emulator::lane() % width;
  return __shfl_sync(mask, value, place + step < width ? place + step : place, width);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, int step, int width = 32) {
  const int place = emulator::lane() % width;
  return __shfl_sync(mask, value, place >= step ? place - step : place, width);
}
template <class T, class Join>
T fold_lanes(T value, Join join) {
  const emulator::Lanes& lanes = emulator::exchange(value);
  T total = lanes.of<T>(0);
  for (int lane = 1; lane < 32; ++lane) total = join(total, lanes.of<T>(lane));
  return total;
}
inline unsigned __ballot_sync(unsigned, int vote) {
  return fold_lanes(vote != 0 ? 1U << emulator::lane() : 0U, [](unsigned a, unsigned b) { return a | b; });
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote == 0) == 0; }
inline unsigned __match_any_sync(unsigned, unsigned value) {
  const emulator::Lanes& lanes = emulator::exchange(value);
  unsigned same = 0;
  for (int lane = 0; lane < 32; ++lane) same |= lanes.of<unsigned>(lane) == value ? 1U << lane : 0;
  return same;
}

template <class A, class B>
std::common_type_t<A, B> min(A a, B b) {
  using T = std::common_type_t<A, B>;
  return T(b) < T(a) ? b : a;
}
template <class A, class B>
std::common_type_t<A, B> max(A a, B b) {
  using T = std::common_type_t<A, B>;
  return T(a) < T(b) ? b : a;
}

#define EMULATOR_REDUCTION(name, result)                       \
  template <class T>                                           \
  T name(unsigned, T value) {                                  \
    return fold_lanes(value, [](T a, T b) { return result; }); \
  }
EMULATOR_REDUCTION(__reduce_add_sync, a + b)
EMULATOR_REDUCTION(__reduce_min_sync, min(a, b))
EMULATOR_REDUCTION(__reduce_max_sync, max(a, b))

#define EMULATOR_ATOMIC(name, result)                 \
  template <class T>                                  \
  T name(T* address, std::type_identity_t<T> value) { \
    const T old = *address;                           \
    *address = result;                                \
    return old;                                       \
  }
EMULATOR_ATOMIC(atomicAdd, old + value)
EMULATOR_ATOMIC(atomicSub, old - value)
EMULATOR_ATOMIC(atomicMin, min(old, value))
EMULATOR_ATOMIC(atomicMax, max(old, value))
EMULATOR_ATOMIC(atomicOr, old | value)
EMULATOR_ATOMIC(atomicExch, value)
EMULATOR_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return atomicExch(address, *address == expected ? value : *address);
}

#define __ldg(address) (+(address))[0]
#define __ldcg __ldg
#define __ldcs __ldg
#define __stcg(address, ...) (*(address) = (__VA_ARGS__))

inline float __uint_as_float(unsigned x) { return emulator::bits_as<float>(x); }
inline float __int_as_float(int x) { return emulator::bits_as<float>(x); }
inline unsigned __float_as_uint(float x) { return emulator::bits_as<unsigned>(x); }
inline int __float_as_int(float x) { return emulator::bits_as<int>(x); }
inline int __float2int_rn(float x) { return isnan(x) ? 0 : static_cast<int>(fmin(fmax(rint(x), -0x1p31), 0x1p31 - 1)); }
inline int __float2int_rz(float x) { return __float2int_rn(truncf(x)); }
inline float __int2float_rn(int x) { return static_cast<float>(x); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
// The C library declares these names for itself.
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __sinf sinf
#define __cosf cosf
#define __sincosf sincosf

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(unsigned x) { return __builtin_ffs(static_cast<int>(x)); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline int __clz(unsigned x) { return x == 0 ? 32 : __builtin_clz(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t{high} << 32 | low) >> shift % 32;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= ((uint64_t{high} << 32 | low) >> (selectors >> 4 * i & 7) * 8 & 255) << 8 * i;
  return result;
}
inline unsigned __vsub4(unsigned a, unsigned b) {
  unsigned result = 0;
  for (int shift = 0; shift < 32; shift += 8) result |= (((a >> shift) - (b >> shift)) & 255) << shift;
  return result;
}
template <class Word>
Word __dp4a(Word a, Word b, Word sum) {
  using Byte = std::conditional_t<std::is_signed_v<Word>, int8_t, uint8_t>;
  for (int shift = 0; shift < 32; shift += 8) sum += Byte(a >> shift) * Byte(b >> shift);
  return sum;
}
