#include "treadle/ml/statistics.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/sci/dense.h"

namespace treadle::ml {

double mean_of(std::span<const double> values) {
  double sum = 0;
  for (const double value : values) sum += value - values[0];
  return values[0] + sum / static_cast<double>(values.size());
}

double variance_of(std::span<const double> values) {
  const double mean = mean_of(values);
  double sum = 0;
  for (const double value : values) sum += (value - mean) * (value - mean);
  return sum / static_cast<double>(values.size());
}

double quantile_of(std::span<double> values, double fraction) {
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<ptrdiff_t>(position);
  std::nth_element(values.begin(), below, values.end());
  if (below + 1 == values.end()) return *below;
  return std::lerp(*below, *std::min_element(below + 1, values.end()), position - std::floor(position));
}

std::vector<int32_t> places_in(std::span<const double> sorted, std::span<const double> values) {
  std::vector<int32_t> places(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const auto place = std::ranges::lower_bound(sorted, values[i]);
    places[i] = place != sorted.end() && *place == values[i] ? static_cast<int32_t>(place - sorted.begin()) : -1;
  }
  return places;
}

void require_finite(std::span<const double> values, std::string_view owner) {
  if (!sci::all_finite(values)) {
    fail(ErrorKind::numeric, "{}: a result is not finite, since the values are too large. Scale them down.", owner);
  }
}

double softmax_in_place(std::span<double> scores) {
  const double largest = std::ranges::max(scores);
  double sum = 0;
  for (double& score : scores) {
    score = std::exp(score - largest);
    sum += score;
  }
  for (double& score : scores) score /= sum;
  return largest + std::log(sum);
}

}  // namespace treadle::ml
