#include "treadle/quant/tile_product.h"

#include <cstring>

namespace treadle::quant {
namespace {

/// Eight vectors of sums stay in registers.
template <class Lanes>
[[gnu::always_inline]] inline void add_in_lanes(Tile& sum, const Strip* a, const Strip* b, int64_t count) {
  constexpr int64_t lanes = sizeof(Lanes) / sizeof(float);
  constexpr int64_t across = tile_size / lanes;
  constexpr int64_t down = 8 / across;
  for (int64_t first = 0; first < tile_size; first += down) {
    Lanes sums[8];
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) std::memcpy(&sums[i], &sum[first + i / across][i % across * lanes], sizeof(Lanes));
    for (int64_t k = 0; k < count; ++k) {
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) {
        Lanes values;
        std::memcpy(&values, &b[k][i % across * lanes], sizeof values);
        sums[i] += a[k][first + i / across] * values;
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) std::memcpy(&sum[first + i / across][i % across * lanes], &sums[i], sizeof(Lanes));
  }
}

#ifdef __x86_64__
[[gnu::target("avx2")]] void add_with_avx2(Tile& sum, const Strip* a, const Strip* b, int64_t count) {
  using Eight = float __attribute__((vector_size(32)));
  add_in_lanes<Eight>(sum, a, b, count);
}
#endif

}  // namespace

void add_products(Tile& sum, const Strip* a, const Strip* b, int64_t count) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return add_with_avx2(sum, a, b, count);
#endif
  using Four = float __attribute__((vector_size(16)));
  add_in_lanes<Four>(sum, a, b, count);
}

}  // namespace treadle::quant
