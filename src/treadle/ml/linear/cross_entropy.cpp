#include "treadle/ml/linear/cross_entropy.h"

#include <limits>

#include "treadle/ml/chunks.h"
#include "treadle/ml/factor.h"
#include "treadle/ml/routines.h"

namespace treadle::ml {

CrossEntropyLoss::CrossEntropyLoss(const Examples& examples, std::vector<double> class_weights, ThreadPool& pool)
    : examples_(examples), class_weights_(std::move(class_weights)), pool_(pool) {
  if (class_weights_.size() > 2) return;
  signed_weights_.resize(examples.labels.size() + routines().lanes);
  for (size_t row = 0; row < examples.labels.size(); ++row) {
    signed_weights_[row] = class_weights_[examples.labels[row]] * (2 * examples.labels[row] - 1);
  }
}

CrossEntropyLoss::Result CrossEntropyLoss::at(std::span<const double> weights, std::span<const double> offsets) const {
  const Matrix& x = examples_.x;
  const Factor factor(weights, offsets, -std::numeric_limits<double>::infinity());
  const int64_t step = factor.step();
  const int64_t totals = x.columns() * step;  // where the offsets' slopes lie in the sums; the value is last
  const auto add = [&](int64_t begin, int64_t end, std::span<double> sums) {
    std::vector<double> scores;
    for_blocks(x, begin, end, [&](const double* block, int64_t first, int64_t rows) {
      scores.resize(rows * step + routines().lanes);
      factor.apply(block, rows, scores.data());
      sums.back() += signed_weights_.empty()
                         ? routines().softmax_loss({scores.data(), rows, step, &examples_.labels[first],
                                                    class_weights_.data(), &sums[totals]})
                         : routines().binary_loss(scores.data(), &signed_weights_[first], rows, &sums[totals]);
      factor.add_transposed(block, rows, scores.data(), sums.data());
    });
  };
  const std::vector<double> sums = sum_chunks(pool_, x.rows(), 960, totals + step + 1, add);
  return {sums.back(), factor.unpack(sums.data()), {&sums[totals], &sums[totals + offsets.size()]}};
}

}  // namespace treadle::ml
