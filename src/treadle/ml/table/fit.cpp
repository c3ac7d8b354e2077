#include "treadle/ml/table/fit.h"

#include <algorithm>
#include <numeric>

#include "treadle/base/format.h"
#include "treadle/base/system.h"
#include "treadle/base/trace.h"
#include "treadle/io/file_names.h"
#include "treadle/ml/preprocessing/encoders.h"
#include "treadle/ml/preprocessing/imputer.h"
#include "treadle/ml/preprocessing/scalers.h"
#include "treadle/ml/registry.h"
#include "treadle/ml/table/spelling.h"
#include "treadle/ml/table/totals.h"

namespace treadle::ml {
namespace {

constexpr int64_t fewest_rows = 5;
constexpr int64_t few_classes = 20;
constexpr int64_t most_classes = 1000;

struct Choice {
  Task task;
  std::string reason;
};

/// What the target's values suggest, unless the user or the method says otherwise.
Choice choose_task(const InferredColumn& target, const FitOptions& options) {
  const std::string name = io::printable(target.column.name);
  const ColumnKind kind = target.column.kind;
  if (kind == ColumnKind::date)
    fail(ErrorKind::invalid_argument, "The target {} holds dates. Give numbers or labels.", name);
  if (options.task == Task::regress && kind == ColumnKind::category) {
    fail(ErrorKind::invalid_argument, "The target {} holds text, so it can only be classified.", name);
  }
  if (options.task) return {*options.task, "--task says so"};
  if (kind != ColumnKind::number)
    return {Task::classify, kind == ColumnKind::boolean ? "it is true or false" : "it is text"};

  const int64_t values = std::ssize(distinct(target.values));
  const bool is_few = target.is_whole && values <= few_classes && 2 * values <= std::ssize(target.values);
  const std::string holds =
      formatted("it has {} different {}numbers", with_commas(values), target.is_whole ? "whole " : "");
  const std::vector<Task> tasks = tasks_of(options.algorithm);
  const Task suggested = is_few ? Task::classify : Task::regress;
  if (tasks.size() == 1 && tasks[0] != suggested && target.is_whole && values <= 5 * few_classes) {
    return {tasks[0], formatted("{} does nothing else, although {}", options.algorithm, holds)};
  }
  return {suggested, holds};
}

void check_target(const InferredColumn& target, Task task) {
  const std::string name = io::printable(target.column.name);
  const int64_t values = std::ssize(distinct(target.values));
  if (values == 1)
    fail(ErrorKind::invalid_data, "The target {} has one value in every row, so there is nothing to learn.", name);
  if (task == Task::classify && (values > most_classes || values == std::ssize(target.values))) {
    fail(ErrorKind::invalid_data, "The target {} has {} different values in {} rows, which are too many for classes.",
         name, with_commas(values), with_commas(std::ssize(target.values)));
  }
}

/// Before any column is inferred, so that the model is that of a file which never had those rows.
void leave_out_unlabelled(Table& table, const InferenceOptions& options) {
  const int64_t target = table.at(options.target);
  std::vector<int64_t> unlabelled;
  std::vector<int64_t> worded;  // such as "None", which is a label only among other words
  bool has_words = false;
  for (int64_t row = 0; row < table.rows(); ++row) {
    const std::string_view text = table.cell(row, target);
    if (options.conventions.is_missing(text)) {
      const bool is_word = is_plain_word(text) && std::ranges::count(options.conventions.missing, text) == 0;
      (is_word ? worded : unlabelled).push_back(row);
    } else if (!has_words) {
      has_words = !io::looks_numeric(text) && !read_number(text).any() && !read_boolean(text);
    }
  }
  if (!has_words) unlabelled.insert(unlabelled.end(), worded.begin(), worded.end());
  std::ranges::sort(unlabelled);
  table.leave_out(unlabelled, formatted("rows without a value of {}", io::printable(table.names()[target])));
}

struct Features {
  Tensor x;
  std::vector<Column> inputs;
  std::vector<std::vector<int64_t>> groups;  // each input's columns of x
  std::vector<int64_t> categories;           // the columns of x that hold codes
  bool has_missing = false;                  // outside those
};

Features features_of(const Table& table, const std::vector<InferredColumn>& columns) {
  Features features;
  std::vector<const ColumnValues*> sources;
  int64_t width = 0;
  for (const InferredColumn& column : columns) {
    if (column.role != Role::feature) continue;
    sources.push_back(&column);
    features.inputs.push_back(column.column);
    std::vector<int64_t>& group = features.groups.emplace_back(column.column.width());
    std::iota(group.begin(), group.end(), width);
    if (column.column.kind == ColumnKind::category) features.categories.push_back(width);
    features.has_missing |= column.column.kind != ColumnKind::category && column.missing > 0;
    width += column.column.width();
  }
  if (sources.empty()) {
    fail(ErrorKind::invalid_data,
         "{} has no column to learn from: beside the target, all are dropped, empty or identifiers. --keep COLUMN uses "
         "an identifier.",
         table.source());
  }
  features.x = feature_matrix(sources);
  return features;
}

/// Scaling comes first, so that one-hot columns stay 0 and 1. It keeps different codes different.
Pipeline pipeline_for(std::unique_ptr<Estimator> estimator, const Features& features, const FitOptions& options,
                      std::vector<std::string>& steps) {
  const Traits traits = estimator->traits();
  Pipeline pipeline;
  if (traits.wants_scaling && options.scale) {
    pipeline.add(StandardScaler());
    steps.emplace_back("numbers scaled to mean 0 and deviation 1");
  }
  if (!features.categories.empty()) {
    pipeline.add(OneHotEncoder({.columns = features.categories, .handle_unknown = UnknownCategory::ignore}));
    steps.emplace_back("text one-hot encoded");
  }
  if (std::ranges::count(features.inputs, ColumnKind::date, &Column::kind) > 0) {
    steps.emplace_back("dates as day count, month and weekday");
  }
  if (!traits.takes_missing) pipeline.add(Imputer({.strategy = Imputation::median}));  // later tables may have gaps
  if (features.has_missing) {
    steps.emplace_back(traits.takes_missing ? "missing numbers left to the method"
                                            : "missing numbers set to the median");
  }
  const int threads = estimator->threads();
  pipeline.add(std::move(estimator)).set_threads(threads);
  return pipeline;
}

void require_rows(const Table& table) {
  if (table.rows() >= fewest_rows) return;
  fail(ErrorKind::invalid_data, "{} has {} rows to learn from, but fitting and scoring need at least {}.",
       table.source(), table.rows(), fewest_rows);
}

}  // namespace

TableFit fit_table(Table& table, const FitOptions& options) {
  Choice choice = {.task = tasks_of(options.algorithm)[0]};
  if (is_supervised(choice.task) == options.columns.target.empty()) {
    fail(ErrorKind::invalid_argument, "{} {}", options.algorithm,
         is_supervised(choice.task) ? "needs a target: name its column with --target."
                                    : "takes no target. To leave a column out, name it with --drop.");
  }
  if (!options.keep_totals) leave_out_totals(table);
  if (is_supervised(choice.task)) leave_out_unlabelled(table, options.columns);
  require_rows(table);
  ThreadPool pool(options.threads > 0 ? options.threads : available_cores());
  Inference inference = infer_columns(table, options.columns, pool);

  Tensor y;
  std::optional<Column> target;
  if (is_supervised(choice.task)) {
    const InferredColumn& column = *std::ranges::find(inference.columns, Role::target, &InferredColumn::role);
    choice = choose_task(column, options);
    check_target(column, choice.task);
    y = host_tensor(column.values);
    target = column.column;
    if (choice.task == Task::regress) target->labels.clear();
  }
  std::unique_ptr<Estimator> estimator = make_estimator(options.algorithm, choice.task);
  estimator->set_threads(options.threads).set_seed(options.seed).set_options(options.settings);
  Features features = features_of(table, inference.columns);
  for (InferredColumn& column : inference.columns) column.values = std::vector<double>();

  std::vector<std::string> steps;
  const auto pipeline = std::make_shared<Pipeline>(pipeline_for(std::move(estimator), features, options, steps));
  Assessment assessment =
      assess(*pipeline, features.x, y, {.folds = options.folds, .seed = options.seed, .groups = features.groups});
  const double start_ms = now_ms();
  pipeline->fit(features.x, y);
  const double fit_ms = now_ms() - start_ms;
  for (const std::string& warning : pipeline->warnings()) table.note(warning);

  return {
      .model = TableModel(std::move(features.inputs), std::move(target), std::move(inference.conventions), pipeline),
      .source = table.source(),
      .algorithm = options.algorithm,
      .task_reason = std::move(choice.reason),
      .columns = std::move(inference.columns),
      .steps = std::move(steps),
      .notes = table.notes(),
      .rows = table.rows(),
      .assessment = std::move(assessment),
      .fit_ms = fit_ms};
}

}  // namespace treadle::ml
