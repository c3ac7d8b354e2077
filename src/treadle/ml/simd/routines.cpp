// Compiled once for each instruction set; see cmake/estimators.cmake. It includes no inline code of the standard
// library.
#include "treadle/ml/simd/boosting.h"
#include "treadle/ml/simd/neighbors.h"
#include "treadle/ml/simd/products.h"
#include "treadle/ml/simd/svm.h"

namespace treadle::cpu::TREADLE_SET::estimators {
namespace {

template <class T>
TREADLE_INLINE auto is_number(T value) {
  return value <= __builtin_inff();
}

/// Reads four distant parts side by side, since one stream gets only part of a core's bandwidth.
template <class T, class Vector>
bool allowed(const T* values, int64_t count, bool allow_nan) {
  constexpr int64_t line = 64 / sizeof(T);
  const auto is_bad = [allow_nan](auto value) {
    return (value * 0 != 0) & (is_number(value) | (allow_nan ? 0 : -1));  // only a finite value times 0 is 0
  };
  const int64_t part = count / (4 * line) * line;
  auto bad = is_bad(Vector{});
  for (int64_t i = 0; i < part; i += vector_bytes / sizeof(T)) {
    TREADLE_UNROLL
    for (int j = 0; j < 4; ++j) bad |= is_bad(load<Vector>(values + j * part + i));
  }
  int64_t found = 0;
  for (size_t i = 0; i < vector_bytes / sizeof(T); ++i) found |= bad[i];
  for (int64_t i = 4 * part; i < count; ++i) found |= is_bad(values[i]);
  return found == 0;
}

void widen_all(const float* from, int64_t count, double* to) {
  int64_t i = 0;
  for (; i + width <= count; i += width) store(to + i, load_doubles(from + i));
  for (; i < count; ++i) to[i] = from[i];
}

void add_moments(const ml::MomentRows& rows) {
  const int64_t columns = rows.columns;
  for (int64_t i = 0; i < rows.rows; ++i) {
    const int64_t group = rows.groups != nullptr ? rows.groups[i] : 0;
    const double* x = rows.x + i * columns;
    const double* shift = rows.shifts + group * columns;
    double* sums = rows.sums + group * 3 * columns;
    const auto add = [&]<class T>(T zero, int64_t j) {
      const T value = load<T>(x + j);
      const T offset = is_number(value) ? value - load<T>(shift + j) : zero;
      store(sums + j, load<T>(sums + j) + (is_number(value) ? zero + 1 : zero));
      store(sums + columns + j, load<T>(sums + columns + j) + offset);
      store(sums + 2 * columns + j, load<T>(sums + 2 * columns + j) + offset * offset);
    };
    int64_t j = 0;
    for (; j + width <= columns; j += width) {
      __builtin_prefetch(x + j + 512);
      add(Doubles{}, j);
    }
    for (; j < columns; ++j) add(0.0, j);
  }
}

template <class T>
void gather_from(const T* x, const ml::Gather& rows) {
  constexpr int64_t distance = 12;  // rows
  const int64_t columns = rows.columns;
  const double* shift = rows.shift;
  for (int64_t i = 0; i < rows.rows; ++i) {
    const T* from = x + rows.chosen[i] * columns;
    const T* later = x + rows.chosen[smaller(i + distance, rows.known - 1)] * columns;
    double* to = rows.to + i * columns;
    Doubles squares{};
    const auto copy = [&](int64_t j) {
      const Doubles value = load_doubles(from + j) - load_doubles(shift + j);
      store(to + j, value);
      return value;
    };
    int64_t j = 0;
    for (; j + 2 * width <= columns; j += 2 * width) {
      __builtin_prefetch(later + j);
      const Doubles even = copy(j);
      const Doubles odd = copy(j + width);
      squares += fused(even, even, odd * odd);
    }
    if (j + width <= columns) {
      const Doubles value = copy(j);
      squares += value * value;
      j += width;
    }
    __builtin_prefetch(later + columns - 1);
    double square = total_of(squares);
    for (; j < columns; ++j) {
      to[j] = from[j] - shift[j];
      square += to[j] * to[j];
    }
    rows.squares[i] = square;
  }
}

void gather(const ml::Gather& rows) {
  if (rows.single) return gather_from(static_cast<const float*>(rows.x), rows);
  gather_from(static_cast<const double*>(rows.x), rows);
}

void smallest_two(const double* values, int64_t rows, int64_t step, ml::SmallestTwo* results) {
  const Doubles numbers = lane_places();
  for (int64_t i = 0; i < rows; ++i, values += step) {
    Doubles first = load_doubles(values);
    Doubles second = spread(infinity);
    Doubles places = numbers;
    Doubles here = numbers;
    for (int64_t j = width; j < step; j += width) {
      const Doubles next = load_doubles(values + j);
      here += width;
      places = next < first ? here : places;
      second = smaller(second, larger(first, next));
      first = smaller(first, next);
    }
    const Doubles least = least_of(first);
    const Doubles place = least_of(first > least ? spread(infinity) : places);
    results[i] = {least[0], least_of(places == place ? second : first)[0], static_cast<int32_t>(place[0])};
  }
}

double binary_loss(double* scores, const double* weights, int64_t rows, double* total) {
  Doubles loss{};
  Doubles slopes{};
  for (int64_t i = 0; i < rows; i += width) {
    const Doubles weight = load_doubles(weights + i);
    const Doubles margin = weight < 0 ? -load_doubles(scores + i) : load_doubles(scores + i);
    const Doubles odds = decay(smaller(margin, -margin));
    loss = fused(larger(weight, -weight), logarithm(1 + odds) - smaller(Doubles{}, margin), loss);
    const Doubles slope = -weight * (margin < 0 ? spread(1) : odds) / (1 + odds);
    store(scores + i, slope);
    slopes += slope;
  }
  *total += total_of(slopes);
  return total_of(loss);
}

// Each stage takes all rows, so that the long chain of one row does not hold up the next.
double softmax_loss(const ml::SoftmaxRows& rows) {
  const int64_t step = rows.step;
  double sums[256 + width];
  double weights[256 + width];
  double loss = 0;
  for (int64_t i = 0; i < rows.rows; ++i) {
    double* scores = rows.scores + i * step;
    Doubles largest = load_doubles(scores);
    for (int64_t j = width; j < step; j += width) largest = larger(largest, load_doubles(scores + j));
    largest = -least_of(-largest);
    weights[i] = rows.class_weights[rows.labels[i]];
    loss += weights[i] * (largest[0] - scores[rows.labels[i]]);
    for (int64_t j = 0; j < step; j += width) store(scores + j, load_doubles(scores + j) - largest);
  }
  for (int64_t j = 0; j < rows.rows * step; j += width) store(rows.scores + j, decay(load_doubles(rows.scores + j)));
  for (int64_t i = 0; i < rows.rows; ++i) {
    double* scores = rows.scores + i * step;
    Doubles sum{};
    for (int64_t j = 0; j < step; j += width) sum += load_doubles(scores + j);
    sums[i] = total_of(sum);
    const double factor = weights[i] / sums[i];
    for (int64_t j = 0; j < step; j += width) store(scores + j, load_doubles(scores + j) * factor);
    scores[rows.labels[i]] -= weights[i];
  }
  for (int64_t j = 0; j < step; j += width) {
    Doubles sum{};
    for (int64_t i = 0; i < rows.rows; ++i) sum += load_doubles(rows.scores + i * step + j);
    add_to(rows.totals + j, sum);
  }
  store(sums + rows.rows, spread(1));
  store(weights + rows.rows, Doubles{});
  Doubles logs{};
  for (int64_t i = 0; i < rows.rows; i += width) {
    logs = fused(load_doubles(weights + i), logarithm(load_doubles(sums + i)), logs);
  }
  return loss + total_of(logs);
}

}  // namespace
}  // namespace treadle::cpu::TREADLE_SET::estimators

namespace treadle::cpu::TREADLE_SET {

extern constinit const ml::Routines estimator_routines{
    .lanes = estimators::width,
    .allowed_floats = estimators::allowed<float, Floats>,
    .allowed_doubles = estimators::allowed<double, estimators::Doubles>,
    .widen = estimators::widen_all,
    .multiply = estimators::multiply,
    .add_float_gram = estimators::Gram<float, Floats>::add,
    .add_double_gram = estimators::Gram<double, estimators::Doubles>::add,
    .add_moments = estimators::add_moments,
    .gather = estimators::gather,
    .smallest_two = estimators::smallest_two,
    .binary_loss = estimators::binary_loss,
    .softmax_loss = estimators::softmax_loss,
    .largest_residual = estimators::largest_residual,
    .residual_gradients = estimators::residual_gradients,
    .logistic_gradients = estimators::logistic_gradients,
    .multinomial_gradients = estimators::multinomial_gradients,
    .float_kernel_row = estimators::kernel_row<float>,
    .double_kernel_row = estimators::kernel_row<double>,
    .choose_partner = estimators::choose_partner,
    .move_slopes = estimators::move_slopes,
    .next_near_group = estimators::next_near_group,
};

}  // namespace treadle::cpu::TREADLE_SET
