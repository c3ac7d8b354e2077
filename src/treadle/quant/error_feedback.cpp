#include "treadle/quant/error_feedback.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/quant/codec.h"
#include "treadle/quant/pack.h"
#include "treadle/quant/scale_search.h"

namespace treadle::quant {
namespace {

/// Rows that are rounded together, so that the feedback is read once for all of them.
constexpr int tile_rows = 16;

struct Column {
  float rows[tile_rows] = {};
};

int64_t triangle(int64_t row) { return row * (row - 1) / 2; }

double dot(const double* a, const double* b, int64_t count) {
  double sums[4] = {};
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
#pragma GCC unroll 4
    for (int lane = 0; lane < 4; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < count; ++i) sums[0] += a[i] * b[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/// `sum` plus factors[i] * columns[i] for each i below `count`.
Column accumulated(Column sum, const float* factors, const Column* columns, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
#pragma GCC unroll 16
    for (int row = 0; row < tile_rows; ++row) sum.rows[row] += factors[i] * columns[i].rows[row];
  }
  return sum;
}

/// The Hessian over the mean of its diagonal, with the damping added.
std::vector<double> damped(std::span<const float> hessian, int64_t width, double damping) {
  if (width <= 0 || std::ssize(hessian) / width != width || std::ssize(hessian) % width != 0 || !(damping > 0)) {
    fail(ErrorKind::invalid_argument,
         "Error feedback needs a Hessian of {0} by {0} and a positive damping, not {1} values and {2}.", width,
         hessian.size(), damping);
  }
  if (!std::ranges::all_of(hessian, [](float value) { return std::isfinite(value); })) {
    fail(ErrorKind::numeric, "The Hessian has a value that is not finite. Check the inputs that it was summed from.");
  }
  double trace = 0;
  for (int64_t i = 0; i < width; ++i) trace += hessian[i * width + i];
  std::vector<double> matrix(hessian.begin(), hessian.end());
  for (double& value : matrix) value *= trace > 0 ? static_cast<double>(width) / trace : 1;
  for (int64_t i = 0; i < width; ++i) matrix[i * width + i] += damping;
  return matrix;
}

/// Replaces the upper triangle of a symmetric matrix with the R for which it is R Rᵀ.
void factor(std::vector<double>& matrix, int64_t width, ThreadPool& threads) {
  constexpr int64_t panel = 32;  // columns, whose rows stay in the cache while each row above them passes
  const auto solve = [&](int64_t i, int64_t j) {
    double* row = &matrix[i * width];
    const double* pivot_row = &matrix[j * width];
    const double rest = row[j] - dot(row + j + 1, pivot_row + j + 1, width - j - 1);
    if (i == j && !(rest > 0)) {
      fail(ErrorKind::numeric, "The Hessian is not positive definite at column {}. Sum it from x xᵀ, or damp it more.",
           j);
    }
    row[j] = i == j ? std::sqrt(rest) : rest / pivot_row[j];
  };
  for (int64_t end = width; end > 0; end -= panel) {
    const int64_t begin = std::max<int64_t>(0, end - panel);
    const auto solve_row = [&](int64_t i) {
      for (int64_t j = end - 1; j >= std::max(i, begin); --j) solve(i, j);
    };
    for (int64_t i = end - 1; i >= begin; --i) solve_row(i);
    threads.for_each(begin, solve_row);
  }
}

/// Sets the code of value `i` to the nearest on the block's grid, and returns the value of that code.
float round_onto(const BlockFormat& format, UnpackedBlock& block, int i, float target) {
  const int group = i / format.group_values;
  const float scale = from_f16(block.scale_factor) * static_cast<float>(block.scales[group]);
  const float minimum = format.affine ? from_f16(block.minimum_factor) * static_cast<float>(block.minimums[group]) : 0;
  const auto zero = static_cast<float>(format.zero);
  const float exact = scale != 0 ? (target + minimum) / scale + zero : zero;
  if (const uint8_t* levels = format.levels) {  // which ascend
    int code = 0;
    for (int next = 1; next < 16; ++next)
      code += 2 * exact > static_cast<float>(levels[next - 1] + levels[next]) ? 1 : 0;
    block.codes[i] = code;
    return scale * static_cast<float>(levels[code] - format.zero) - minimum;
  }
  const float code = std::rint(std::clamp(exact, 0.0F, static_cast<float>((1 << format.bits) - 1)));
  block.codes[i] = static_cast<uint8_t>(code);
  return scale * (code - zero) - minimum;
}

/// Up to `tile_rows` rows, rounded one block after another.
struct Tile {
  const BlockFormat& format;
  const float* feedback;
  const float* importance;
  const float* values;  // [rows, width]
  int64_t rows;
  int64_t width;
  std::vector<Column> errors = std::vector<Column>(width);  // each value less what it became

  /// `carried` is what the blocks before `first` ask of column `first + i`; this adds what its own block asks.
  Column correction(const Column& carried, int64_t first, int i) const {
    return accumulated(carried, feedback + triangle(first + i) + first, &errors[first], i);
  }

  /// The grids suit the values that would be best if this block had no rounding.
  void choose_grids(int64_t first, const Column* carried, UnpackedBlock* blocks) {
    for (int i = 0; i < format.values; ++i) {
      const Column wanted = correction(carried[i], first, i);
      for (int64_t row = 0; row < rows; ++row) errors[first + i].rows[row] = -wanted.rows[row];
    }
    for (int64_t row = 0; row < rows; ++row) {
      float targets[search_values];
      for (int i = 0; i < format.values; ++i)
        targets[i] = values[row * width + first + i] - errors[first + i].rows[row];
      search_blocks(format, {targets, static_cast<size_t>(format.values)}, importance + first, blocks + row);
    }
  }

  void encode_block(int64_t first, std::byte* bytes) {
    Column carried[search_values];
    for (int i = 0; i < format.values; ++i) {
      carried[i] = accumulated({}, feedback + triangle(first + i), errors.data(), first);
    }
    UnpackedBlock blocks[tile_rows];
    choose_grids(first, carried, blocks);
    for (int i = 0; i < format.values; ++i) {
      const Column wanted = correction(carried[i], first, i);
      for (int64_t row = 0; row < rows; ++row) {
        const float value = values[row * width + first + i];
        errors[first + i].rows[row] = value - round_onto(format, blocks[row], i, value + wanted.rows[row]);
      }
    }
    for (int64_t row = 0; row < rows; ++row)
      pack(format, blocks[row], bytes + byte_size(format.dtype, row * width + first));
  }
};

}  // namespace

ErrorFeedback::ErrorFeedback(std::span<const float> hessian, int64_t width, ThreadPool& threads, double damping)
    : width_(width) {
  std::vector<double> matrix = damped(hessian, width, damping);
  factor(matrix, width, threads);
  feedback_.reserve(triangle(width));
  for (int64_t j = 0; j < width; ++j) {
    const double pivot = matrix[j * width + j];
    importance_.push_back(static_cast<float>(pivot * pivot));
    for (int64_t i = 0; i < j; ++i) feedback_.push_back(static_cast<float>(matrix[i * width + j] / pivot));
  }
}

void ErrorFeedback::encode(DType dtype, std::span<const float> values, std::byte* bytes, ThreadPool& threads) const {
  if (width_ % block_values(dtype) != 0 || values.size() % width_ != 0) {
    fail(ErrorKind::invalid_argument, "The Hessian has {} columns, but {} values are not such rows of whole {} blocks.",
         width_, values.size(), name(dtype));
  }
  if (!can_search(dtype)) return quant::encode(dtype, values, bytes);
  const int64_t rows = std::ssize(values) / width_;
  threads.for_each((rows + tile_rows - 1) / tile_rows, [&](int64_t index) {
    const int64_t row = index * tile_rows;
    Tile tile = {.format = block_format(dtype),
                 .feedback = feedback_.data(),
                 .importance = importance_.data(),
                 .values = &values[row * width_],
                 .rows = std::min<int64_t>(tile_rows, rows - row),
                 .width = width_};
    for (int64_t first = 0; first < width_; first += tile.format.values) {
      tile.encode_block(first, bytes + byte_size(dtype, row * width_));
    }
  });
}

}  // namespace treadle::quant
