#include "treadle/ml/table/summary.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"

namespace treadle::ml {
namespace {

using Object = Json::Object;

constexpr const char* role_names[] = {"feature", "target", "dropped", "identifier", "empty"};
constexpr const char* role_words[] = {"feature", "target", "dropped", "left out like an identifier (see --keep)",
                                      "left out"};

/// Every class is in the saved model, which has seen all rows.
std::vector<std::string> labels_of(const TableFit& fit) {
  const std::vector<double>& classes = fit.model.estimator().classes();
  const std::vector<std::string> names = fit.model.class_names();
  std::vector<std::string> labels;
  for (const double label : fit.assessment.confusion->labels) {
    labels.push_back(names[std::ranges::lower_bound(classes, label) - classes.begin()]);
  }
  return labels;
}

TextRows confusion_rows(const ConfusionMatrix& matrix, const std::vector<std::string>& labels) {
  TextRows rows = {{"true \\ predicted"}};
  rows[0].insert(rows[0].end(), labels.begin(), labels.end());
  for (size_t truth = 0; truth < labels.size(); ++truth) {
    std::vector<std::string>& row = rows.emplace_back(1, labels[truth]);
    for (size_t predicted = 0; predicted < labels.size(); ++predicted)
      row.push_back(with_commas(matrix.at(truth, predicted)));
  }
  return rows;
}

TextRows recall_rows(const ConfusionMatrix& matrix, const std::vector<std::string>& labels) {
  TextRows rows = {{"class", "rows", "right", "most often taken for"}};
  for (size_t truth = 0; truth < labels.size(); ++truth) {
    int64_t count = 0;
    std::pair<int64_t, size_t> worst = {0, 0};
    for (size_t predicted = 0; predicted < labels.size(); ++predicted) {
      count += matrix.at(truth, predicted);
      if (predicted != truth && matrix.at(truth, predicted) > worst.first)
        worst = {matrix.at(truth, predicted), predicted};
    }
    rows.push_back({labels[truth], with_commas(count), with_commas(matrix.at(truth, truth)),
                    worst.first > 0 ? formatted("{} ({})", labels[worst.second], with_commas(worst.first)) : ""});
  }
  return rows;
}

Json errors_json(const TableFit& fit) {
  if (const auto& residuals = fit.assessment.residuals) {
    return Object{{"mean", residuals->mean},
                  {"mean_absolute", residuals->mean_absolute},
                  {"root_mean_square", residuals->root_mean_square},
                  {"quartiles", Json::array_of(residuals->quartiles)}};
  }
  const ConfusionMatrix& matrix = *fit.assessment.confusion;
  Json::Array counts;
  for (size_t truth = 0; truth < matrix.labels.size(); ++truth) {
    counts.push_back(
        Json::array_of(std::span(matrix.counts).subspan(truth * matrix.labels.size(), matrix.labels.size())));
  }
  return Object{{"labels", Json::array_of(labels_of(fit))}, {"counts", std::move(counts)}};
}

}  // namespace

std::string describe_task(const TableFit& fit) {
  const Task task = fit.model.estimator().task();
  const size_t inputs = fit.model.inputs().size();
  const std::string data = formatted("{} rows and {} column{}", with_commas(fit.rows), inputs, inputs == 1 ? "" : "s");
  if (!is_supervised(task)) {
    return formatted("{} finds {} in {}.", fit.algorithm, task == Task::cluster ? "clusters" : "components", data);
  }
  const auto target = std::ranges::find(fit.columns, Role::target, &InferredColumn::role);
  return formatted("Task: {} {}, since {}. {} learns from {}.", name(task), target->column.name, fit.task_reason,
                   fit.algorithm, data);
}

std::string describe_score(const TableFit& fit) {
  const Assessment& result = fit.assessment;
  const auto [least, most] = std::ranges::minmax(result.scores);
  const std::string how = result.scores.size() > 1 ? formatted("the mean of {} folds, from {:.4f} to {:.4f}",
                                                               result.scores.size(), least, most)
                                                   : formatted("on {} rows", with_commas(result.held_out));
  return formatted("Held-out {}: {:.4f} ({}). The baseline, {}, gets {:.4f}.", result.metric, result.score, how,
                   result.baseline, result.baseline_score);
}

std::string rounded(double value) {
  const bool is_large = std::abs(value) >= 9999.5 && std::abs(value) < 1e15;
  if (!is_large) return formatted("{:.4g}", value);
  return (value < 0 ? "-" : "") + with_commas(std::llround(std::abs(value)));
}

TextRows column_rows(const TableFit& fit) {
  TextRows rows = {{"column", "holds", "missing", "use"}};
  for (const InferredColumn& column : fit.columns) {
    rows.push_back({column.column.name, column.description, column.missing > 0 ? with_commas(column.missing) : "",
                    role_words[static_cast<size_t>(column.role)]});
  }
  return rows;
}

std::string error_heading(const TableFit& fit) {
  return fit.assessment.confusion ? "Confusion matrix of the held-out rows"
                                  : "Residuals (true less predicted) of the held-out rows";
}

TextRows error_rows(const TableFit& fit) {
  if (const auto& matrix = fit.assessment.confusion) {
    return (matrix->labels.size() <= most_classes_in_a_matrix ? confusion_rows : recall_rows)(*matrix, labels_of(fit));
  }
  const auto& residuals = fit.assessment.residuals;
  if (!residuals) return {};
  TextRows rows = {{"mean", "mean absolute", "root mean square", "least", "25%", "median", "75%", "greatest"},
                   {rounded(residuals->mean), rounded(residuals->mean_absolute), rounded(residuals->root_mean_square)}};
  for (const double quartile : residuals->quartiles) rows[1].push_back(rounded(quartile));
  return rows;
}

std::vector<std::pair<std::string, double>> ranked_importances(const TableFit& fit) {
  std::vector<std::pair<std::string, double>> ranked;
  for (size_t i = 0; i < fit.assessment.importances.size(); ++i) {
    ranked.emplace_back(fit.model.inputs()[i].name, fit.assessment.importances[i]);
  }
  std::ranges::sort(ranked, {}, [](const auto& item) { return std::pair(-item.second, std::string_view(item.first)); });
  return ranked;
}

Json summary_json(const TableFit& fit) {
  const Assessment& result = fit.assessment;
  Json::Array columns;
  for (const InferredColumn& column : fit.columns) {
    columns.emplace_back(Object{{"name", column.column.name},
                                {"kind", column.role == Role::dropped ? Json() : column.column.to_json().at("kind")},
                                {"holds", column.description},
                                {"missing", column.missing},
                                {"use", role_names[static_cast<size_t>(column.role)]}});
  }
  Object importance;
  for (const auto& [name, weight] : ranked_importances(fit)) importance.emplace_back(name, weight);
  Json json = Object{{"algorithm", fit.algorithm},
                     {"task", name(fit.model.estimator().task())},
                     {"rows", fit.rows},
                     {"features", fit.model.inputs().size()},
                     {"metric", result.metric},
                     {"score", result.score},
                     {"scores", Json::array_of(result.scores)},
                     {"baseline_score", result.baseline_score},
                     {"fit_ms", fit.fit_ms},
                     {"columns", std::move(columns)},
                     {"importance", std::move(importance)},
                     {"notes", Json::array_of(fit.notes)}};
  if (result.confusion || result.residuals) json.set(result.confusion ? "confusion" : "residuals", errors_json(fit));
  return json;
}

}  // namespace treadle::ml
