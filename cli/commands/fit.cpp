#include "treadle/ml/table/fit.h"

#include "command.h"
#include "console.h"
#include "output_file.h"
#include "table_flags.h"
#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/ml/table/summary.h"

namespace treadle::cli {
namespace {

const std::vector<std::string> algorithms = {"linear", "ridge",  "lasso",    "elastic-net", "logistic",
                                             "tree",   "forest", "boosting", "naive-bayes", "knn",
                                             "svm",    "kmeans", "pca",      "baseline"};

void print_summary(const ml::TableFit& fit) {
  print_table(ml::column_rows(fit));
  print("\n");
  for (const std::string& sentence : fit.notes) print(sentence + "\n");
  print(ml::describe_task(fit) + "\n");
  if (!fit.steps.empty()) print("Prepared: " + ml::listed(fit.steps) + ".\n");
  print("\n" + ml::describe_score(fit) + "\n");
  if (const ml::TextRows rows = ml::error_rows(fit); !rows.empty()) {
    print("\n" + ml::error_heading(fit) + "\n");
    print_figures(rows);
  }
  constexpr size_t most_shown = 20;
  const auto ranked = ml::ranked_importances(fit);
  ml::TextRows rows;
  for (const auto& [name, weight] : ranked) {
    if (rows.size() < most_shown) rows.push_back({name, formatted("{:.4f}", weight)});
  }
  if (!rows.empty()) print("\nImportance: " + fit.assessment.importance_method + "\n");
  print_figures(rows);
  if (ranked.size() > most_shown)
    print(formatted("--json and --report have the other {}.\n", ranked.size() - most_shown));
}

class Fit : public Command {
 public:
  void declare(Flags& flags) override {
    ml::InferenceOptions& columns = options_.columns;
    flags.positional("ALGORITHM", options_.algorithm, ml::listed(algorithms));
    flags.suggest(algorithms);
    flags.add({.name = "--target",
               .value_name = "COLUMN",
               .help = "What to predict; kmeans and pca take none",
               .set = [&columns](const std::string& name) { columns.target = name; }});
    flags.choice("--task", task_, {"classify", "regress"}, "Default: by the target's values");
    flags.list("--drop", "COLUMN", columns.drop, "Leave a column out");
    flags.list("--keep", "COLUMN", columns.keep, "Use a column that looks like an identifier");
    flags.list("--text", "COLUMN", columns.text, "Take a column's values as categories");
    flags.integer("--max-categories", columns.most_categories, {1, 10'000},
                  "Of a column; rarer ones are pooled (default: 64)");
    flags.list("--set", "NAME=VALUE", settings_, "An option of the algorithm, by scikit-learn's name");
    flags.toggle("--no-scale", no_scale_, "Give the algorithm the numbers as they are");
    flags.integer("--cv", options_.folds, {2, 1000}, "Score on this many folds (default: a fifth held out once)");
    flags.integer("--seed", options_.seed, {0, UINT32_MAX}, "Of the split and the algorithm (default: 0)");
    flags.output("--output", output_, "Save the model, fitted on all rows, as an .apr file");
    flags.output("--report", report_, "Draw the results in an HTML file");
    flags.json(json_);
    table_.declare(flags);
  }

  void run() override {
    complete_options();
    const std::string& target = options_.columns.target;
    Table table = table_.read(target.empty() ? std::vector<std::string>() : std::vector{target});
    const ml::TableFit fit = fit_or_explain(table);
    if (!output_.empty()) fit.model.save(output_);
    if (!report_.empty()) write_file(report_, ml::html_report(fit));
    if (json_) {
      for (const std::string& sentence : fit.notes) note(sentence);
      note(ml::describe_task(fit));
      return print_json(ml::summary_json(fit));
    }
    print_summary(fit);
    note(output_.empty() ? "The model was not saved: --output MODEL.apr does that."
                         : formatted("Saved {}, fitted on all {} rows.", output_, with_commas(fit.rows)));
  }

 private:
  void complete_options() {
    require_choice(options_.algorithm, algorithms, "ALGORITHM");
    const bool needs_target = options_.algorithm != "kmeans" && options_.algorithm != "pca";
    if (needs_target && options_.columns.target.empty()) {
      throw UsageError(formatted("{} needs --target COLUMN.", options_.algorithm));
    }
    if (!needs_target && !(options_.columns.target.empty() && task_.empty())) {
      throw UsageError(formatted("{} takes no --target or --task. --drop leaves a column out.", options_.algorithm));
    }
    for (const std::string& setting : settings_) {
      const size_t equals = setting.find('=');
      if (equals == std::string::npos) throw UsageError(formatted("--set {} must be NAME=VALUE.", setting));
      options_.settings.emplace_back(setting.substr(0, equals), setting.substr(equals + 1));
    }
    if (!output_.empty() && !output_.ends_with(".apr")) throw UsageError("--output must end in .apr.");
    require_writable(output_);
    require_writable(report_);
    if (!task_.empty()) options_.task = task_ == "classify" ? ml::Task::classify : ml::Task::regress;
    options_.keep_totals = table_.keep_totals;
    options_.scale = !no_scale_;
    options_.threads = table_.options.threads;
    options_.columns.conventions = table_.conventions;
  }

  /// What was assumed about the file may be why it failed.
  ml::TableFit fit_or_explain(Table& table) const {
    try {
      return ml::fit_table(table, options_);
    } catch (const Error&) {
      for (const std::string& sentence : table.notes()) note(sentence);
      throw;
    }
  }

  ml::FitOptions options_;
  TableFlags table_;
  std::vector<std::string> settings_;
  std::string task_;
  std::string output_;
  std::string report_;
  bool no_scale_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_fit() { return std::make_unique<Fit>(); }

}  // namespace treadle::cli
