#include "treadle/backends/cpu/position/rotation.h"

#include <algorithm>
#include <cmath>

#include "treadle/backends/cpu/kernel.h"
#include "treadle/backends/cpu/scratch.h"

namespace treadle::cpu {

Rotation::Rotation(const Tensor& frequencies, const RopeAttributes& attributes)
    : frequencies_(data<float>(frequencies)),
      pairs_(frequencies.size(0)),
      attributes_(attributes),
      cosines_(scratch<Rotation>(2 * pairs_)),
      sines_(cosines_ + pairs_) {}

void Rotation::move_to(int32_t position) {
  if (position == position_) return;
  position_ = position;
  for (int64_t i = 0; i < pairs_; ++i) {
    const float angle = static_cast<float>(position) * frequencies_[i];
    cosines_[i] = std::cos(angle) * attributes_.scale;
    sines_[i] = std::sin(angle) * attributes_.scale;
  }
}

void Rotation::apply(const float* head, int64_t width, float* out) const {
  const auto turn = [&](int64_t step, int64_t partner) {
    for (int64_t i = 0; i < pairs_; ++i)
      out[i * step] = head[i * step] * cosines_[i] - head[i * step + partner] * sines_[i];
    for (int64_t i = 0; i < pairs_; ++i) {
      out[i * step + partner] = head[i * step + partner] * cosines_[i] + head[i * step] * sines_[i];
    }
  };
  if (attributes_.interleaved) {
    turn(2, 1);
  } else {
    turn(1, pairs_);
  }
  std::copy(head + 2 * pairs_, head + width, out + 2 * pairs_);
}

}  // namespace treadle::cpu
