// The estimators' inner loops. Like the CPU backend's, they are compiled once for each instruction set.
#pragma once

#include <cstdint>

namespace treadle::ml {

/// y [rows, columns] += a [rows, inner] times b [inner, columns]. Steps count values. b and y are contiguous, and
/// `columns` is 1, with one of a's steps 1, or a multiple of the lanes. A value never depends on the other rows.
struct Product {
  const double* a;
  int64_t row_step;
  int64_t inner_step;
  const double* b;
  double* y;
  int64_t rows;
  int64_t inner;
  int64_t columns;
  const double* start = nullptr;  // [columns], which each row of y then holds before the product is added
  const void* next = nullptr;     // as many bytes as a has, to fetch meanwhile
};

/// Adds the upper triangle of z'z to `products`, and z's columns to `sums`, where z is [x, y] less `shift`.
template <class T>
struct GramRows {
  static constexpr int64_t most_rows = 1024 / sizeof(T);  // a panel of them then stays in the first cache
  static constexpr int64_t step_multiple = 48;

  const T* x;       // [rows, columns]
  const double* y;  // [rows], or null
  int64_t rows;
  int64_t columns;
  const T* shift;
  int64_t step;      // z's width, rounded up
  T* scratch;        // [most_rows, step], at a multiple of 64 bytes
  double* products;  // [step, step]
  double* sums;      // [step]
};

/// Adds to the count, the sum and the sum of squares of each column less its shift. It passes over NaN.
struct MomentRows {
  const double* x;        // [rows, columns]
  const int32_t* groups;  // [rows], or null for one group
  int64_t rows;
  int64_t columns;
  const double* shifts;  // [groups, columns]
  double* sums;          // [groups, 3, columns]
};

/// Copies chosen rows of x less `shift` into `to`, and gives their squared lengths.
struct Gather {
  const void* x;
  bool single;  // x is f32
  int64_t columns;
  const int64_t* chosen;
  int64_t rows;
  int64_t known;  // entries of `chosen`; those past `rows` are only fetched
  const double* shift;
  double* to;       // [rows, columns]
  double* squares;  // [rows]
};

struct SmallestTwo {
  double first;
  double second;
  int32_t place;  // of the first, the lowest among equals
};

/// Scores become the loss's gradient, and `totals` gains their sum over the rows.
struct SoftmaxRows {
  double* scores;  // [rows, step], with minus infinity past the classes
  int64_t rows;    // at most 256
  int64_t step;
  const int32_t* labels;
  const double* class_weights;
  double* totals;  // [step]
};

/// The first two derivatives of a row's loss, in whole units.
struct Gradient {
  static constexpr double most = 1 << 30;  // in magnitude

  int32_t slope;
  int32_t curvature;  // not negative
};

/// The rows from `begin` to `end`, which are whole vectors, of boosting's raw scores.
struct LossRows {
  const double* scores;   // [outputs, step]
  const double* targets;  // [step], values or the numbers of classes
  const double* weights;  // [step], or null
  Gradient* gradients;    // [outputs, step]
  int64_t step;
  int64_t begin;
  int64_t end;
  double scale;  // the units in a slope of 1
};

/// exp(-gamma |point - b|²), or else point·b, for each b of some panels.
struct KernelRow {
  static constexpr int64_t panel = 16;

  const double* point;   // [width]
  const double* panels;  // [count / panel, width, panel]
  int64_t count;
  int64_t width;
  bool radial;
  double gamma;
};

/// The variables of an SVM's dual problem, in whole vectors.
struct DualRows {
  static constexpr double least_curvature = 1e-12;

  double* slopes;
  const double* diagonal;   // of the kernel
  const double* rise_bars;  // 0, or infinite for a variable that cannot rise
  const double* fall_bars;
  int64_t count;
};

/// Of the slopes. The optimum is where no variable that can rise has a higher one than a variable that can fall.
struct Extremes {
  double highest;  // among those that can rise
  double lowest;   // among those that can fall
  int64_t riser;   // which has the highest
};

/// |x|² - 2 q·x for the points x of one panel, which is two vectors of floats wide, and for groups of queries q.
struct PanelScan {
  static constexpr int64_t group = 6;  // twelve sums, two vectors of points and a query fill AVX2's registers

  const float* points;   // [width + 1, panel]: the coordinates, then the squared norms
  const float* queries;  // [groups, width, group], which hold -2 q
  const float* limits;   // [groups, group]
  int64_t rows;          // of queries
  int64_t width;
  float* bounds;  // [group, panel]
};

struct Routines {
  int64_t lanes;  // of doubles
  /// Whether none is infinite, and none NaN unless that is allowed.
  bool (*allowed_floats)(const float* values, int64_t count, bool allow_nan);
  bool (*allowed_doubles)(const double* values, int64_t count, bool allow_nan);
  void (*widen)(const float* from, int64_t count, double* to);
  void (*multiply)(const Product& product);
  void (*add_float_gram)(const GramRows<float>& rows);
  void (*add_double_gram)(const GramRows<double>& rows);
  void (*add_moments)(const MomentRows& rows);
  void (*gather)(const Gather& rows);
  /// Of each row of [rows, step], where the step is a multiple of the lanes.
  void (*smallest_two)(const double* values, int64_t rows, int64_t step, SmallestTwo* results);
  /// The weighted cross-entropy of two classes; the scores become its gradient, whose sum `total` gains. A row's weight
  /// is negative for the first class. Both arrays run on to a multiple of the lanes, the weights with zeros.
  double (*binary_loss)(double* scores, const double* weights, int64_t rows, double* total);
  double (*softmax_loss)(const SoftmaxRows& rows);

  double (*largest_residual)(LossRows rows);
  void (*residual_gradients)(LossRows rows);
  void (*logistic_gradients)(LossRows rows);
  /// `scratch` is [classes, lanes].
  void (*multinomial_gradients)(LossRows rows, int64_t classes, double* scratch);

  void (*float_kernel_row)(const KernelRow& row, float* values);
  void (*double_kernel_row)(const KernelRow& row, double* values);
  /// The variable that gains most by falling as the riser rises.
  int64_t (*choose_partner)(DualRows rows, const Extremes& extremes, const float* riser_row);
  /// Follows a step of two variables with these kernel rows.
  Extremes (*move_slopes)(DualRows rows, const float* risen, const float* fallen, double step);

  /// The first row of the first group, from `row` on, in which a result is within its query's limit. `bounds` then
  /// holds that group's results. Without one, it is at least `rows`.
  int64_t (*next_near_group)(const PanelScan& scan, int64_t row);
};

/// Those of the instruction set that the CPU backend would choose.
const Routines& routines();

}  // namespace treadle::ml
