#include "treadle/ml/forest.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "treadle/base/format.h"
#include "treadle/base/thread_pool.h"
#include "treadle/ml/trees/cart.h"
#include "treadle/ml/trees/draws.h"

namespace treadle::ml {
namespace {

constexpr std::array<std::string_view, 3> rule_words{"none", "sqrt", "log2"};

/// As in Python, 1 is a count and 1.0 a fraction.
std::string portion_text(const Portion& portion) {
  if (const auto* rule = std::get_if<PortionRule>(&portion))
    return std::string(rule_words.at(static_cast<size_t>(*rule)));
  if (const auto* count = std::get_if<int64_t>(&portion)) return std::to_string(*count);
  const std::string text = number_text(std::get<double>(portion));
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::optional<Portion> parse_portion(std::string_view text) {
  if (const auto* word = std::ranges::find(rule_words, text); word != rule_words.end()) {
    return static_cast<PortionRule>(word - rule_words.begin());
  }
  const double number = parse_number(text).value_or(0);
  const bool counts = text.find_first_of(".e") == std::string_view::npos;
  if (number <= 0 || number > (counts ? INT32_MAX : 1)) return std::nullopt;
  return counts ? Portion(static_cast<int64_t>(number)) : Portion(number);
}

void add_portion(OptionList& list, std::string name, Portion& field) {
  list.add({std::move(name), "a count such as 3, a fraction up to 1.0, sqrt, log2 or none",
            [&field] { return portion_text(field); },
            [&field](std::string_view text) {
              const std::optional<Portion> parsed = parse_portion(text);
              field = parsed.value_or(field);
              return parsed.has_value();
            }});
}

int64_t portion_of(const Portion& portion, int64_t whole) {
  if (const auto* count = std::get_if<int64_t>(&portion)) return *count;
  auto size = static_cast<double>(whole);
  if (const auto* fraction = std::get_if<double>(&portion)) size *= *fraction;
  if (portion == Portion(PortionRule::sqrt)) size = std::sqrt(size);
  if (portion == Portion(PortionRule::log2)) size = std::log2(size);
  return std::max<int64_t>(static_cast<int64_t>(size), 1);
}

CartSettings cart_settings(const TreeOptions& options, int64_t classes, int64_t features) {
  const Impurity of_classes = options.criterion == Criterion::gini ? Impurity::gini : Impurity::entropy;
  return {.impurity = classes > 0 ? of_classes : Impurity::variance,
          .classes = classes,
          .max_depth = options.max_depth.value_or(INT32_MAX),
          .min_samples_split = options.min_samples_split,
          .min_samples_leaf = options.min_samples_leaf,
          .min_weight_fraction_leaf = options.min_weight_fraction_leaf,
          .max_features = std::min(portion_of(*options.max_features, features), features),
          .max_leaf_nodes = options.max_leaf_nodes.value_or(INT32_MAX),
          .min_impurity_decrease = options.min_impurity_decrease};
}

/// A row that is drawn twice weighs double.
std::vector<Sample> draw_samples(const Examples& examples, const ForestOptions& options,
                                 const std::vector<double>& weights, Draws& draws) {
  const int64_t rows = examples.x.rows();
  std::vector<uint32_t> times(rows, options.bootstrap ? 0 : 1);
  for (int64_t left = options.bootstrap ? portion_of(options.max_samples, rows) : 0; left > 0; --left) {
    ++times[draws.below(rows)];
  }
  std::vector<Sample> samples(rows);
  size_t count = 0;
  for (uint32_t row = 0; row < rows; ++row) {
    const double weight = weights.empty() ? 1 : weights[examples.labels[row]];
    const double target = weights.empty() ? examples.y[row] : examples.labels[row];
    samples[count] = {row, static_cast<float>(weight * times[row]), target};
    count += times[row] > 0 ? 1 : 0;
  }
  samples.resize(count);
  return samples;
}

}  // namespace

AveragedTrees::AveragedTrees(Task task, const ForestOptions& options, PortionRule usual_features)
    : task_(supervised(task)), options_(options) {
  if (!options_.tree.max_features) options_.tree.max_features = usual_features;
}

void AveragedTrees::bind_tree_options(OptionList& list) {
  TreeOptions& tree = options_.tree;
  if (task_ == Task::classify) {
    list.add("criterion", tree.criterion, {"gini", "entropy", "log_loss"});
    add_class_weight(list, tree.class_weight);
  } else {
    add_fixed_option(list, "criterion", "squared_error");
  }
  list.add("max_depth", tree.max_depth, Range::at_least(1));
  list.add("min_samples_split", tree.min_samples_split, Range::at_least(2));
  list.add("min_samples_leaf", tree.min_samples_leaf, Range::at_least(1));
  list.add("min_weight_fraction_leaf", tree.min_weight_fraction_leaf, {.low = 0, .high = 0.5});
  add_portion(list, "max_features", *tree.max_features);
  list.add("max_leaf_nodes", tree.max_leaf_nodes, Range::at_least(2));
  list.add("min_impurity_decrease", tree.min_impurity_decrease, Range::at_least(0));
  list.add_seed(options_.seed);
}

void AveragedTrees::learn(const Examples& examples, ThreadPool& pool) {
  if (!options_.bootstrap && options_.max_samples != Portion(PortionRule::all)) {
    fail(ErrorKind::invalid_argument, "forest: max_samples needs bootstrap=true.");
  }
  if (task_ == Task::regress) require_squarable(examples.y, traits().name);
  const CartSettings settings = cart_settings(options_.tree, std::ssize(classes()), features());
  const std::vector<double> weights = class_weights(options_.tree.class_weight, examples.labels, classes().size());
  const Ranks ranks(examples.x, pool);
  std::vector<uint64_t> seeds(options_.trees);
  std::ranges::generate(seeds, [draws = Draws(options_.seed)]() mutable { return draws.next(); });

  std::vector<GrownTree> grown(options_.trees);
  const auto grow = [&](int64_t index, ThreadPool* helpers) {
    Draws draws(seeds[index]);
    std::vector<Sample> samples = draw_samples(examples, options_, weights, draws);
    grown[index] = grow_cart(examples.x, ranks, std::move(samples), settings, draws.next(), helpers);
  };
  if (options_.trees == 1) {
    grow(0, &pool);
  } else {
    pool.for_each(options_.trees, [&](int64_t index) { grow(index, nullptr); });
  }

  ensemble_ = {.importances = std::vector<double>(features()), .width = std::max<int64_t>(settings.classes, 1)};
  for (auto& [tree, gains] : grown) {
    ensemble_.trees.push_back(std::move(tree));
    const double total = std::accumulate(gains.begin(), gains.end(), 0.0);
    for (size_t i = 0; i < gains.size() && total > 0; ++i) ensemble_.importances[i] += gains[i] / total;
  }
}

void AveragedTrees::load_learned(const State& state) {
  ensemble_ = Ensemble::load(state, features(), std::max<int64_t>(std::ssize(classes()), 1));
}

std::vector<double> AveragedTrees::predict_rows(const Matrix& x, ThreadPool& pool) const {
  return task_ == Task::classify ? Estimator::predict_rows(x, pool) : probabilities_of_rows(x, pool);
}

std::vector<double> AveragedTrees::probabilities_of_rows(const Matrix& x, ThreadPool& pool) const {
  std::vector<double> means = ensemble_.sum(x, ensemble_.width, pool);
  for (double& mean : means) mean /= static_cast<double>(ensemble_.trees.size());
  return means;
}

DecisionTree::DecisionTree(Task task, const Options& options)
    : AveragedTrees(task, {.trees = 1, .tree = options, .bootstrap = false, .seed = options.seed}, PortionRule::all) {}

std::unique_ptr<Estimator> DecisionTree::unfitted_copy() const {
  TreeOptions options = options_.tree;
  options.seed = options_.seed;
  return std::make_unique<DecisionTree>(task_, options);
}

RandomForest::RandomForest(Task task, const Options& options)
    : AveragedTrees(task, options, task == Task::classify ? PortionRule::sqrt : PortionRule::all) {}

void RandomForest::bind_options(OptionList& list) {
  list.add("n_estimators", options_.trees, {.low = 1, .high = 1e6});
  list.add("bootstrap", options_.bootstrap);
  add_portion(list, "max_samples", options_.max_samples);
  bind_tree_options(list);
}

}  // namespace treadle::ml
