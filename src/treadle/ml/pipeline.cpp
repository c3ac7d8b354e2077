#include "treadle/ml/pipeline.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/ml/state.h"
#include "treadle/ml/statistics.h"

namespace treadle::ml {

Pipeline& Pipeline::add(std::unique_ptr<Estimator> step, std::string name) {
  if (!step) fail(ErrorKind::invalid_argument, "pipeline: the step is null.");
  if (!steps_.empty() && !last().traits().transforms) {
    fail(ErrorKind::invalid_argument, "pipeline: {} does not transform, so no step can follow it.", steps_.back().name);
  }
  const auto taken = [&] { return std::ranges::find(steps_, name, &Step::name) != steps_.end(); };
  if (name.empty()) {
    name = step->traits().name;
    for (int number = 2; taken(); ++number) name = formatted("{}-{}", step->traits().name, number);
  }
  if (taken() || name.find('.') != std::string::npos) {
    fail(ErrorKind::invalid_argument, "pipeline: the name \"{}\" is taken or has a dot. Choose another.", name);
  }
  if (threads() != 0) step->set_threads(threads());
  steps_.push_back({std::move(name), std::move(step)});
  forget();
  return *this;
}

const Estimator& Pipeline::step(size_t index) const {
  if (index >= steps_.size()) fail(ErrorKind::not_found, "pipeline: it has only {} steps.", steps_.size());
  return *steps_[index].estimator;
}

const Estimator& Pipeline::step(std::string_view name) const {
  std::vector<std::string> names;
  for (const Step& known : steps_) {
    if (known.name == name) return *known.estimator;
    names.push_back(known.name);
  }
  fail(ErrorKind::not_found, "pipeline: no step is named \"{}\". The steps are: {}.", name, listed(names));
}

Tensor Pipeline::prepare(const Tensor& x) const {
  require_fitted();
  Tensor values = x;
  for (size_t i = 0; i + 1 < steps_.size(); ++i) values = step(i).transform(values);
  return values;
}

Traits Pipeline::traits() const {
  if (steps_.empty()) return {.name = "pipeline"};
  Traits traits = last().traits();
  traits.name = "pipeline";
  traits.takes_missing = step(0).traits().takes_missing;
  traits.wants_scaling = step(0).traits().wants_scaling;
  traits.keeps_columns =
      std::ranges::all_of(steps_, [](const Step& each) { return each.estimator->traits().keeps_columns; });
  return traits;
}

std::unique_ptr<Estimator> Pipeline::unfitted_copy() const {
  auto copy = std::make_unique<Pipeline>();
  for (const Step& each : steps_) copy->add(*each.estimator, each.name);
  return copy;
}

void Pipeline::bind_options(OptionList& list) {
  for (const Step& each : steps_) {
    const OptionList inner = options_of(*each.estimator);
    for (OptionList::Option option : inner.options()) {
      option.name = each.name + "__" + option.name;
      list.add(std::move(option));
    }
  }
}

void Pipeline::learn(const Examples& examples, ThreadPool& /*pool*/) {
  if (steps_.empty()) fail(ErrorKind::invalid_argument, "pipeline: it has no steps. Add one.");
  Tensor x = examples.x.tensor();
  const Tensor y = examples.y.empty() ? Tensor() : host_tensor(examples.y);
  for (const Step& each : steps_) {
    each.estimator->fit(x, y);
    for (const std::string& warning : each.estimator->warnings()) warn(warning);
    if (&each != &steps_.back()) x = each.estimator->transform(x);
  }
}

void Pipeline::save_learned(State& state) const {
  for (const Step& each : steps_) state.put_part(each.name, each.estimator->save());
}

void Pipeline::load_learned(const State& state) {
  for (const Step& each : steps_) each.estimator->load(state.part(each.name));
  if (last().classes() != classes()) fail(ErrorKind::invalid_data, "pipeline: its classes are not its last step's.");
  if (steps_.front().estimator->features() != features()) {
    fail(ErrorKind::invalid_data, "pipeline: its width is not its first step's.");
  }
}

std::vector<double> Pipeline::predict_rows(const Matrix& x, ThreadPool& /*pool*/) const {
  std::vector<double> values = last().predict(prepare(x.tensor())).read<double>();
  if (task() == Task::classify) std::ranges::copy(places_in(classes(), values), values.begin());
  return values;
}

std::vector<double> Pipeline::probabilities_of_rows(const Matrix& x, ThreadPool& /*pool*/) const {
  return last().predict_probabilities(prepare(x.tensor())).read<double>();
}

Tensor Pipeline::transform_rows(const Matrix& x, ThreadPool& /*pool*/) const {
  return last().transform(prepare(x.tensor()));
}

double Pipeline::score_rows(const Matrix& x, ThreadPool& /*pool*/) const { return last().score(prepare(x.tensor())); }

std::vector<double> Pipeline::importances() const {
  for (size_t i = 0; i + 1 < steps_.size(); ++i) {
    if (!step(i).traits().keeps_columns) return {};
  }
  return last().feature_importances();
}

void Pipeline::threads_changed() {
  for (const Step& each : steps_) each.estimator->set_threads(threads());
}

}  // namespace treadle::ml
