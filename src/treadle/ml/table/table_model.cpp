#include "treadle/ml/table/table_model.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/io/apr.h"
#include "treadle/ml/model_file.h"

namespace treadle::ml {
namespace {

constexpr int64_t format_version = 1;
constexpr std::string_view component_prefix = "component_";
constexpr std::string_view probability_prefix = "probability_";

Json flag_json(std::optional<bool> flag) { return flag ? Json(*flag) : Json(); }

std::optional<bool> read_flag(const Json& object, std::string_view key) {
  const Json* flag = object.find(key);
  return flag != nullptr ? std::optional(flag->boolean(key)) : std::nullopt;
}

TableModel restore(const Json& table, std::shared_ptr<const Estimator> estimator) {
  if (const int64_t version = table.at("version").integer("version"); version != format_version) {
    fail(ErrorKind::unsupported, "Its columns are described in version {}, but this Treadle reads {}. Upgrade it.",
         version, format_version);
  }
  std::vector<Column> inputs;
  for (const Json& column : table.at("inputs").array("inputs")) inputs.push_back(Column::from_json(column));
  std::optional<Column> target;
  if (const Json* column = table.find("target")) target = Column::from_json(*column);
  Conventions conventions = {.decimal_comma = read_flag(table, "decimal_comma"),
                             .month_first = read_flag(table, "month_first")};
  for (const Json& word : table.at("missing").array("missing")) conventions.missing.push_back(word.string("missing"));
  return {std::move(inputs), std::move(target), std::move(conventions), std::move(estimator)};
}

bool is_exact_integer(double value) { return value == std::floor(value) && std::abs(value) < 0x1p53; }

std::string value_text(double value) {
  return is_exact_integer(value) ? std::to_string(static_cast<int64_t>(value)) : number_text(value);
}

}  // namespace

std::string Predictions::text(int64_t row, size_t column) const {
  const double value = values[row * names.size() + column];
  return column == 0 && !labels.empty() ? labels[static_cast<size_t>(value)] : value_text(value);
}

Json Predictions::to_json(const std::vector<std::string>& notes) const {
  Json::Array predictions;
  Json::Array probabilities;
  for (int64_t row = 0; row < rows(); ++row) {
    const auto own = std::span(values).subspan(row * names.size(), names.size());
    if (names[0].starts_with(component_prefix)) {
      predictions.push_back(Json::array_of(own));
      continue;
    }
    const Json number = is_exact_integer(own[0]) ? Json(static_cast<int64_t>(own[0])) : Json(own[0]);
    predictions.push_back(labels.empty() ? number : Json(text(row, 0)));
    Json::Object classes;
    for (size_t i = 1; i < names.size(); ++i) classes.emplace_back(names[i].substr(probability_prefix.size()), own[i]);
    probabilities.emplace_back(std::move(classes));
  }
  Json json = Json::Object{{"predictions", std::move(predictions)}};
  if (names.back().starts_with(probability_prefix)) json.set("probabilities", std::move(probabilities));
  json.set("notes", Json::array_of(notes));
  return json;
}

TableModel::TableModel(std::vector<Column> inputs, std::optional<Column> target, Conventions conventions,
                       std::shared_ptr<const Estimator> estimator)
    : inputs_(std::move(inputs)),
      target_(std::move(target)),
      conventions_(std::move(conventions)),
      estimator_(std::move(estimator)) {
  int64_t width = 0;
  for (const Column& column : inputs_) width += column.width();
  if (!estimator_->fitted() || width != estimator_->features()) {
    fail(ErrorKind::invalid_argument, "The columns give {} features, but the estimator was fitted on {}.", width,
         estimator_->features());
  }
  if (!target_ || target_->labels.empty()) return;
  const auto has_label = [&](double code) {
    return code >= 0 && code < static_cast<double>(target_->labels.size()) && is_exact_integer(code);
  };
  if (estimator_->task() != Task::classify || !std::ranges::all_of(estimator_->classes(), has_label)) {
    fail(ErrorKind::invalid_argument, "The target's labels are not the estimator's classes.");
  }
}

TableModel TableModel::load(const std::filesystem::path& path, int threads) {
  LoadedEstimator loaded = load_estimator(path);
  loaded.estimator->set_threads(threads);
  try {
    if (const Json* table = loaded.extra.find("table")) return restore(*table, std::move(loaded.estimator));
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", path.string(), error.what());
  }
  if (loaded.estimator->features() > int64_t{io::Grid::max_columns}) {
    fail(ErrorKind::limit, "{}: the model takes {} columns, which is more than a table may have.", path.string(),
         with_commas(loaded.estimator->features()));
  }
  std::vector<Column> inputs;
  for (int64_t i = 0; i < loaded.estimator->features(); ++i) inputs.push_back({.name = formatted("x{}", i)});
  return {std::move(inputs), std::nullopt, {}, std::move(loaded.estimator)};
}

void TableModel::save(const std::filesystem::path& path) const {
  Json::Array inputs;
  for (const Column& column : inputs_) inputs.push_back(column.to_json());
  const Json table = Json::Object{{"version", format_version},
                                  {"inputs", std::move(inputs)},
                                  {"target", target_ ? target_->to_json() : Json()},
                                  {"decimal_comma", flag_json(conventions_.decimal_comma)},
                                  {"month_first", flag_json(conventions_.month_first)},
                                  {"missing", Json::array_of(conventions_.missing)}};
  save_estimator(path, *estimator_, Json::Object{{"table", table}});
}

std::vector<std::string> TableModel::class_names() const {
  const bool has_labels = target_ && !target_->labels.empty();
  std::vector<std::string> names;
  for (const double value : estimator_->classes()) {
    names.push_back(has_labels ? target_->labels[static_cast<size_t>(value)] : value_text(value));
  }
  return names;
}

Predictions TableModel::predict(Table& table, const PredictOptions& options) const {
  const Task task = estimator_->task();
  if (options.probabilities && !estimator_->traits().has_probabilities) {
    fail(ErrorKind::invalid_argument, "This model gives no probabilities: {}.",
         task == Task::classify ? "its method has none" : "it does not classify");
  }
  const std::vector<ColumnValues> columns = read_columns(table, inputs_, options.conventions, conventions_);
  std::vector<const ColumnValues*> sources;
  for (const ColumnValues& column : columns) sources.push_back(&column);
  const Tensor x = feature_matrix(sources);

  Predictions result;
  if (task == Task::transform) {
    const Tensor components = estimator_->transform(x);
    for (int64_t i = 1; i <= components.size(1); ++i) result.names.push_back(formatted("{}{}", component_prefix, i));
    result.values = to_doubles(components);
    return result;
  }
  result.names = {task == Task::cluster ? "cluster" : "prediction"};
  if (target_) result.labels = target_->labels;
  const std::vector<double> predicted = to_doubles(estimator_->predict(x));
  std::vector<double> probabilities;
  if (options.probabilities) {
    for (const std::string& name : class_names()) result.names.push_back(std::string(probability_prefix) + name);
    probabilities = to_doubles(estimator_->predict_probabilities(x));
  }
  auto next = probabilities.begin();
  for (const double value : predicted) {
    result.values.push_back(value);
    for (size_t i = 1; i < result.names.size(); ++i) result.values.push_back(*next++);
  }
  return result;
}

bool is_table_model(const std::filesystem::path& path) {
  return path.extension() == ".apr" && holds_estimator(AprFile(path, AprFile::Verify::header).metadata());
}

}  // namespace treadle::ml
