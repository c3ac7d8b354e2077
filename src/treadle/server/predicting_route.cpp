// Predictions of classic models, for rows that are given by column name.
#include "treadle/base/format.h"
#include "treadle/io/file_names.h"
#include "treadle/ml/table/table_model.h"
#include "treadle/server/routes.h"

namespace treadle::server {
namespace {

constexpr size_t most_rows = 10'000;

/// A string is read as a file's cell would be, and a number as a workbook's.
io::Grid::Cell store(io::Grid& grid, const Json& value, const std::string& path) {
  if (value.is_null()) return {};
  if (value.is_bool()) return grid.store(value.boolean() ? "true" : "false");
  if (value.is_number()) return grid.store(value.dump(), true);
  if (value.is_string()) return grid.store(value.string());
  fail(ErrorKind::invalid_argument, "{} must be a number, a string, a boolean or null.", path);
}

/// A column that a row leaves out is an error, since its name may only be misspelled.
Table table_of(const Json::Array& rows, const std::vector<ml::Column>& columns) {
  io::Grid grid = {.source = "The request", .unit = "row"};
  std::vector<std::string> names;
  for (const ml::Column& column : columns) names.push_back(column.name);
  for (const Json& row : rows) {
    const std::string path = formatted("rows[{}]", grid.rows.size());
    const Json::Object& members = row.object(path);
    std::vector<std::string> keys;
    for (const auto& [key, value] : members) keys.push_back(key);
    const Table given(io::Grid(), std::move(keys));
    grid.rows.push_back({.first = static_cast<uint32_t>(grid.cells.size()),
                         .count = static_cast<uint32_t>(names.size()),
                         .line = static_cast<uint32_t>(grid.rows.size() + 1)});
    for (const std::string& name : names) {
      const std::optional<int64_t> member = given.find(name);
      if (!member) {
        fail(ErrorKind::invalid_argument, "{} lacks \"{}\". Give null for a missing value.", path, io::printable(name));
      }
      grid.cells.push_back(store(grid, members[*member].second, formatted("{}.{}", path, io::printable(name))));
    }
  }
  return {std::move(grid), std::move(names)};
}

}  // namespace

void predict(const RouteInput& input) {
  Fields& request = input.request;
  if (request.find("rows") == nullptr) request.reject("rows", R"(is missing. Send {"rows": [{"COLUMN": VALUE}]}.)");
  const Json::Array& rows = request.at("rows").array("rows");
  if (rows.size() > most_rows) {
    fail(ErrorKind::limit, "The request has {} rows, but the limit is {}.", rows.size(), most_rows);
  }
  ml::PredictOptions options = {.probabilities = request.flag("probabilities").value_or(false)};
  if (const auto word = request.word("decimal", {"point", "comma"}))
    options.conventions.decimal_comma = word == "comma";
  if (const auto word = request.word("dates", {"dmy", "mdy"})) options.conventions.month_first = word == "mdy";
  ServedModel& model = input.model(Skill::predicting);
  const std::shared_ptr<void> place = model.reserve(1, input.services.options.max_queue);

  Table table = table_of(rows, model.table_model().inputs());
  const ml::Predictions predictions = model.table_model().predict(table, options);
  Json answer = predictions.to_json(table.notes());
  answer.set("model", model.name());
  input.respond(answer);
}

}  // namespace treadle::server
