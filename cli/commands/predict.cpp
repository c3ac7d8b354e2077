#include "command.h"
#include "console.h"
#include "output_file.h"
#include "table_flags.h"
#include "treadle/base/file.h"
#include "treadle/ml/table/table_model.h"
#include "treadle/ml/table/totals.h"

namespace treadle::cli {
namespace {

class Predict : public Command {
 public:
  void declare(Flags& flags) override {
    flags.positional("MODEL", model_, "An .apr file that `fit` saved");
    flags.suggest({"FILE"});
    flags.toggle("--probabilities", probabilities_, "Add a column for each class");
    flags.toggle("--keep-columns", keep_columns_, "Add the columns of DATA");
    flags.output("--output", output_, "Write the CSV there, in place of standard output");
    flags.json(json_);
    table_.declare(flags);
  }

  void run() override {
    if (json_ && (keep_columns_ || !output_.empty()))
      throw UsageError("--keep-columns and --output are for CSV, not --json.");
    if (output_.ends_with(".apr") || output_.ends_with(".xlsx")) throw UsageError("--output names a CSV file.");
    require_writable(output_);
    const ml::TableModel model = ml::TableModel::load(model_, table_.options.threads);
    std::vector<std::string> wanted;
    for (const ml::Column& column : model.inputs()) wanted.push_back(column.name);
    Table table = table_.read(std::move(wanted));
    if (!table_.keep_totals) ml::leave_out_totals(table, model.inputs());
    const ml::Predictions predictions =
        model.predict(table, {.conventions = table_.conventions, .probabilities = probabilities_});
    for (const std::string& sentence : table.notes()) note(sentence);

    if (json_) return print_json(predictions.to_json(table.notes()));
    const std::string csv = csv_of(predictions, table);
    output_.empty() ? print(csv) : write_file(output_, csv);
  }

 private:
  std::string csv_of(const ml::Predictions& predictions, const Table& table) const {
    std::vector<std::string> cells = predictions.names;
    if (keep_columns_) cells.insert(cells.end(), table.names().begin(), table.names().end());
    std::string csv = csv_line(cells);
    for (int64_t row = 0; row < predictions.rows(); ++row) {
      cells.clear();
      for (size_t column = 0; column < predictions.names.size(); ++column)
        cells.push_back(predictions.text(row, column));
      for (int64_t column = 0; keep_columns_ && column < table.columns(); ++column)
        cells.emplace_back(table.cell(row, column));
      csv += csv_line(cells);
    }
    return csv;
  }

  TableFlags table_;
  std::string model_;
  std::string output_;
  bool probabilities_ = false;
  bool keep_columns_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_predict() { return std::make_unique<Predict>(); }

}  // namespace treadle::cli
