// Estimators by name, for the command line and for saved files.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "treadle/ml/estimator.h"

namespace treadle::ml {

/// Makes an estimator with its default options.
using EstimatorFactory = std::function<std::unique_ptr<Estimator>()>;

/// Adds a kind, under the name and the task in its traits. That pair must be new.
void register_estimator(EstimatorFactory factory);

std::vector<Traits> registered_estimators();

/// The tasks that go by this name. An unknown name is an error that lists the known ones.
std::vector<Task> tasks_of(std::string_view name);

/// An error, for a task that the method lacks, lists the methods that have it.
std::unique_ptr<Estimator> make_estimator(std::string_view name, Task task, const Settings& settings = {});

/// The fitted estimator whose `save` gave `state`.
std::unique_ptr<Estimator> restore_estimator(const State& state);

}  // namespace treadle::ml
