#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "treadle/base/format.h"
#include "treadle/ml/matrix.h"

namespace treadle::ml {

inline void require_equal_rows(std::string_view metric, size_t first, size_t second) {
  if (first != second || first == 0) {
    fail(ErrorKind::invalid_argument, "{}: its arguments have {} and {} rows, but need the same number, at least one.",
         metric, first, second);
  }
}

/// A metric's two arguments, checked.
struct Paired {
  Paired(const std::string& metric, const Tensor& true_values, const Tensor& predicted_values)
      : truth(to_column(true_values, metric + ": the truth")),
        predicted(to_column(predicted_values, metric + ": the prediction")) {
    require_equal_rows(metric, truth.size(), predicted.size());
  }

  /// `function(truth, predicted)` for each row.
  template <class Function>
  std::vector<double> map(Function function) const {
    std::vector<double> values(truth.size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = function(truth[i], predicted[i]);
    return values;
  }

  std::vector<double> truth;
  std::vector<double> predicted;
};

}  // namespace treadle::ml
