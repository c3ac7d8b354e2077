#pragma once

#include "treadle/ml/estimator.h"

namespace treadle::ml {

/// Transformers, and then any estimator, as one estimator. A step's options are named `STEP__OPTION`.
class Pipeline final : public Estimator {
 public:
  struct Step {
    std::string name;
    std::unique_ptr<Estimator> estimator;
  };

  /// `name` defaults to the step's name in the registry, with a number if that is taken. It has no dot.
  Pipeline& add(std::unique_ptr<Estimator> step, std::string name = "");
  /// Adds a clone.
  Pipeline& add(const Estimator& step, std::string name = "") { return add(step.clone(), std::move(name)); }

  size_t size() const { return steps_.size(); }
  const Estimator& step(size_t index) const;
  const Estimator& step(std::string_view name) const;
  const Estimator& last() const { return step(steps_.size() - 1); }
  /// `x` as the last step sees it.
  Tensor prepare(const Tensor& x) const;

  /// It has the last step's feature importances where the others keep the columns.
  Traits traits() const override;

 private:
  std::unique_ptr<Estimator> unfitted_copy() const override;
  void bind_options(OptionList& list) override;
  void learn(const Examples& examples, ThreadPool& pool) override;
  void save_learned(State& state) const override;
  void load_learned(const State& state) override;
  std::vector<double> predict_rows(const Matrix& x, ThreadPool& pool) const override;
  std::vector<double> probabilities_of_rows(const Matrix& x, ThreadPool& pool) const override;
  Tensor transform_rows(const Matrix& x, ThreadPool& pool) const override;
  double score_rows(const Matrix& x, ThreadPool& pool) const override;
  std::vector<double> importances() const override;
  void threads_changed() override;

  std::vector<Step> steps_;
};

/// make_pipeline(Imputer(), StandardScaler(), LogisticRegression({.c = 10}))
template <class... Steps>
Pipeline make_pipeline(const Steps&... steps) {
  Pipeline pipeline;
  (pipeline.add(steps), ...);
  return pipeline;
}

}  // namespace treadle::ml
