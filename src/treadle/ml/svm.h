#pragma once

#include <variant>

#include "treadle/ml/supervised.h"

namespace treadle::ml {

class KernelMachines;

enum class SvmKernel { rbf, linear };
/// `scale` is 1 / (columns × the variance of all values), and `automatic` is 1 / columns.
enum class GammaRule { scale, automatic };

struct SvmOptions {
  double c = 1;  // the price of an error
  SvmKernel kernel = SvmKernel::rbf;
  std::variant<GammaRule, double> gamma = GammaRule::scale;
  double epsilon = 0.1;  // the error that costs a regression nothing
  double tolerance = 1e-3;
  bool shrinking = true;
  double cache_megabytes = 200;
  ClassWeight class_weight = ClassWeightRule::none;
  int64_t max_iterations = -1;  // for each machine; -1 allows 10 million, or 100 for each row if that is more
};

/// A support vector machine. For classes there is one for each pair, and they vote.
class SupportVectorMachine : public Estimator {
 public:
  using Options = SvmOptions;

  explicit SupportVectorMachine(Task task, const Options& options = {}) : task_(supervised(task)), options_(options) {}

  Traits traits() const override {
    return {.name = "svm", .task = task_, .needs_two_classes = task_ == Task::classify, .wants_scaling = true};
  }

  /// f64 [rows, machines]. The pairs of classes run (0, 1), (0, 2), ..., (1, 2), ..., and a positive value speaks for
  /// the later class.
  Tensor decision_function(const Tensor& x) const;
  /// f64 [rows, classes]: each class's votes, plus less than a third of one for the sum of its decisions.
  Tensor class_scores(const Tensor& x) const;
  /// [machines]: how many steps each took. Empty if its file does not say.
  const std::vector<int64_t>& steps() const { return steps_; }

 private:
  std::unique_ptr<Estimator> unfitted_copy() const override {
    return std::make_unique<SupportVectorMachine>(task_, options_);
  }
  void bind_options(OptionList& list) override;
  void learn(const Examples& examples, ThreadPool& pool) override;
  void save_learned(State& state) const override;
  void load_learned(const State& state) override;
  std::vector<double> predict_rows(const Matrix& x, ThreadPool& pool) const override;

  Task task_;
  Options options_;
  std::shared_ptr<const KernelMachines> machines_;
  std::vector<int64_t> steps_;
};

using SVC = ForTask<SupportVectorMachine, Task::classify>;
using SVR = ForTask<SupportVectorMachine, Task::regress>;

}  // namespace treadle::ml
