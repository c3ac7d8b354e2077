// Scores of predictions. `truth` and `predicted` hold one finite value for each row, of any real dtype.
#pragma once

#include <cstdint>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle::ml {

// Regression.

/// For a constant truth it is 1 if the predictions are perfect and otherwise 0, and so is the explained variance.
double r2_score(const Tensor& truth, const Tensor& predicted);
double explained_variance(const Tensor& truth, const Tensor& predicted);
double mean_squared_error(const Tensor& truth, const Tensor& predicted);
double root_mean_squared_error(const Tensor& truth, const Tensor& predicted);
double mean_absolute_error(const Tensor& truth, const Tensor& predicted);
double median_absolute_error(const Tensor& truth, const Tensor& predicted);
/// As a fraction: 0.05 is 5%.
double mean_absolute_percentage_error(const Tensor& truth, const Tensor& predicted);
double max_error(const Tensor& truth, const Tensor& predicted);

// Classification.

struct ConfusionMatrix {
  std::vector<double> labels;   // sorted: all that occur in the truth or the predictions
  std::vector<int64_t> counts;  // [true label, predicted label]

  int64_t at(size_t truth, size_t predicted) const { return counts[truth * labels.size() + predicted]; }
};

/// How the classes' scores become one. `binary` takes that of the larger of two labels.
enum class Average { binary, micro, macro, weighted };

ConfusionMatrix confusion_matrix(const Tensor& truth, const Tensor& predicted);
double accuracy(const Tensor& truth, const Tensor& predicted);
double balanced_accuracy(const Tensor& truth, const Tensor& predicted);
/// In these three, a ratio of 0 to 0 counts as 0.
double precision(const Tensor& truth, const Tensor& predicted, Average average = Average::binary);
double recall(const Tensor& truth, const Tensor& predicted, Average average = Average::binary);
double f1_score(const Tensor& truth, const Tensor& predicted, Average average = Average::binary);
double matthews_correlation(const Tensor& truth, const Tensor& predicted);
/// `probabilities` is [rows, classes]. `classes` are the sorted labels of its columns, by default those in `truth`.
double log_loss(const Tensor& truth, const Tensor& probabilities, const std::vector<double>& classes = {});
/// `scores` is [rows], higher for the larger of two labels; or it is [rows, classes], for the mean over the classes of
/// each against the rest.
double roc_auc(const Tensor& truth, const Tensor& scores);
/// `scores` is [rows], higher for the larger of two labels.
double average_precision(const Tensor& truth, const Tensor& scores);

// Clustering. The first five compare two labellings; the others judge the clusters of the rows of `x`.

double adjusted_rand_score(const Tensor& truth, const Tensor& predicted);
double normalized_mutual_information(const Tensor& truth, const Tensor& predicted);
double homogeneity(const Tensor& truth, const Tensor& predicted);
double completeness(const Tensor& truth, const Tensor& predicted);
double v_measure(const Tensor& truth, const Tensor& predicted);
/// Its time grows with the square of the rows.
double silhouette_score(const Tensor& x, const Tensor& labels);
double calinski_harabasz_score(const Tensor& x, const Tensor& labels);
double davies_bouldin_score(const Tensor& x, const Tensor& labels);

}  // namespace treadle::ml
