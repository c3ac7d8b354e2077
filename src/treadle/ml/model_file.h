// A fitted estimator, such as a pipeline, as one .apr file.
#pragma once

#include <filesystem>
#include <memory>

#include "treadle/base/json.h"
#include "treadle/ml/estimator.h"

namespace treadle::ml {

/// Writes atomically. `extra` is the caller's own, and comes back from `load_estimator`.
void save_estimator(const std::filesystem::path& path, const Estimator& estimator, const Json& extra = {});

struct LoadedEstimator {
  std::unique_ptr<Estimator> estimator;
  Json extra;
};

/// It answers exactly as the saved one did. A damaged, foreign or newer file is an error that names it.
LoadedEstimator load_estimator(const std::filesystem::path& path);

/// Whether an .apr file's metadata says that it holds an estimator.
bool holds_estimator(const Json& metadata);

}  // namespace treadle::ml
