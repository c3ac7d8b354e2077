#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "treadle/ml/metrics.h"
#include "treadle/ml/metrics/paired.h"
#include "treadle/ml/statistics.h"

namespace treadle::ml {
namespace {

std::vector<double> labels_of(const Paired& rows) {
  std::vector<double> both = rows.truth;
  both.insert(both.end(), rows.predicted.begin(), rows.predicted.end());
  return distinct(both);
}

/// The rows of one class.
struct Tally {
  double correct = 0;
  double actual = 0;
  double predicted = 0;
};

std::vector<Tally> tally_classes(const Paired& rows) {
  const std::vector<double> labels = labels_of(rows);
  const std::vector<int32_t> truth = places_in(labels, rows.truth);
  const std::vector<int32_t> predicted = places_in(labels, rows.predicted);
  std::vector<Tally> tallies(labels.size());
  for (size_t i = 0; i < truth.size(); ++i) {
    ++tallies[truth[i]].actual;
    ++tallies[predicted[i]].predicted;
    if (truth[i] == predicted[i]) ++tallies[truth[i]].correct;
  }
  return tallies;
}

double ratio(double part, double whole) { return whole == 0 ? 0 : part / whole; }

double averaged(const std::string& metric, const Tensor& truth, const Tensor& predicted, Average average,
                double (*score)(const Tally&)) {
  if (average == Average::micro) return accuracy(truth, predicted);
  const Paired rows(metric, truth, predicted);
  const std::vector<Tally> tallies = tally_classes(rows);
  if (average == Average::binary) {
    if (tallies.size() > 2) {
      fail(ErrorKind::invalid_argument, "{}: there are {} classes. Ask for the micro, macro or weighted average.",
           metric, tallies.size());
    }
    // A label that is alone is the positive one only if it is 1.
    return tallies.size() == 2 || rows.truth[0] == 1 ? score(tallies.back()) : 0;
  }
  double sum = 0;
  double weights = 0;
  for (const Tally& tally : tallies) {
    const double weight = average == Average::weighted ? tally.actual : 1;
    sum += weight * score(tally);
    weights += weight;
  }
  return sum / weights;
}

/// The rows that have one score.
struct Tie {
  double positives = 0;
  double negatives = 0;
};

/// From the highest score down.
std::vector<Tie> ranked(const Paired& rows, double positive) {
  std::vector<size_t> order(rows.truth.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](size_t a, size_t b) { return rows.predicted[a] > rows.predicted[b]; });
  std::vector<Tie> ties;
  for (size_t i = 0; i < order.size(); ++i) {
    if (i == 0 || rows.predicted[order[i]] != rows.predicted[order[i - 1]]) ties.emplace_back();
    ++(rows.truth[order[i]] == positive ? ties.back().positives : ties.back().negatives);
  }
  return ties;
}

double positive_label(std::string_view metric, const Paired& rows) {
  const std::vector<double> labels = distinct(rows.truth);
  if (labels.size() != 2) {
    fail(ErrorKind::invalid_argument, "{} needs two classes in the truth, but there are {}.", metric, labels.size());
  }
  return labels[1];
}

double area_under_roc(const std::vector<Tie>& ties) {
  Tie seen;
  double area = 0;
  for (const Tie& tie : ties) {
    area += tie.negatives * (seen.positives + tie.positives / 2);
    seen.positives += tie.positives;
    seen.negatives += tie.negatives;
  }
  return area / (seen.positives * seen.negatives);
}

void require_class_columns(std::string_view metric, const Matrix& scores, size_t classes) {
  if (scores.columns() != static_cast<int64_t>(classes) || classes < 2) {
    fail(ErrorKind::invalid_argument, "{} needs a column for each of at least two classes, but has {} for {}.", metric,
         scores.columns(), classes);
  }
}

}  // namespace

ConfusionMatrix confusion_matrix(const Tensor& truth, const Tensor& predicted) {
  constexpr size_t most_labels = 10'000;
  const Paired rows("confusion_matrix", truth, predicted);
  ConfusionMatrix matrix{.labels = labels_of(rows)};
  const size_t width = matrix.labels.size();
  if (width > most_labels) {
    fail(ErrorKind::limit, "confusion_matrix: there are {} labels, over the limit of {}. Is this a regression?", width,
         most_labels);
  }
  matrix.counts.resize(width * width);
  const std::vector<int32_t> actual = places_in(matrix.labels, rows.truth);
  const std::vector<int32_t> guessed = places_in(matrix.labels, rows.predicted);
  for (size_t i = 0; i < actual.size(); ++i) ++matrix.counts[actual[i] * width + guessed[i]];
  return matrix;
}

double accuracy(const Tensor& truth, const Tensor& predicted) {
  const Paired rows("accuracy", truth, predicted);
  const std::vector<double> hits = rows.map(std::equal_to<>());
  return std::accumulate(hits.begin(), hits.end(), 0.0) / static_cast<double>(hits.size());
}

double balanced_accuracy(const Tensor& truth, const Tensor& predicted) {
  std::vector<double> recalls;
  for (const Tally& tally : tally_classes(Paired("balanced_accuracy", truth, predicted))) {
    if (tally.actual > 0) recalls.push_back(tally.correct / tally.actual);
  }
  return mean_of(recalls);
}

double precision(const Tensor& truth, const Tensor& predicted, Average average) {
  return averaged("precision", truth, predicted, average,
                  [](const Tally& tally) { return ratio(tally.correct, tally.predicted); });
}

double recall(const Tensor& truth, const Tensor& predicted, Average average) {
  return averaged("recall", truth, predicted, average,
                  [](const Tally& tally) { return ratio(tally.correct, tally.actual); });
}

double f1_score(const Tensor& truth, const Tensor& predicted, Average average) {
  return averaged("f1_score", truth, predicted, average,
                  [](const Tally& tally) { return ratio(2 * tally.correct, tally.actual + tally.predicted); });
}

double matthews_correlation(const Tensor& truth, const Tensor& predicted) {
  const Paired rows("matthews_correlation", truth, predicted);
  const auto count = static_cast<double>(rows.truth.size());
  double covariance = 0;
  double true_spread = count * count;
  double predicted_spread = count * count;
  for (const Tally& tally : tally_classes(rows)) {
    covariance += tally.correct * count - tally.actual * tally.predicted;
    true_spread -= tally.actual * tally.actual;
    predicted_spread -= tally.predicted * tally.predicted;
  }
  return ratio(covariance, std::sqrt(true_spread * predicted_spread));
}

double log_loss(const Tensor& truth, const Tensor& probabilities, const std::vector<double>& classes) {
  constexpr double least = std::numeric_limits<double>::epsilon();
  const std::vector<double> actual = to_column(truth, "log_loss: the truth");
  const Matrix table(probabilities, "log_loss: the probabilities");
  require_equal_rows("log_loss", actual.size(), table.rows());
  const std::vector<double> labels = classes.empty() ? distinct(actual) : classes;
  require_class_columns("log_loss", table, labels.size());
  const std::vector<int32_t> places = places_in(labels, actual);
  double sum = 0;
  for (int64_t row = 0; row < table.rows(); ++row) {
    if (places[row] < 0) {
      fail(ErrorKind::invalid_data, "log_loss: the label {} in row {} is not among the classes.", actual[row], row);
    }
    const double probability = table.at(row, places[row]);
    if (!(probability >= 0 && probability <= 1)) {
      fail(ErrorKind::invalid_data, "log_loss: {} in row {} is no probability.", probability, row);
    }
    sum -= std::log(std::clamp(probability, least, 1 - least));
  }
  return sum / static_cast<double>(table.rows());
}

double roc_auc(const Tensor& truth, const Tensor& scores) {
  if (!scores.defined() || scores.rank() != 2 || scores.size(1) == 1) {
    const Paired rows("roc_auc", truth, scores);
    return area_under_roc(ranked(rows, positive_label("roc_auc", rows)));
  }
  const Matrix table(scores, "roc_auc: the scores");
  const std::vector<double> labels = distinct(to_column(truth, "roc_auc: the truth"));
  require_class_columns("roc_auc", table, labels.size());
  std::vector<double> areas;
  for (int64_t column = labels.size() == 2 ? 1 : 0; column < table.columns(); ++column) {
    const Paired rows("roc_auc", truth, host_tensor(table.column(column)));
    areas.push_back(area_under_roc(ranked(rows, labels[column])));
  }
  return mean_of(areas);
}

double average_precision(const Tensor& truth, const Tensor& scores) {
  const Paired rows("average_precision", truth, scores);
  Tie seen;
  double sum = 0;
  for (const Tie& tie : ranked(rows, positive_label("average_precision", rows))) {
    seen.positives += tie.positives;
    seen.negatives += tie.negatives;
    sum += tie.positives * seen.positives / (seen.positives + seen.negatives);
  }
  return sum / seen.positives;
}

}  // namespace treadle::ml
