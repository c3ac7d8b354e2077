#include "treadle/ml/boosting.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/base/interrupt.h"
#include "treadle/ml/boosting/leafwise.h"
#include "treadle/ml/state.h"
#include "treadle/ml/statistics.h"
#include "treadle/ml/trees/sorted_column.h"

namespace treadle::ml {
namespace {

/// Moves a random `fraction` of each class out of `rows`, but never a class's last row. Both keep their order.
std::vector<uint32_t> hold_out(std::vector<uint32_t>& rows, const std::vector<int32_t>& labels, size_t classes,
                               double fraction, Draws& draws) {
  const auto group = [&](uint32_t row) { return labels.empty() ? 0 : labels[row]; };
  std::vector<size_t> unseen(std::max<size_t>(classes, 1));
  for (const uint32_t row : rows) ++unseen[group(row)];
  std::vector<size_t> wanted;
  for (const size_t count : unseen) {
    wanted.push_back(std::min<size_t>(std::llround(fraction * static_cast<double>(count)), count - 1));
  }
  std::vector<uint32_t> held;
  size_t kept = 0;
  for (const uint32_t row : rows) {
    if (draws.below(unseen[group(row)]--) < wanted[group(row)]) {
      --wanted[group(row)];
      held.push_back(row);
    } else {
      rows[kept++] = row;
    }
  }
  rows.resize(kept);
  return held;
}

/// The rows that decide the bins.
std::vector<uint32_t> sample_of(std::vector<uint32_t> rows, Draws& draws) {
  constexpr double most = 200'000;
  const auto count = static_cast<double>(rows.size());
  return count <= most ? rows : hold_out(rows, {}, 0, most / count, draws);
}

/// Whether none of the last losses is enough below the one before them.
bool has_stalled(const std::vector<double>& losses, const BoostingOptions& options) {
  if (std::ssize(losses) <= options.patience) return false;
  const auto recent = losses.end() - options.patience;
  return *std::min_element(recent, losses.end()) >= recent[-1] - options.tolerance;
}

bool all_moderate(const std::vector<double>& values) {
  return std::ranges::all_of(values, [](double value) { return std::abs(value) < 1e120; });
}

}  // namespace

int64_t GradientBoosting::iterations() const {
  require_fitted();
  return std::ssize(ensemble_.trees) / std::ssize(constants_);
}

void GradientBoosting::bind_options(OptionList& list) {
  add_fixed_option(list, "loss", task_ == Task::classify ? "log_loss" : "squared_error");
  list.add("learning_rate", options_.learning_rate, Range::above(0));
  list.add("max_iter", options_.max_iterations, Range::at_least(1));
  list.add("max_leaf_nodes", options_.max_leaf_nodes, Range::at_least(2));
  list.add("max_depth", options_.max_depth, Range::at_least(1));
  list.add("min_samples_leaf", options_.min_samples_leaf, Range::at_least(1));
  list.add("l2_regularization", options_.l2_regularization, Range::at_least(0));
  list.add("max_features", options_.max_features, {.low = 0, .high = 1, .above_low = true});
  list.add("max_bins", options_.max_bins, {.low = 2, .high = 255});
  list.add("early_stopping", options_.early_stopping, {"auto", "true", "false"});
  list.add("validation_fraction", options_.validation_fraction, {.low = 0, .high = 0.99, .above_low = true});
  list.add("n_iter_no_change", options_.patience, Range::at_least(1));
  list.add("tol", options_.tolerance, Range::at_least(0));
  if (task_ == Task::classify) add_class_weight(list, options_.class_weight);
  list.add_seed(options_.seed);
}

void GradientBoosting::learn(const Examples& examples, ThreadPool& pool) {
  if (task_ == Task::regress) require_squarable(examples.y, "boosting");
  Draws draws(options_.seed);
  std::vector<uint32_t> rows = row_numbers(examples.x);
  const bool stops_early = options_.early_stopping == EarlyStopping::on ||
                           (options_.early_stopping == EarlyStopping::automatic && rows.size() > 10'000);
  std::vector<uint32_t> held_rows;
  if (stops_early) held_rows = hold_out(rows, examples.labels, classes().size(), options_.validation_fraction, draws);
  if (stops_early && held_rows.empty()) {
    fail(ErrorKind::invalid_argument,
         "boosting: a validation_fraction of {} holds out none of {} rows. Raise it, or set early_stopping=false.",
         options_.validation_fraction, rows.size());
  }

  const BinEdges edges = find_bin_edges(examples.x, sample_of(rows, draws), options_.max_bins, pool);
  const std::vector<double> weights = class_weights(options_.class_weight, examples.labels, classes().size());
  const BinnedRows data(examples.x, rows, edges, pool);
  const BinnedRows held_data(examples.x, held_rows, edges, pool);
  Scores scores(examples, rows, weights);
  Scores held_scores(examples, held_rows, weights);
  LeafwiseGrower grower(data, edges, options_, draws.next(), pool);
  RowGroups held_groups(held_data, pool);

  constants_ = scores.best_constants();
  scores.start_from(constants_);
  if (stops_early) held_scores.start_from(constants_);
  ensemble_ = {.importances = std::vector<double>(features())};
  std::vector<double> losses;
  for (int iteration = 0; iteration < options_.max_iterations; ++iteration) {
    check_interrupt();
    if (stops_early) losses.push_back(held_scores.mean_loss(pool));
    if (has_stalled(losses, options_)) break;
    const GradientUnits units = scores.update_gradients(pool);
    for (int64_t output = 0; output < std::ssize(constants_); ++output) {
      const Tree& tree =
          ensemble_.trees.emplace_back(grower.grow(scores.gradients(output), units, ensemble_.importances));
      if (!all_moderate(tree.values)) fail(ErrorKind::numeric, "boosting diverged. Lower learning_rate.");
      grower.groups().add_leaves(tree, scores.of(output));
      if (!stops_early) continue;
      grower.replay(held_groups);
      held_groups.add_leaves(tree, held_scores.of(output));
    }
  }
}

void GradientBoosting::save_learned(State& state) const {
  state.put("constants", constants_);
  ensemble_.save(state);
}

void GradientBoosting::load_learned(const State& state) {
  constants_ = state.get<double>("constants", {Scores::outputs_for(std::ssize(classes()))});
  ensemble_ = Ensemble::load(state, features(), 1);
  if (classes().size() == 1 || ensemble_.trees.size() % constants_.size() != 0 || !all_moderate(constants_)) {
    fail(ErrorKind::invalid_data, "boosting: the saved trees, classes and starting scores do not go together.");
  }
}

std::vector<double> GradientBoosting::raw_scores(const Matrix& x, ThreadPool& pool) const {
  std::vector<double> scores = ensemble_.sum(x, std::ssize(constants_), pool);
  for (size_t i = 0; i < scores.size(); ++i) scores[i] += constants_[i % constants_.size()];
  return scores;
}

std::vector<double> GradientBoosting::predict_rows(const Matrix& x, ThreadPool& pool) const {
  return task_ == Task::classify ? Estimator::predict_rows(x, pool) : raw_scores(x, pool);
}

std::vector<double> GradientBoosting::probabilities_of_rows(const Matrix& x, ThreadPool& pool) const {
  const size_t width = classes().size();
  std::vector<double> scores = raw_scores(x, pool);
  if (width == 2) {  // the first class scores 0
    std::vector<double> pairs(2 * scores.size());
    for (size_t row = 0; row < scores.size(); ++row) pairs[2 * row + 1] = scores[row];
    scores = std::move(pairs);
  }
  for (size_t first = 0; first < scores.size(); first += width) softmax_in_place({&scores[first], width});
  return scores;
}

}  // namespace treadle::ml
