// Summaries of a list of numbers, which must not be empty.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace treadle::ml {

/// Exact where all values are equal.
double mean_of(std::span<const double> values);
/// Divides by the count.
double variance_of(std::span<const double> values);
/// Interpolates linearly, as NumPy does. It reorders `values`.
double quantile_of(std::span<double> values, double fraction);

/// Whether a column's spread is only the rounding of values near `center`.
inline bool is_rounding(double spread, double center) { return spread <= 2.3e-15 * (center < 0 ? -center : center); }

/// Each value's place in `sorted`, or -1 where it has none.
std::vector<int32_t> places_in(std::span<const double> sorted, std::span<const double> values);

/// An error, which begins with `owner`, if its arithmetic overflowed.
void require_finite(std::span<const double> values, std::string_view owner);

/// Turns scores into probabilities, and returns the logarithm of the sum of their exponentials.
double softmax_in_place(std::span<double> scores);

}  // namespace treadle::ml
