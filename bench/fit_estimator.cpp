// Times one estimator for estimators.py. FOLDER holds x.f64, y.f64, test_x.f64 and test_y.f64: bare doubles, by rows.
//
//   fit_estimator forest classify FOLDER THREADS n_estimators=50
#include <chrono>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

#include "treadle/base/format.h"
#include "treadle/base/json.h"
#include "treadle/base/system.h"
#include "treadle/ml/registry.h"

namespace {

using namespace treadle;

Tensor read_doubles(const std::filesystem::path& path) {
  const auto bytes = static_cast<int64_t>(std::filesystem::file_size(path));
  Tensor values = Tensor::on_host({{bytes / 8}, DType::f64});
  if (!std::ifstream(path, std::ios::binary).read(ml::elements<char>(values), values.bytes())) {
    fail(ErrorKind::io, "Cannot read {}.", path.string());
  }
  return values;
}

ml::Task task_named(const std::string& word) {
  for (const ml::Task task : {ml::Task::classify, ml::Task::regress, ml::Task::cluster, ml::Task::transform}) {
    if (name(task) == word) return task;
  }
  fail(ErrorKind::invalid_argument, "The task must be classify, regress, cluster or transform, not {}.", word);
}

/// For a transform, the mean square of what it gives.
double score_of(const ml::Estimator& estimator, const Tensor& x, const Tensor& y) {
  if (estimator.task() != ml::Task::transform) return estimator.score(x, y);
  const std::vector<double> values = ml::to_doubles(estimator.transform(x));
  double squares = 0;
  for (const double value : values) squares += value * value;
  return squares / static_cast<double>(values.size());
}

Json measure(const std::vector<std::string>& words) {
  const std::unique_ptr<ml::Estimator> estimator = ml::make_estimator(words[0], task_named(words[1]));
  estimator->set_threads(std::stoi(words[3]));
  for (const std::string& setting : std::span(words).subspan(4)) {
    estimator->set_option(setting.substr(0, setting.find('=')), setting.substr(setting.find('=') + 1));
  }
  const std::filesystem::path folder = words[2];
  const Tensor y = read_doubles(folder / "y.f64");
  const Tensor x = read_doubles(folder / "x.f64").reshape({y.count(), -1});
  const Tensor test_y = read_doubles(folder / "test_y.f64");
  const Tensor test_x = read_doubles(folder / "test_x.f64").reshape({test_y.count(), -1});

  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  estimator->fit(x, y);
  const Clock::time_point fitted = Clock::now();
  const uint64_t peak = peak_resident_memory();
  const double score = score_of(*estimator, test_x, test_y);
  return Json::Object{{"fit_s", std::chrono::duration<double>(fitted - start).count()},
                      {"predict_s", std::chrono::duration<double>(Clock::now() - fitted).count()},
                      {"score", score},
                      {"peak_bytes", peak}};
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 5)
    throw Error(ErrorKind::invalid_argument, "usage: fit_estimator NAME TASK FOLDER THREADS [OPTION=VALUE]...");
  std::puts(measure({arguments + 1, arguments + count}).dump().c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
