#include "treadle/ml/svm/kernel_cache.h"

#include <algorithm>

#include "treadle/ml/chunks.h"

namespace treadle::ml {

KernelCache::KernelCache(const KernelFunction& function, std::vector<const double*> points, int64_t bytes,
                         ThreadPool* pool)
    : function_(function),
      pool_(pool),
      points_(std::move(points)),
      packed_(function, points_),
      capacity_(std::clamp<int64_t>(bytes / 4, 2 * packed_.padded(), packed_.padded() * packed_.padded())),
      rows_(capacity_),
      slot_of_(points_.size(), -1) {}

const float* KernelCache::row(int64_t point) {
  const int64_t length = packed_.padded();
  int64_t& slot = slot_of_[point];
  if (slot < 0) {
    if (std::ssize(slots_) < capacity_ / length) {
      slot = std::ssize(slots_);
      slots_.emplace_back();
    } else {
      slot = std::ranges::min_element(slots_, {}, &Slot::last_use) - slots_.begin();
      slot_of_[slots_[slot].point] = -1;
    }
    const auto compute = [&](int64_t begin, int64_t end) {
      packed_.evaluate(points_[point], begin, end, &rows_[slot * length + begin]);
    };
    const int64_t chunk = KernelPoints::whole_panels((1 << 15) / (function_.width + 12) + 1);  // some microseconds
    if (pool_ != nullptr && length > 2 * chunk) {
      for_chunks(*pool_, length, chunk, std::ref(compute));
    } else {
      compute(0, length);
    }
  }
  slots_[slot] = {point, ++uses_};
  return &rows_[slot * length];
}

// In place: no value moves to a later address.
void KernelCache::keep(const std::vector<int64_t>& kept) {
  const int64_t count = std::ssize(kept);
  const int64_t old_length = packed_.padded();
  std::vector<int64_t> renamed(points_.size(), -1);
  for (int64_t i = 0; i < count; ++i) {
    renamed[kept[i]] = i;
    points_[i] = points_[kept[i]];
  }
  points_.resize(count);
  packed_ = KernelPoints(function_, points_);
  slot_of_.assign(count, -1);
  int64_t used = 0;
  for (int64_t slot = 0; slot < std::ssize(slots_); ++slot) {
    const int64_t point = renamed[slots_[slot].point];
    if (point < 0) continue;
    const float* from = &rows_[slot * old_length];
    float* to = &rows_[used * packed_.padded()];
    for (int64_t i = 0; i < count; ++i) to[i] = from[kept[i]];
    std::fill(to + count, to + packed_.padded(), 0.0F);
    slot_of_[point] = used;
    slots_[used++] = {point, slots_[slot].last_use};
  }
  slots_.resize(used);
}

}  // namespace treadle::ml
