#pragma once

#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

namespace treadle::ml {

/// The draws of NumPy's `RandomState(seed)`, so that a seed picks the same rows here as in scikit-learn.
class NumpyRandom {
 public:
  /// NumPy takes only seeds below 2^32.
  explicit NumpyRandom(uint64_t seed) : engine_(static_cast<uint32_t>(seed ^ ((seed >> 32) * 0x9e3779b9))) {}

  /// From 0 to below 1.
  double uniform() {
    const uint64_t high = engine_() >> 5;
    const uint64_t low = engine_() >> 6;
    return static_cast<double>(high << 26 | low) * 0x1p-53;
  }

  template <class T>
  void shuffle(std::vector<T>& values) {
    for (size_t count = values.size(); count > 1; --count) std::swap(values[count - 1], values[up_to(count - 1)]);
  }

  std::vector<int64_t> permutation(int64_t count) {
    std::vector<int64_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    shuffle(order);
    return order;
  }

 private:
  uint64_t up_to(uint64_t most) {
    const uint64_t mask = ~uint64_t{0} >> __builtin_clzll(most);
    for (;;) {
      uint64_t draw = engine_();
      if (most >> 32 != 0) draw = draw << 32 | engine_();
      if ((draw & mask) <= most) return draw & mask;
    }
  }

  std::mt19937 engine_;
};

}  // namespace treadle::ml
