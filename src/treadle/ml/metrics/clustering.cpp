#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "treadle/ml/metrics.h"
#include "treadle/ml/metrics/paired.h"
#include "treadle/ml/statistics.h"
#include "treadle/sci/dense.h"

namespace treadle::ml {
namespace {

/// A sum over the sizes of the groups that the truth, the prediction and both together make.
struct GroupSums {
  double truth = 0;
  double predicted = 0;
  double both = 0;
};

GroupSums sum_groups(const Paired& rows, double (*term)(double size, double total)) {
  const auto sum = [&](double truth_weight, double predicted_weight) {
    std::map<std::pair<double, double>, double> sizes;
    for (size_t i = 0; i < rows.truth.size(); ++i) {
      ++sizes[{truth_weight * rows.truth[i], predicted_weight * rows.predicted[i]}];
    }
    double total = 0;
    for (const auto& [group, size] : sizes) total += term(size, static_cast<double>(rows.truth.size()));
    return total;
  };
  return {.truth = sum(1, 0), .predicted = sum(0, 1), .both = sum(1, 1)};
}

/// The mutual information, over a mixture of the two entropies.
double information_share(const Paired& rows, double truth_weight) {
  const GroupSums entropy =
      sum_groups(rows, [](double size, double total) { return -size / total * std::log(size / total); });
  const double whole = truth_weight * entropy.truth + (1 - truth_weight) * entropy.predicted;
  return whole == 0 ? 1 : std::max(entropy.truth + entropy.predicted - entropy.both, 0.0) / whole;
}

/// Rows in clusters.
struct Clusters {
  Clusters(const std::string& metric, const Tensor& points, const Tensor& labels)
      : x(Matrix(points, metric + ": x").as(DType::f64)) {
    const std::vector<double> values = to_column(labels, metric + ": the label");
    require_equal_rows(metric, x.rows(), values.size());
    if (!sci::all_finite({row(0), row(x.rows())})) {
      fail(ErrorKind::invalid_data, "{}: x has a missing or infinite value. Impute it first.", metric);
    }
    const std::vector<double> names = distinct(values);
    count = std::ssize(names);
    if (count < 2 || count == x.rows()) {
      fail(ErrorKind::invalid_argument, "{} needs at least 2 clusters and more rows than that, but has {} for {} rows.",
           metric, count, x.rows());
    }
    cluster = places_in(names, values);
    sizes.resize(count);
    centers.resize(count * x.columns());
    for (const int32_t place : cluster) ++sizes[place];
    for (int64_t i = 0; i < x.rows(); ++i) {
      for (int64_t j = 0; j < x.columns(); ++j) centers[cluster[i] * x.columns() + j] += row(i)[j] / sizes[cluster[i]];
    }
  }

  const double* row(int64_t index) const { return x.data<double>() + index * x.columns(); }
  const double* center(int64_t index) const { return centers.data() + index * x.columns(); }

  double distance(const double* a, const double* b) const {
    double sum = 0;
    for (int64_t j = 0; j < x.columns(); ++j) sum += (a[j] - b[j]) * (a[j] - b[j]);
    return std::sqrt(sum);
  }

  Matrix x;
  int64_t count;
  std::vector<int32_t> cluster;  // [rows]
  std::vector<double> sizes;     // [count]
  std::vector<double> centers;   // [count, columns]
};

}  // namespace

double adjusted_rand_score(const Tensor& truth, const Tensor& predicted) {
  const Paired rows("adjusted_rand_score", truth, predicted);
  const GroupSums pairs = sum_groups(rows, [](double size, double /*total*/) { return size * (size - 1) / 2; });
  if (pairs.both == pairs.truth && pairs.both == pairs.predicted) return 1;
  const auto count = static_cast<double>(rows.truth.size());
  const double by_chance = pairs.truth * pairs.predicted / (count * (count - 1) / 2);
  return (pairs.both - by_chance) / ((pairs.truth + pairs.predicted) / 2 - by_chance);
}

double normalized_mutual_information(const Tensor& truth, const Tensor& predicted) {
  return information_share(Paired("normalized_mutual_information", truth, predicted), 0.5);
}

double homogeneity(const Tensor& truth, const Tensor& predicted) {
  return information_share(Paired("homogeneity", truth, predicted), 1);
}

double completeness(const Tensor& truth, const Tensor& predicted) {
  return information_share(Paired("completeness", truth, predicted), 0);
}

// The harmonic mean of the last two comes to this.
double v_measure(const Tensor& truth, const Tensor& predicted) {
  return information_share(Paired("v_measure", truth, predicted), 0.5);
}

double silhouette_score(const Tensor& x, const Tensor& labels) {
  const Clusters clusters("silhouette_score", x, labels);
  std::vector<double> scores(clusters.x.rows());
  for (int64_t i = 0; i < clusters.x.rows(); ++i) {
    const int32_t own = clusters.cluster[i];
    if (clusters.sizes[own] == 1) continue;
    std::vector<double> sums(clusters.count);
    for (int64_t j = 0; j < clusters.x.rows(); ++j) {
      sums[clusters.cluster[j]] += clusters.distance(clusters.row(i), clusters.row(j));
    }
    const double within = sums[own] / (clusters.sizes[own] - 1);
    double nearest = std::numeric_limits<double>::infinity();
    for (int64_t other = 0; other < clusters.count; ++other) {
      if (other != own) nearest = std::min(nearest, sums[other] / clusters.sizes[other]);
    }
    if (nearest != within) scores[i] = (nearest - within) / std::max(nearest, within);
  }
  return mean_of(scores);
}

double calinski_harabasz_score(const Tensor& x, const Tensor& labels) {
  const Clusters clusters("calinski_harabasz_score", x, labels);
  std::vector<double> mean(clusters.x.columns());
  for (int64_t j = 0; j < clusters.x.columns(); ++j) mean[j] = mean_of(clusters.x.column(j));
  double within = 0;
  double between = 0;
  for (int64_t i = 0; i < clusters.x.rows(); ++i) {
    const double* center = clusters.center(clusters.cluster[i]);
    within += std::pow(clusters.distance(clusters.row(i), center), 2);
    between += std::pow(clusters.distance(mean.data(), center), 2);
  }
  if (within == 0) return 1;
  return between / static_cast<double>(clusters.count - 1) /
         (within / static_cast<double>(clusters.x.rows() - clusters.count));
}

double davies_bouldin_score(const Tensor& x, const Tensor& labels) {
  const Clusters clusters("davies_bouldin_score", x, labels);
  std::vector<double> radii(clusters.count);
  for (int64_t i = 0; i < clusters.x.rows(); ++i) {
    const int32_t own = clusters.cluster[i];
    radii[own] += clusters.distance(clusters.row(i), clusters.center(own)) / clusters.sizes[own];
  }
  std::vector<double> worst(clusters.count);
  for (int64_t a = 0; a < clusters.count; ++a) {
    for (int64_t b = 0; b < clusters.count; ++b) {
      const double apart = clusters.distance(clusters.center(a), clusters.center(b));
      if (apart > 0) worst[a] = std::max(worst[a], (radii[a] + radii[b]) / apart);
    }
  }
  return mean_of(worst);
}

}  // namespace treadle::ml
