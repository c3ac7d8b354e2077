// Two doubles in one register, which every processor that Treadle runs on has.
#pragma once

#include <cstring>

namespace treadle::sci {

using Pair = double __attribute__((vector_size(16)));

inline Pair load_pair(const double* from) {
  Pair pair;
  std::memcpy(&pair, from, sizeof pair);
  return pair;
}

inline void store_pair(double* to, Pair pair) { std::memcpy(to, &pair, sizeof pair); }

}  // namespace treadle::sci
