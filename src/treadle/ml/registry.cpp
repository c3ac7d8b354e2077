#include "treadle/ml/registry.h"

#include <algorithm>
#include <mutex>
#include <optional>

#include "treadle/base/format.h"
#include "treadle/ml/baseline.h"
#include "treadle/ml/boosting.h"
#include "treadle/ml/forest.h"
#include "treadle/ml/kmeans/kmeans.h"
#include "treadle/ml/linear/linear_regression.h"
#include "treadle/ml/linear/logistic_regression.h"
#include "treadle/ml/naive_bayes.h"
#include "treadle/ml/neighbors.h"
#include "treadle/ml/pca.h"
#include "treadle/ml/pipeline.h"
#include "treadle/ml/preprocessing/encoders.h"
#include "treadle/ml/preprocessing/imputer.h"
#include "treadle/ml/preprocessing/scalers.h"
#include "treadle/ml/state.h"
#include "treadle/ml/svm.h"

namespace treadle::ml {
namespace {

struct Entry {
  Traits traits;
  EstimatorFactory factory;
};

template <class Kind, class... Arguments>
Entry entry(Arguments... arguments) {
  return {Kind(arguments...).traits(), [=] { return std::make_unique<Kind>(arguments...); }};
}

struct Registry {
  std::mutex mutex;
  std::vector<Entry> entries{
      entry<LinearRegression>(),
      entry<Ridge>(),
      entry<Lasso>(),
      entry<ElasticNet>(),
      entry<LogisticRegression>(),
      entry<DecisionTree>(Task::classify),
      entry<DecisionTree>(Task::regress),
      entry<RandomForest>(Task::classify),
      entry<RandomForest>(Task::regress),
      entry<GradientBoosting>(Task::classify),
      entry<GradientBoosting>(Task::regress),
      entry<KNeighbors>(Task::classify),
      entry<KNeighbors>(Task::regress),
      entry<SupportVectorMachine>(Task::classify),
      entry<SupportVectorMachine>(Task::regress),
      entry<Baseline>(Task::classify),
      entry<Baseline>(Task::regress),
      entry<GaussianNaiveBayes>(),
      entry<KMeans>(),
      entry<Pca>(),
      entry<StandardScaler>(),
      entry<MinMaxScaler>(),
      entry<RobustScaler>(),
      entry<Imputer>(),
      entry<OneHotEncoder>(),
  };
};

Registry& registry() {
  static Registry instance;
  return instance;
}

/// Of the estimators for a task, or of all.
std::string names_for(std::optional<Task> task) {
  std::vector<std::string> names;
  for (const Traits& traits : registered_estimators()) {
    if (task.value_or(traits.task) == traits.task && std::ranges::find(names, traits.name) == names.end()) {
      names.push_back(traits.name);
    }
  }
  return listed(names);
}

EstimatorFactory find_factory(std::string_view name, std::string_view task) {
  const std::scoped_lock lock(registry().mutex);
  for (const Entry& known : registry().entries) {
    if (known.traits.name == name && ml::name(known.traits.task) == task) return known.factory;
  }
  return {};
}

/// An estimator that can load a state with these values.
std::unique_ptr<Estimator> blank_for(const Json& values) {
  const std::string& name = values.at("name").string("name");
  if (name == "pipeline") {
    auto pipeline = std::make_unique<Pipeline>();
    for (const auto& [step, inner] : values.at("learned").object("learned")) pipeline->add(blank_for(inner), step);
    return pipeline;
  }
  const std::string& task = values.at("task").string("task");
  const EstimatorFactory factory = find_factory(name, task);
  if (!factory) {
    fail(ErrorKind::unsupported, "The estimator \"{}\" ({}) is unknown here. It may need a newer Treadle.", name, task);
  }
  return factory();
}

}  // namespace

void register_estimator(EstimatorFactory factory) {
  const Traits traits = factory()->traits();
  if (find_factory(traits.name, name(traits.task))) {
    fail(ErrorKind::invalid_argument, "{} ({}) is already registered.", traits.name, name(traits.task));
  }
  const std::scoped_lock lock(registry().mutex);
  registry().entries.push_back({traits, std::move(factory)});
}

std::vector<Traits> registered_estimators() {
  const std::scoped_lock lock(registry().mutex);
  std::vector<Traits> all;
  for (const Entry& known : registry().entries) all.push_back(known.traits);
  return all;
}

std::vector<Task> tasks_of(std::string_view name) {
  std::vector<Task> tasks;
  for (const Traits& traits : registered_estimators()) {
    if (traits.name == name) tasks.push_back(traits.task);
  }
  if (tasks.empty()) {
    fail(ErrorKind::invalid_argument, "\"{}\" is no estimator. The known ones are: {}.", name, names_for(std::nullopt));
  }
  return tasks;
}

std::unique_ptr<Estimator> make_estimator(std::string_view name, Task task, const Settings& settings) {
  const EstimatorFactory factory = find_factory(name, ml::name(task));
  if (!factory) {
    fail(ErrorKind::invalid_argument, "{} is made to {}, not to {}. For that, use one of: {}.", name,
         ml::name(tasks_of(name).front()), ml::name(task), names_for(task));
  }
  std::unique_ptr<Estimator> estimator = factory();
  estimator->set_options(settings);
  return estimator;
}

std::unique_ptr<Estimator> restore_estimator(const State& state) {
  std::unique_ptr<Estimator> estimator = blank_for(state.values);
  estimator->load(state);
  return estimator;
}

}  // namespace treadle::ml
