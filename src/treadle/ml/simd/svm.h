// A support vector machine's kernel rows, and the two passes over its variables in each step.
#pragma once

#include "treadle/ml/routines.h"
#include "treadle/ml/simd/doubles.h"

namespace treadle::cpu::TREADLE_SET::estimators {

TREADLE_INLINE void store_kernel(double* to, Doubles values) { store(to, values); }
TREADLE_INLINE void store_kernel(float* to, Doubles values) { store(to, __builtin_convertvector(values, HalfFloats)); }

template <bool radial, class T>
void kernel_panels(ml::KernelRow row, T* values) {
  constexpr int64_t panel = ml::KernelRow::panel;
  constexpr int vectors = panel / width;
  for (int64_t first = 0; first < row.count; first += panel) {
    const double* points = row.panels + first * row.width;
    Doubles sums[vectors]{};
    for (int64_t i = 0; i < row.width; ++i) {
      const Doubles own = spread(row.point[i]);
      TREADLE_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const Doubles others = load_doubles(points + i * panel + v * width);
        sums[v] = radial ? fused(others - own, others - own, sums[v]) : fused(others, own, sums[v]);
      }
    }
    TREADLE_UNROLL
    for (int v = 0; v < vectors; ++v) {
      // Stopping at e^-80 keeps the floats normal, and so fast.
      store_kernel(values + first + v * width, radial ? decay(larger(-row.gamma * sums[v], spread(-80))) : sums[v]);
    }
  }
}

template <class T>
void kernel_row(const ml::KernelRow& row, T* values) {
  row.radial ? kernel_panels<true>(row, values) : kernel_panels<false>(row, values);
}

/// The largest of a stream of values, and its first place.
struct Leader {
  Doubles values = spread(-infinity);
  Doubles places{};
  Doubles next = lane_places();

  TREADLE_INLINE void see(Doubles others) {
    places = others > values ? next : places;
    values = larger(others, values);
    next += width;
  }

  TREADLE_INLINE double largest() const { return -least_of(-values)[0]; }

  TREADLE_INLINE int64_t place() const {
    return static_cast<int64_t>(least_of(values == largest() ? places : spread(infinity))[0]);
  }
};

inline int64_t choose_partner(ml::DualRows rows, const ml::Extremes& extremes, const float* riser_row) {
  const double highest = extremes.highest;
  const double own = rows.diagonal[extremes.riser];
  Leader gains;
  for (int64_t i = 0; i < rows.count; i += width) {
    const Doubles gap = larger(highest - load_doubles(rows.slopes + i) - load_doubles(rows.fall_bars + i), Doubles{});
    const Doubles curvature = own + load_doubles(rows.diagonal + i) - 2 * load_doubles(riser_row + i);
    gains.see(gap * gap / larger(curvature, spread(ml::DualRows::least_curvature)));
  }
  return gains.place();
}

inline ml::Extremes move_slopes(ml::DualRows rows, const float* risen, const float* fallen, double step) {
  Leader risers;
  Doubles lowest = spread(infinity);
  for (int64_t i = 0; i < rows.count; i += width) {
    const Doubles moved = load_doubles(rows.slopes + i) - step * (load_doubles(risen + i) - load_doubles(fallen + i));
    store(rows.slopes + i, moved);
    risers.see(moved - load_doubles(rows.rise_bars + i));
    lowest = smaller(lowest, moved + load_doubles(rows.fall_bars + i));
  }
  return {risers.largest(), least_of(lowest)[0], risers.place()};
}

}  // namespace treadle::cpu::TREADLE_SET::estimators
