#include "treadle/measure/statistics.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"

namespace treadle {

// Welford's update, which stays exact where the mean is far larger than the spread.
void ValueStatistics::add(std::span<const float> values) {
  for (const double value : values) {
    if (!std::isfinite(value)) {
      ++non_finite_;
      continue;
    }
    min_ = std::min(min_, value);
    max_ = std::max(max_, value);
    const double distance = value - mean_;
    mean_ += distance / static_cast<double>(++finite_);
    squares_ += distance * (value - mean_);
  }
}

double ValueStatistics::standard_deviation() const {
  return std::sqrt(if_any(squares_) / static_cast<double>(finite_));
}

double relative_error(std::span<const float> values, std::span<const float> reference) {
  if (values.size() != reference.size()) {
    fail(ErrorKind::invalid_argument, "{} values cannot be compared with {}.", values.size(), reference.size());
  }
  double difference = 0;
  double size = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const double value = values[i];
    const double expected = reference[i];
    if (std::isfinite(value) && std::isfinite(expected)) {
      difference += (value - expected) * (value - expected);
      size += expected * expected;
    } else if (value != expected && !(std::isnan(value) && std::isnan(expected))) {
      return std::numeric_limits<double>::infinity();
    }
  }
  return difference == 0 ? 0 : std::sqrt(difference / size);
}

}  // namespace treadle
