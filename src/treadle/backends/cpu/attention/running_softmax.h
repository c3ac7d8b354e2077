#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace treadle::cpu {

/// The softmax of the spans that one query has seen so far.
struct RunningSoftmax {
  float maximum = 0;
  float total = 0;
  bool started = false;

  void add(float span_maximum, float span_total, const float* weighted, int64_t width, float* out) {
    if (!started) {
      *this = {span_maximum, span_total, true};
      std::copy_n(weighted, width, out);
      return;
    }
    const float smaller = std::exp(-std::abs(maximum - span_maximum));
    const float old_share = span_maximum > maximum ? smaller : 1;
    const float new_share = span_maximum > maximum ? 1 : smaller;
    maximum = std::max(maximum, span_maximum);
    total = total * old_share + span_total * new_share;
    for (int64_t i = 0; i < width; ++i) out[i] = out[i] * old_share + weighted[i] * new_share;
  }

  /// A score whose value is zero.
  void add_sink(float score) { total += std::exp(score - maximum); }

  void finish(int64_t width, float* out) const {
    const float inverse = 1 / total;
    for (int64_t i = 0; i < width; ++i) out[i] *= inverse;
  }
};

}  // namespace treadle::cpu
