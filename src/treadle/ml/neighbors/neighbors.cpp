#include "treadle/ml/neighbors.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/ml/chunks.h"
#include "treadle/ml/large_array.h"
#include "treadle/ml/neighbors/scan.h"
#include "treadle/ml/state.h"

namespace treadle::ml {
namespace {

constexpr int64_t most_tree_columns = 12;

sci::Metric metric_of(const NeighborsOptions& options) {
  if (options.metric == NeighborMetric::chebyshev) return sci::Metric::chebyshev;
  const bool sums =
      options.metric == NeighborMetric::manhattan || (options.metric == NeighborMetric::minkowski && options.p == 1);
  return sums ? sci::Metric::manhattan : sci::Metric::euclidean;
}

/// Rows that coincide with the query take all the weight.
double weight_of(const sci::Neighbor& neighbor, const sci::Neighbor& nearest, NeighborWeights weights) {
  return weights == NeighborWeights::uniform || neighbor.distance == nearest.distance
             ? 1
             : nearest.distance / neighbor.distance;
}

}  // namespace

struct KNeighbors::Index {
  LargeArray<double> points;    // [rows, features]
  std::vector<double> targets;  // [rows], values or the numbers of classes
  std::optional<sci::KdTree> tree;
  std::optional<NeighborScan> scan;
};

void KNeighbors::bind_options(OptionList& list) {
  list.add("n_neighbors", options_.neighbors, Range::at_least(1));
  list.add("weights", options_.weights, {"uniform", "distance"});
  list.add("algorithm", options_.algorithm, {"auto", "kd_tree", "brute"});
  list.add("leaf_size", options_.leaf_size, Range::at_least(1));
  list.add("metric", options_.metric, {"minkowski", "euclidean", "manhattan", "chebyshev"});
  list.add("p", options_.p, {.low = 1, .high = 2});
}

void KNeighbors::learn(const Examples& examples, ThreadPool& pool) {
  const std::vector<int32_t>& labels = examples.labels;
  remember(examples.x, labels.empty() ? examples.y : std::vector<double>(labels.begin(), labels.end()), pool);
}

void KNeighbors::remember(const Matrix& x, std::vector<double> targets, ThreadPool& pool) {
  if (x.rows() < options_.neighbors) {
    fail(ErrorKind::invalid_argument, "knn: n_neighbors is {}, but there are only {} rows. Lower it.",
         options_.neighbors, x.rows());
  }
  const int64_t width = x.columns();
  auto index = std::make_shared<Index>(Index{LargeArray<double>(x.rows() * width), std::move(targets)});
  const std::span<double> points(index->points.data(), x.rows() * width);
  for_chunks(pool, std::ssize(points), 1 << 18, [&](int64_t begin, int64_t end) {
    x.visit([&](const auto* values) { std::copy(values + begin, values + end, &points[begin]); });
    if (!std::all_of(&points[begin], points.data() + end, [](double value) { return std::abs(value) <= 1e150; })) {
      fail(ErrorKind::invalid_data, "knn: x has a value too large for distances. Scale it below 1e150.");
    }
  });
  if (options_.algorithm == NeighborSearch::kd_tree ||
      (options_.algorithm == NeighborSearch::automatic && width <= most_tree_columns)) {
    index->tree.emplace(points, width, sci::KdTreeOptions{metric_of(options_), options_.leaf_size, &pool});
  } else {
    index->scan.emplace(points, width, metric_of(options_), pool);
  }
  index_ = std::move(index);
}

void KNeighbors::save_learned(State& state) const {
  const int64_t rows = std::ssize(index_->targets);
  state.put("points", std::vector(index_->points.data(), index_->points.data() + rows * features()),
            {rows, features()});
  state.put("targets", index_->targets);
}

void KNeighbors::load_learned(const State& state) {
  std::vector<double> targets = state.get<double>("targets");
  const auto possible = [&](double target) {
    if (task_ == Task::regress) return std::isfinite(target);
    return target >= 0 && target < static_cast<double>(classes().size()) && target == std::floor(target);
  };
  if (!std::ranges::all_of(targets, possible)) fail(ErrorKind::invalid_data, "knn: a saved target is impossible.");
  const Matrix points(state.tensor("points", DType::f64, {std::ssize(targets), features()}));
  ThreadPool pool(workers_for(points.rows()));
  remember(points, std::move(targets), pool);
}

std::vector<double> KNeighbors::predict_rows(const Matrix& x, ThreadPool& pool) const {
  return task_ == Task::classify ? Estimator::predict_rows(x, pool) : probabilities_of_rows(x, pool);
}

/// For a regression, the weighted means.
std::vector<double> KNeighbors::probabilities_of_rows(const Matrix& x, ThreadPool& pool) const {
  const int64_t wanted = options_.neighbors;
  const int64_t outputs = std::max<int64_t>(std::ssize(classes()), 1);
  std::vector<double> answers(x.rows() * outputs);
  const auto vote = [&](std::span<const sci::Neighbor> neighbors, std::span<double> answer) {
    double total = 0;
    for (const sci::Neighbor& neighbor : neighbors) {
      const double weight = weight_of(neighbor, neighbors.front(), options_.weights);
      const double target = index_->targets.at(neighbor.index);
      total += weight;
      if (task_ == Task::classify) answer[static_cast<size_t>(target)] += weight;
      if (task_ == Task::regress) answer[0] += weight * target;
    }
    for (double& value : answer) value /= total;
  };
  // A scan reads all points once for each chunk.
  for_chunks(pool, x.rows(), std::clamp<int64_t>(x.rows() / pool.workers(), 6, 192), [&](int64_t begin, int64_t end) {
    std::vector<double> buffer;
    const double* queries = x.read_rows(begin, end, buffer);
    std::vector<sci::Neighbor> found((end - begin) * wanted);
    if (index_->scan) index_->scan->nearest(queries, end - begin, found);
    for (int64_t row = 0; row < end - begin; ++row) {
      const std::span<sci::Neighbor> neighbors = std::span(found).subspan(row * wanted, wanted);
      if (index_->tree) index_->tree->nearest(std::span(queries + row * features(), features()), neighbors);
      if (!std::isfinite(neighbors.back().distance)) {
        fail(ErrorKind::numeric, "knn: row {} of x is too far from the training rows to measure.", begin + row);
      }
      vote(neighbors, std::span(answers).subspan((begin + row) * outputs, outputs));
    }
  });
  return answers;
}

}  // namespace treadle::ml
