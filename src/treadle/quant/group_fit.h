// Fits value = scale * (code - zero) - minimum to several groups at once. In a table-lookup format, "code" here means
// its level. Each lane of a vector holds one group and no sum crosses lanes, so the result does not depend on the
// vector's width.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace treadle::quant {

using Quad = float __attribute__((vector_size(16)));

/// Trials that put a group's extreme value `first`, `first + step`, ... codes beyond the last code.
struct Overshoots {
  float first;
  float step;
  int count;
  bool either_end = false;  // without minimums: also with that value at the positive end

  float operator[](int trial) const { return first + step * static_cast<float>(trial); }
};

/// `Lanes` is a vector of floats, and `Format` a Packing.
template <class Lanes, class Format>
class Groups {
 public:
  static constexpr int lanes = sizeof(Lanes) / sizeof(float);
  static constexpr int size = Format::group_values;

  struct Grid {
    Lanes scale = {};
    Lanes minimum = {};
    Lanes error = Lanes{} + INFINITY;  // the weighted sum of squares

    void keep_better(const Grid& other) {
      const auto is_better = other.error < error;
      scale = is_better ? other.scale : scale;
      minimum = is_better ? other.minimum : minimum;
      error = is_better ? other.error : error;
    }
  };

  /// Takes `lanes * size` values. Their `weights` are positive, or null for ones.
  void load(const float* values, const float* weights) {
    transpose(values, x_);
    weighted_ = weights != nullptr;
    if (weighted_) transpose(weights, weights_);
    Lanes low = x_[0];
    Lanes high = x_[0];
    Lanes total = {};
    Lanes sum = {};
    for (int i = 0; i < size; ++i) {
      low = lesser(low, x_[i]);
      high = greater(high, x_[i]);
      total += weighted(i, all(1));
      sum += weighted(i, x_[i]);
    }
    low_ = only_subtracts ? lesser(low, all(0)) : low;
    high_ = high;
    total_ = total;
    mean_ = Format::affine ? sum / total : all(0);
    Lanes squares = {};
    for (int i = 0; i < size; ++i) {
      x_[i] -= mean_;
      squares += weighted(i, x_[i]) * x_[i];
    }
    squares_ = squares;
  }

  /// The grid that just holds the values, or that they pass by so many codes. Without minimums, the largest magnitude
  /// takes the negative end, which is one code longer.
  Grid spanning(float below = 0, float above = 0) const {
    if constexpr (!Format::affine) return {.scale = extreme() / (lowest - below)};
    const Lanes scale = (high_ - low_) / (highest + below + above);
    return {.scale = scale, .minimum = -low_ - below * scale};
  }

  /// The best of the trials, each moved to the least squares of the codes that it gives.
  Grid fit(const Overshoots& overshoots) const {
    Grid best = spanning();
    for (int below = 0; below < overshoots.count; ++below) {
      for (int above = 0; above < (Format::affine ? overshoots.count : 1); ++above) {
        best.keep_better(refined(spanning(overshoots[below], overshoots[above])));
      }
      if (overshoots.either_end) best.keep_better(refined({.scale = extreme() / (highest + overshoots[below])}));
    }
    return best;
  }

  /// The best grid near `ideal` whose scale and minimum are whole multiples of the two factors. It tries from `fewer`
  /// multiples below the ideal scale to `more` above it, and returns the multiples.
  Grid snap(const Grid& ideal, float scale_factor, float minimum_factor, int fewer, int more) const {
    constexpr int reach = Format::affine ? 1 : 0;
    constexpr float top = Format::largest_scale;
    const Lanes multiple = ideal.scale * inverse(all(scale_factor));
    const Lanes outwards = ideal.scale < 0 ? all(-1) : all(1);
    const Lanes mean_code = (mean_ + ideal.minimum) * inverse(ideal.scale);
    const Lanes per_minimum = inverse(all(minimum_factor));
    Grid best;
    for (int step = -fewer; step <= more; ++step) {
      const Lanes scales = rounded(multiple + outwards * static_cast<float>(step), Format::affine ? 0 : -top - 1, top);
      const Lanes scale = scales * scale_factor;
      // The grid stretches about the values' mean.
      const Lanes centred = (ideal.minimum + (scale - ideal.scale) * mean_code) * per_minimum;
      for (int shift = -reach; shift <= reach; ++shift) {
        const Lanes minimums = rounded(centred + static_cast<float>(shift), 0, top);
        const Grid grid = {.scale = scale, .minimum = minimums * minimum_factor};
        best.keep_better({scales, minimums, error_of(grid.scale, grid.minimum, sums_of(grid))});
      }
    }
    return best;
  }

  /// Writes the nearest code for each of one group's values.
  static void write_codes(const float* __restrict values, float scale, float minimum, uint8_t* __restrict codes) {
    const float per_code = std::abs(scale) > least_scale ? 1 / scale : 0;
    int whole[size];
    for (int i = 0; i < size; i += lanes) {
      Lanes x;
      std::memcpy(&x, values + i, sizeof x);
      const Lanes code = stored_code((x + minimum) * per_code);
      const auto integers = __builtin_convertvector(code, Integers);
      std::memcpy(whole + i, &integers, sizeof integers);
    }
    for (int i = 0; i < size; ++i) codes[i] = whole[i];
  }

 private:
  using Integers = decltype(Lanes{} < Lanes{});

  static constexpr float level(int code) {
    if constexpr (Format::looks_up) code = Format::levels[code];
    return static_cast<float>(code - Format::zero);
  }

  static constexpr float lowest = level(0);
  static constexpr float highest = level((1 << Format::bits) - 1);
  static constexpr float least_scale = 1e-12F;  // far below the least f16
  /// A long block's minimums have no sign.
  static constexpr bool only_subtracts = Format::affine && Format::values > size;

  /// Weighted, over each group.
  struct Sums {
    Lanes codes = {};
    Lanes squares = {};   // of codes
    Lanes products = {};  // of codes and centred values
  };

  static Lanes all(float value) { return value - Lanes{}; }
  static Lanes lesser(Lanes a, Lanes b) { return a < b ? a : b; }
  static Lanes greater(Lanes a, Lanes b) { return a > b ? a : b; }
  /// The nearest whole number from `low` to `high`. Floats near `rounder` are whole, and ordered as their bits are: the
  /// addition rounds, and the compiler has one instruction for an integer's minimum where it takes two for a float's.
  static Lanes rounded(Lanes x, float low, float high) {
    constexpr float rounder = 0x1.8p23F;
    const auto least = reinterpret_cast<Integers>(all(low + rounder));
    const auto most = reinterpret_cast<Integers>(all(high + rounder));
    auto bits = reinterpret_cast<Integers>(x + rounder);
    bits = bits < least ? least : bits;
    bits = bits > most ? most : bits;
    return reinterpret_cast<Lanes>(bits) - rounder;
  }
  static Lanes nearest_level(Lanes x) {
    if constexpr (!Format::looks_up) return rounded(x, lowest, highest);
    Lanes nearest = all(lowest);
#pragma GCC unroll 16
    for (int code = 1; code < 16; ++code)
      nearest = x > (level(code - 1) + level(code)) / 2 ? all(level(code)) : nearest;
    return nearest;
  }
  /// What a block holds for the nearest level.
  static Lanes stored_code(Lanes x) {
    if constexpr (!Format::looks_up) return rounded(x, lowest, highest) - lowest;
    Lanes passed = {};
#pragma GCC unroll 16
    for (int code = 1; code < 16; ++code) passed += x > (level(code - 1) + level(code)) / 2 ? all(1) : all(0);
    return passed;
  }
  static Lanes inverse(Lanes x) { return greater(x, -x) > least_scale ? 1 / x : all(0); }

  /// Within each four lanes: the first two of `a` and of `b` in turn, or the last two.
  template <int half>
  static Lanes interleaved(Lanes a, Lanes b) {
    constexpr int at = half * 2;
    if constexpr (lanes == 4) {
      return __builtin_shufflevector(a, b, at, at + 4, at + 1, at + 5);
    } else {
      return __builtin_shufflevector(a, b, at, at + 8, at + 1, at + 9, at + 4, at + 12, at + 5, at + 13);
    }
  }

  /// Four values of group `row` and, in a wide vector, of the group four further.
  static Lanes load_quads(const float* values, ptrdiff_t row) {
    Quad quads[lanes / 4];
    for (ptrdiff_t i = 0; i < lanes / 4; ++i) std::memcpy(&quads[i], values + (row + 4 * i) * size, sizeof(Quad));
    if constexpr (lanes == 4) {
      return quads[0];
    } else {
      return __builtin_shufflevector(quads[0], quads[1], 0, 1, 2, 3, 4, 5, 6, 7);
    }
  }

  static void transpose(const float* values, Lanes* out) {
    for (ptrdiff_t i = 0; i < size; i += 4) {
      const Lanes rows[4] = {load_quads(values + i, 0), load_quads(values + i, 1), load_quads(values + i, 2),
                             load_quads(values + i, 3)};
      const Lanes even[2] = {interleaved<0>(rows[0], rows[2]), interleaved<1>(rows[0], rows[2])};
      const Lanes odd[2] = {interleaved<0>(rows[1], rows[3]), interleaved<1>(rows[1], rows[3])};
      for (ptrdiff_t half = 0; half < 2; ++half) {
        out[i + 2 * half] = interleaved<0>(even[half], odd[half]);
        out[i + 2 * half + 1] = interleaved<1>(even[half], odd[half]);
      }
    }
  }

  Lanes extreme() const { return high_ > -low_ ? high_ : low_; }
  Lanes weighted(int i, Lanes x) const { return weighted_ ? weights_[i] * x : x; }

  /// Of the nearest codes on a grid. Nearly all the time goes here.
  Sums sums_of(const Grid& grid) const { return weighted_ ? sums_of<true>(grid) : sums_of<false>(grid); }

  template <bool has_weights>
  Sums sums_of(const Grid& grid) const {
    const Lanes per_code = inverse(grid.scale);
    const Lanes mean_code = (mean_ + grid.minimum) * per_code;
    Sums sums;
#pragma GCC unroll 4
    for (int i = 0; i < size; ++i) {
      const Lanes exact = Format::affine ? x_[i] * per_code + mean_code : x_[i] * per_code;
      const Lanes code = nearest_level(exact);
      const Lanes weighted_code = has_weights ? weights_[i] * code : code;
      if constexpr (Format::affine) sums.codes += weighted_code;
      sums.squares += weighted_code * code;
      sums.products += weighted_code * x_[i];
    }
    return sums;
  }

  Lanes error_of(Lanes scale, Lanes minimum, const Sums& sums) const {
    const Lanes shift = mean_ + minimum;
    return squares_ + scale * (scale * sums.squares - 2 * sums.products) +
           shift * (shift * total_ - 2 * scale * sums.codes);
  }

  /// The grid that best suits the codes which `grid` gives.
  Grid refined(const Grid& grid) const {
    const Sums sums = sums_of(grid);
    const Lanes mean_code = sums.codes / total_;
    const Lanes spread = sums.squares - mean_code * sums.codes;
    // Codes that are all alike say nothing about the scale.
    Lanes scale = spread > 1e-4F * sums.squares ? sums.products / spread : grid.scale;
    Lanes minimum = scale * mean_code - mean_;
    if constexpr (only_subtracts) {
      scale = minimum < 0 ? (sums.products + mean_ * sums.codes) * inverse(sums.squares) : scale;
      minimum = greater(minimum, all(0));
    }
    return {scale, minimum, error_of(scale, minimum, sums)};
  }

  Lanes x_[size];  // less the mean, which keeps the sums from cancelling
  Lanes weights_[size];
  Lanes low_;
  Lanes high_;
  Lanes total_;    // of the weights
  Lanes mean_;     // weighted; 0 in a format without minimums
  Lanes squares_;  // of x_, weighted
  bool weighted_;
};

}  // namespace treadle::quant
