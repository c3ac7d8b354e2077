#include "treadle/ml/selection/splits.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/ml/matrix.h"
#include "treadle/ml/numpy_random.h"
#include "treadle/ml/statistics.h"

namespace treadle::ml {
namespace {

using Groups = std::vector<std::vector<int64_t>>;

/// The rows of each label, in the order of the labels.
Groups group_rows(const Tensor& labels) {
  const std::vector<double> values = to_column(labels, "The label");
  const std::vector<double> kinds = distinct(values);
  Groups groups(kinds.size());
  int64_t row = 0;
  for (const int32_t place : places_in(kinds, values)) groups[place].push_back(row++);
  return groups;
}

/// Shares `total` out in proportion to `sizes`. The largest remainders round up, and chance decides among equal ones.
std::vector<int64_t> apportion(const std::vector<int64_t>& sizes, int64_t total, NumpyRandom& random) {
  const double whole = std::accumulate(sizes.begin(), sizes.end(), 0.0);
  std::vector<int64_t> shares;
  std::vector<double> remainders;
  int64_t left = total;
  for (const int64_t size : sizes) {
    const double exact = static_cast<double>(size) / whole * static_cast<double>(total);
    shares.push_back(static_cast<int64_t>(exact));
    remainders.push_back(exact - std::floor(exact));
    left -= shares.back();
  }
  Groups tied = group_rows(host_tensor(remainders));
  for (; left > 0; tied.pop_back()) {
    random.shuffle(tied.back());
    for (size_t i = 0; i < tied.back().size() && left > 0; ++i, --left) ++shares[tied.back()[i]];
  }
  return shares;
}

Split stratified_split(Groups groups, int64_t train_rows, int64_t test_rows, NumpyRandom& random) {
  std::vector<int64_t> sizes;
  for (const std::vector<int64_t>& group : groups) sizes.push_back(std::ssize(group));
  const std::vector<int64_t> trained = apportion(sizes, train_rows, random);
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] -= trained[i];
  apportion(sizes, test_rows, random);  // all the rest test, but scikit-learn may draw here
  Split split;
  for (size_t i = 0; i < groups.size(); ++i) {
    random.shuffle(groups[i]);
    split.train.insert(split.train.end(), groups[i].begin(), groups[i].begin() + trained[i]);
    split.test.insert(split.test.end(), groups[i].begin() + trained[i], groups[i].end());
  }
  random.shuffle(split.train);
  random.shuffle(split.test);
  return split;
}

void check_folds(int64_t rows, int folds) {
  if (folds < 2 || folds > rows) {
    fail(ErrorKind::invalid_argument, "{} rows cannot make {} folds. Ask for at least 2, and no more than the rows.",
         rows, folds);
  }
}

std::vector<Split> splits_of(const std::vector<int>& fold_of_row, int folds) {
  std::vector<Split> splits(folds);
  for (int fold = 0; fold < folds; ++fold) {
    for (int64_t row = 0; row < std::ssize(fold_of_row); ++row) {
      (fold_of_row[row] == fold ? splits[fold].test : splits[fold].train).push_back(row);
    }
  }
  return splits;
}

void require_rows(const Tensor& y, int64_t rows) {
  if (y.defined() && y.size(0) != rows) {
    fail(ErrorKind::invalid_argument, "x has {} rows, but y has {}.", rows, y.size(0));
  }
}

}  // namespace

Split split_rows(int64_t rows, const SplitOptions& options, const Tensor& labels) {
  const double wanted = std::ceil(options.test_size * static_cast<double>(rows));
  if (!(wanted >= 1 && wanted < static_cast<double>(rows))) {
    fail(ErrorKind::invalid_argument, "A test_size of {} on {} rows leaves one side empty. It is a share, as in 0.25.",
         options.test_size, rows);
  }
  const auto tested = static_cast<int64_t>(wanted);
  NumpyRandom random(options.seed);
  if (options.stratify) {
    if (!options.shuffle) fail(ErrorKind::invalid_argument, "A stratified split must shuffle.");
    require_rows(labels, rows);
    return stratified_split(group_rows(labels), rows - tested, tested, random);
  }
  std::vector<int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  if (!options.shuffle) return {{order.begin(), order.end() - tested}, {order.end() - tested, order.end()}};
  random.shuffle(order);
  return {{order.begin() + tested, order.end()}, {order.begin(), order.begin() + tested}};
}

SplitData take_split(const Tensor& x, const Tensor& y, const Split& split) {
  require_rows(y, x.size(0));
  return {.x_train = take_rows(x, split.train),
          .x_test = take_rows(x, split.test),
          .y_train = y.defined() ? take_rows(y, split.train) : y,
          .y_test = y.defined() ? take_rows(y, split.test) : y};
}

SplitData train_test_split(const Tensor& x, const Tensor& y, const SplitOptions& options) {
  return take_split(x, y, split_rows(x.size(0), options, y));
}

std::vector<Split> k_fold(int64_t rows, const FoldOptions& options) {
  check_folds(rows, options.folds);
  std::vector<int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  if (options.shuffle) NumpyRandom(options.seed).shuffle(order);
  std::vector<int> fold_of_row(rows);
  auto next = order.begin();
  for (int fold = 0; fold < options.folds; ++fold) {
    const auto end = next + rows / options.folds + (fold < rows % options.folds ? 1 : 0);
    for (; next != end; ++next) fold_of_row[*next] = fold;
  }
  return splits_of(fold_of_row, options.folds);
}

std::vector<Split> stratified_k_fold(const Tensor& labels, const FoldOptions& options) {
  Groups groups = group_rows(labels);
  check_folds(labels.size(0), options.folds);
  std::ranges::sort(groups, {}, [](const std::vector<int64_t>& rows) { return rows[0]; });
  NumpyRandom random(options.seed);
  std::vector<int> fold_of_row(labels.size(0));
  int64_t dealt = 0;  // dealing all rows out in turn, label after label, says how many of each a fold gets
  for (const std::vector<int64_t>& rows : groups) {
    std::vector<int> folds(rows.size());
    for (int& fold : folds) fold = static_cast<int>(dealt++ % options.folds);
    std::ranges::sort(folds);
    if (options.shuffle) random.shuffle(folds);
    for (size_t i = 0; i < rows.size(); ++i) fold_of_row[rows[i]] = folds[i];
  }
  return splits_of(fold_of_row, options.folds);
}

}  // namespace treadle::ml
