#pragma once

#include <cstdint>
#include <limits>
#include <span>

namespace treadle {

/// Running statistics, in float64. Values that are not finite are counted and otherwise left out, and each of the
/// other four is NaN until there is a finite one.
class ValueStatistics {
 public:
  void add(std::span<const float> values);

  double min() const { return if_any(min_); }
  double max() const { return if_any(max_); }
  double mean() const { return if_any(mean_); }
  /// Of the population.
  double standard_deviation() const;
  int64_t non_finite() const { return non_finite_; }

 private:
  double if_any(double value) const { return finite_ > 0 ? value : std::numeric_limits<double>::quiet_NaN(); }

  int64_t finite_ = 0;
  int64_t non_finite_ = 0;
  double min_ = std::numeric_limits<double>::infinity();
  double max_ = -std::numeric_limits<double>::infinity();
  double mean_ = 0;
  double squares_ = 0;  // of the distances from the mean
};

/// |values - reference| / |reference| in the L2 norm, for spans of one size. A value that is not finite makes it
/// infinite, unless the other span has the same one in that place.
double relative_error(std::span<const float> values, std::span<const float> reference);

}  // namespace treadle
