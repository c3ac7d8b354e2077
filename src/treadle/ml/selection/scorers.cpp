#include "treadle/base/format.h"
#include "treadle/ml/metrics.h"
#include "treadle/ml/selection/validation.h"

namespace treadle::ml {
namespace {

Scorer of_predictions(double (*metric)(const Tensor&, const Tensor&), double sign = 1) {
  return [=](const Estimator& model, const Tensor& x, const Tensor& y) { return sign * metric(y, model.predict(x)); };
}

Scorer of_classes(double (*metric)(const Tensor&, const Tensor&, Average), Average average) {
  return [=](const Estimator& model, const Tensor& x, const Tensor& y) { return metric(y, model.predict(x), average); };
}

double area_score(const Estimator& model, const Tensor& x, const Tensor& y) {
  return roc_auc(y, model.predict_probabilities(x));
}

double precision_score(const Estimator& model, const Tensor& x, const Tensor& y) {
  const Tensor probabilities = model.predict_probabilities(x);
  return average_precision(y, probabilities.slice(1, 1, probabilities.size(1)));
}

double log_score(const Estimator& model, const Tensor& x, const Tensor& y) {
  return -log_loss(y, model.predict_probabilities(x), model.classes());
}

std::vector<std::pair<std::string, Scorer>> all_scorers() {
  std::vector<std::pair<std::string, Scorer>> scorers{
      {"r2", of_predictions(r2_score)},
      {"explained_variance", of_predictions(explained_variance)},
      {"neg_mean_squared_error", of_predictions(mean_squared_error, -1)},
      {"neg_root_mean_squared_error", of_predictions(root_mean_squared_error, -1)},
      {"neg_mean_absolute_error", of_predictions(mean_absolute_error, -1)},
      {"neg_median_absolute_error", of_predictions(median_absolute_error, -1)},
      {"neg_mean_absolute_percentage_error", of_predictions(mean_absolute_percentage_error, -1)},
      {"neg_max_error", of_predictions(max_error, -1)},
      {"adjusted_rand_score", of_predictions(adjusted_rand_score)},
      {"normalized_mutual_info_score", of_predictions(normalized_mutual_information)},
      {"v_measure_score", of_predictions(v_measure)},
      {"accuracy", of_predictions(accuracy)},
      {"balanced_accuracy", of_predictions(balanced_accuracy)},
      {"matthews_corrcoef", of_predictions(matthews_correlation)},
      {"roc_auc", area_score},
      {"roc_auc_ovr", area_score},
      {"average_precision", precision_score},
      {"neg_log_loss", log_score},
  };
  const std::vector<std::pair<std::string, Average>> averages{
      {"", Average::binary}, {"_micro", Average::micro}, {"_macro", Average::macro}, {"_weighted", Average::weighted}};
  for (const auto& [suffix, average] : averages) {
    scorers.emplace_back("precision" + suffix, of_classes(precision, average));
    scorers.emplace_back("recall" + suffix, of_classes(recall, average));
    scorers.emplace_back("f1" + suffix, of_classes(f1_score, average));
  }
  return scorers;
}

}  // namespace

Scorer make_scorer(std::string_view name) {
  std::vector<std::string> names;
  for (const auto& [known, scorer] : all_scorers()) {
    if (known == name) return scorer;
    names.push_back(known);
  }
  fail(ErrorKind::invalid_argument, "\"{}\" is no score. The known ones are: {}.", name, listed(names));
}

}  // namespace treadle::ml
