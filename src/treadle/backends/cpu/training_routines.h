// The second table that each instruction set exports: what training adds to routines.h, under the same rules.
#pragma once

#include "treadle/backends/cpu/routines.h"

namespace treadle::cpu {

struct FloatMatrix {
  const float* data;
  int64_t row_step;
  int64_t column_step;
};

/// A matrix whose columns come in strips of `panel_rows`. The last strip is as wide as the others.
struct Strips {
  float* data;
  int64_t row_step;
  int64_t strip_step;
};

/// c = a b, where each sum runs from zero along `inner` in order, whatever the other sizes.
struct StripProduct {
  FloatMatrix a;  // [rows, inner]
  Strips b;       // [inner, columns]
  float* c;
  int64_t c_step;  // from row to row
  int64_t rows;
  int64_t inner;
  int64_t columns;
  bool adds = false;              // to what c holds
  float scale = 1;                // of the sums
  const float* addend = nullptr;  // [rows, columns], added last
  int64_t addend_step = 0;
};

/// One panel of a repacked matrix (linalg/panels.h).
struct PackedPanel {
  const std::byte* data;
  DType dtype;
  const quant::BlockFormat* format;  // null for floats
  int64_t width;
};

/// Attention takes this many queries at a time, one in each lane.
inline constexpr int block_queries = most_panel_rows;

/// The products of some keys and a block of queries, [keys][block_queries], and what makes scores of them.
struct ScoreBlock {
  float* products;
  int keys;
  int32_t offset;        // the first query's place less the first key's
  int32_t least_offset;  // at which a query sees a key
  int32_t most_offset;
  float scale;
  float soft_cap;  // 0 is none
  float slope;
};

/// One row of a norm's backward pass.
struct NormRow {
  const float* x;
  const float* weight;
  const float* gradient;
  int64_t width;
  float epsilon;
  bool centered;
  float* of_x;
  float* of_weight;  // this and the next are added to, or both null
  float* of_bias;
};

/// One row of a head's products, which become logits and then the loss's gradient in the products.
struct LogitRow {
  float* values;
  int64_t classes;
  int64_t target;
  float scale;
  float cap;  // 0 is none
};

struct TrainingRoutines {
  void (*multiply)(const StripProduct& product);
  /// Fills the last strip with zeros.
  void (*pack)(const FloatMatrix& source, int64_t rows, int64_t columns, const Strips& out);
  /// `count` columns from `first` as floats, [count][panel rows]. In a block format, both are multiples of 32.
  void (*expand)(const PackedPanel& panel, int64_t first, int64_t count, float* out);

  /// A step of a running softmax. The products become exp(score - maximum), and the queries' maxima, their totals and
  /// their `weighted` values ([width][block_queries]) follow the new maxima.
  void (*weigh_scores)(const ScoreBlock& block, float* maxima, float* totals, float* weighted, int64_t width);
  /// The products become the softmax's weights, and `gradients`, given those of the weights, become the products'. A
  /// query's agreement is its result times its result's gradient.
  void (*differentiate_scores)(const ScoreBlock& block, const float* log_totals, const float* agreements,
                               float* gradients);

  void (*differentiate_norm)(const NormRow& row);
  /// `up` and `of_up` may both be null.
  void (*differentiate_activation)(Activation function, const float* x, const float* up, const float* gradient,
                                   int64_t count, float* of_x, float* of_up);
  /// Returns the loss.
  float (*cross_entropy)(const LogitRow& row);
};

/// Of the same instruction set.
const TrainingRoutines& training_routines(const Routines& routines);

}  // namespace treadle::cpu
