// What a table's columns and rows are taken for, on both sides of each rule in docs/tables.md.
#include "treadle/ml/table/inference.h"

#include <cmath>

#include "ml/datasets.h"
#include "ml/tables.h"
#include "support/errors.h"
#include "treadle/base/thread_pool.h"
#include "treadle/ml/matrix.h"
#include "treadle/ml/table/identifiers.h"
#include "treadle/ml/table/totals.h"

namespace treadle::testing {
namespace {

using Doubles = std::vector<double>;

ml::Inference infer(Table& table, const ml::InferenceOptions& options = {}) {
  ThreadPool pool(2);
  return ml::infer_columns(table, options, pool);
}

ml::InferredColumn inferred(const Cells& cells, const ml::InferenceOptions& options = {}, char delimiter = ',') {
  Table table = table_with(cells, delimiter);
  return infer(table, options).columns[0];
}

std::string holds(const Cells& cells) { return inferred(cells).description; }

TEST(Columns, AFewWordsAmongNumbersAreMistakesAndManyMakeText) {
  const auto mixed = [](int numbers, int words) { return holds(cycle(numbers, 99) + cycle(words, 99, "w")); };
  EXPECT_EQ(mixed(3, 3), "text, 6 values");
  EXPECT_ERROR(mixed(4, 3), R"(data.csv, line 6, column 1 (v): "w0" stands among numbers.)");
  EXPECT_ERROR(mixed(10, 5), "stands among numbers");
  EXPECT_EQ(mixed(59, 6), "text, 65 values, all but 64 pooled");
  EXPECT_ERROR(mixed(60, 6), "stands among numbers");
  EXPECT_ERROR(holds({"2024-03-05", "2024-03-06", "soon"}), "\"soon\" stands among dates");
  EXPECT_ERROR(holds({"1", "2", "5 million", "many", "3", "4"}), "line 4", "\"5 million\"");
  EXPECT_ERROR(holds({"1", "2", "many", "5 million", "3", "4"}), "line 4", "\"many\"");
  // Reading stops where over a thousand words lead.
  EXPECT_ERROR(holds(cycle(1000, 9, "w") + cycle(10'100, 20)), "stands among numbers");
  EXPECT_EQ(holds(cycle(1001, 9, "w") + cycle(10'100, 20)), "text, 29 values");
}

TEST(Columns, AScaleWithAnOpenEndIsText) {
  const auto scale = [](int count, int kinds, int open) { return holds(cycle(count, kinds) + Cells(open, "3+")); };
  EXPECT_EQ(scale(150, 12, 3), "text, 13 values");
  EXPECT_ERROR(scale(151, 12, 3), "\"3+\" stands among numbers");
  EXPECT_ERROR(scale(150, 13, 3), "\"3+\" stands among numbers");
  EXPECT_ERROR(scale(24, 12, 2), "\"3+\" stands among numbers");
  EXPECT_EQ(holds(cycle(24, 12, "", " months") + Cells{""}), "text, 12 values");
  EXPECT_EQ(holds(cycle(24, 13, "", " months")), "number in months");
  EXPECT_EQ(holds(cycle(4, 2, "", " kg")), "number in kg");
}

TEST(Columns, PaddedDigitsOfOneLengthAreCodes) {
  EXPECT_EQ(holds(Cells(19, "001") + Cells{"12"}), "text, 2 values");
  EXPECT_EQ(holds(Cells{"001"} + Cells(19, "120")), "text, 2 values");
  EXPECT_EQ(holds(Cells(18, "001") + Cells{"12"}), "whole number");
  EXPECT_EQ(holds({"01", "02"}), "whole number");
  EXPECT_EQ(holds({"000", "120"}), "whole number");
  EXPECT_EQ(holds({"0.5", "1.5"}), "number");
}

TEST(Columns, AreDescribedByWhatTheirCellsShow) {
  EXPECT_EQ(holds({"$1,200.50", "3"}), "money in $, thousands separators");
  EXPECT_EQ(holds({"1,5", "3"}), "number, decimal comma");
  EXPECT_EQ(holds({"13/03/2024", "01/02/2024"}), "date, day first");
  EXPECT_EQ(holds({"03/13/2024", "01/02/2024"}), "date, month first");
  EXPECT_EQ(holds({"2024-03-13"}), "date");
  EXPECT_EQ(holds({"x", "x", "NA"}), "text, 1 value");
  EXPECT_EQ(holds({"", "NA"}), "no values");
  EXPECT_EQ(inferred({"15%", "1", "-0.5"}).values, (Doubles{0.15, 1, -0.5}));
  EXPECT_EQ(inferred({"15%", "+1"}).values, (Doubles{0.15, 1}));
  for (const char* bare : {"20", "+20"}) EXPECT_ERROR(holds({"15%", bare, bare}), "line 3", "is not in %");
  EXPECT_ERROR(holds({"1", "1e999"}), "\"1e999\" is not finite");
  EXPECT_EQ(inferred({"1", "-999", "1,000.5"}, {.conventions = {.missing = {"-999"}}}).missing, 1);
}

TEST(Columns, TextIsCodedInOrderAndTheRareIsPooled) {
  const ml::InferredColumn pooled = inferred({"d", "b", "?", "d", "c", "b", "a", "d"}, {.most_categories = 3});
  EXPECT_EQ(pooled.column.labels, (Cells{"a", "b", "d"}));
  EXPECT_TRUE(all_close(pooled.values, {2, 1, NAN, 2, 3, 1, 0, 2}, 0));
  EXPECT_TRUE(pooled.column.has_rest);
  EXPECT_FALSE(inferred({"a", "b", "c"}, {.most_categories = 3}).column.has_rest);
  // These have one length and the same ends.
  EXPECT_EQ(inferred({"abc", "axc", "abc"}).values, (Doubles{0, 1, 0}));

  const ml::InferredColumn flags = inferred({"Yes", "", "no", "TRUE"});
  EXPECT_EQ(flags.column.labels, (Cells{"no", "Yes"}));
  EXPECT_TRUE(all_close(flags.values, {1, NAN, 0, 1}, 0));
  EXPECT_EQ(inferred({"Yes", "no", "TRUE"}, {.text = {"v"}}).description, "text, 3 values");
}

TEST(Columns, AreDroppedOrKeptAsTold) {
  const Cells names = cycle(5, 5, "n");
  EXPECT_EQ(inferred(names).role, ml::Role::identifier);
  EXPECT_EQ(inferred(names, {.keep = {"v"}}).role, ml::Role::feature);
  EXPECT_EQ(inferred({"1", "2", "x", "3"}, {.drop = {"v"}}).role, ml::Role::dropped);
  EXPECT_ERROR(inferred(names, {.target = "v", .drop = {"v"}}), "The target v cannot be dropped.");
  EXPECT_EQ(inferred(cycle(5, 5)).role, ml::Role::identifier);
  EXPECT_EQ(inferred(cycle(5, 5), {.target = "z"}).role, ml::Role::feature) << "Nothing else is left.";
  EXPECT_EQ(inferred(names, {.target = "z"}).role, ml::Role::identifier);
}

TEST(Identifiers, AreKnownByName) {
  for (const char* name : {"id", "ID card", "orderID", "order_no", "Unnamed: 0", "column 1", "#", "Ticket #", "Row"}) {
    EXPECT_TRUE(ml::names_identifier(name)) << name;
  }
  for (const char* name : {"", "%", "paid", "ORDERID", "column 2", "no claims", "row width", "price index"}) {
    EXPECT_FALSE(ml::names_identifier(name)) << name;
  }
}

TEST(Identifiers, DifferInNearlyEveryRow) {
  const auto numbers = [](const char* name, const Doubles& values, int64_t missing = 0, bool whole = true) {
    return ml::is_identifier({{{.name = name}, values}, ml::Role::feature, "", missing, whole}, 0);
  };
  EXPECT_TRUE(numbers("n", {3, 4, 5, 6, 7}));
  EXPECT_FALSE(numbers("n", {3, 4, 5, 6}));
  EXPECT_FALSE(numbers("n", {3, 4, 5, 6, 8}));
  EXPECT_FALSE(numbers("n", {0.5, 1.5, 2.5, 3.5, 4.5}, 0, false));
  for (const char* name : {"x1", "Fiscal year"}) EXPECT_FALSE(numbers(name, {3, 4, 5, 6, 7})) << name;
  EXPECT_TRUE(numbers("id", {9, 8, 7, 6, 5, 4, 3, 2, 1, 1, NAN}, 1));
  EXPECT_FALSE(numbers("id", {8, 7, 6, 5, 4, 3, 2, 1, 1, NAN}, 1));
  const ml::InferredColumn text{{{.kind = ml::ColumnKind::category}, Doubles(22)}, ml::Role::feature, "", 2};
  EXPECT_TRUE(ml::is_identifier(text, 19));
  EXPECT_FALSE(ml::is_identifier(text, 18));
}

/// The first value, and the notes after it.
std::string first_of(Table table, const ml::Conventions& given = {}) {
  const double value = infer(table, {.conventions = given}).columns[0].values[0];
  return ::testing::PrintToString(value) + (table.notes().empty() ? "" : ". " + table.notes()[0]);
}

TEST(Conventions, ADoubtfulNumberFollowsTheDelimiterOrIsAnError) {
  const auto read = [](const char* cell, char delimiter) { return first_of(table_with({cell}, delimiter)); };
  EXPECT_EQ(read("1,234", ','),
            R"(1234. Read "1,234" and the rest of v with a decimal point, since commas part the fields.)");
  EXPECT_EQ(read("1.234", ','), "1.234");
  EXPECT_EQ(read("1.234", '\t'), "1.234");
  EXPECT_EQ(read("1.234 kg", '\t'), "1.234");
  EXPECT_EQ(read("£1.234", '\t'), R"(1.234. Read "£1.234" and the rest of v with a decimal point, as it looks.)");
  EXPECT_TRUE(read("$1.234", ',').starts_with("1.234. Read"));
  EXPECT_TRUE(read("1,234 €", ',').starts_with("1234. Read"));
  EXPECT_ERROR(read("1,234", '\t'), "may have a decimal point or a decimal comma", "--decimal");
  EXPECT_ERROR(read("1.234", ';'), "--decimal");
  EXPECT_ERROR(read("01/02/2024", '\t'), "may have the day first or the month first", "--dates");
}

TEST(Conventions, ComeFromTheUserOrFromOtherColumnsThatAgree) {
  const auto beside = [](const Cells& row) { return first_of(table_of({"u", "v", "w"}, {row}, ';')); };
  EXPECT_EQ(beside({"1.234", "2,5", "13/01/2024"}),
            R"(1234. Read "1.234" and the rest of u with a decimal comma, like the other columns.)");
  EXPECT_EQ(beside({"1.234", "2.5", "01/13/2024"}), "1.234");
  EXPECT_ERROR(beside({"1.234", "2.5", "2,5"}), "no other cell tells which");
  EXPECT_TRUE(beside({"01/02/1970", "01/13/2024", "2.5"}).starts_with("1. Read"));
  EXPECT_TRUE(beside({"01/02/1970", "13/01/2024", "2,5"}).starts_with("31. Read"));
  EXPECT_EQ(first_of(table_with({"1.234"}), {.decimal_comma = true}), "1234");
  EXPECT_ERROR(first_of(table_with({"1.5"}), {.decimal_comma = true}), "\"1.5\" does not have a decimal comma");
  EXPECT_ERROR(first_of(table_with({"01/13/2024"}), {.month_first = false}), "does not have the day first");
  EXPECT_ERROR(first_of(table_with({"2,5", "1.5"})), "\"2,5\" has a decimal comma, but line 3 has a decimal point");
}

TEST(Conventions, ThoseOfTheFittedFileSettleANewOne) {
  const auto read = [](const char* cell, char delimiter, bool comma) {
    Table table = table_with({cell}, delimiter);
    return ml::read_columns(table, {{.name = "v"}}, {}, {.decimal_comma = comma})[0].values[0];
  };
  EXPECT_EQ(read("1.234", ';', true), 1234);
  EXPECT_EQ(read("1,234", ',', true), 1.234);
  EXPECT_EQ(read("1.234", ',', false), 1.234);
  EXPECT_EQ(read("1.5", ';', true), 1.5);
  EXPECT_ERROR(read("1.234", ',', true), "--decimal");
}

TEST(KnownColumns, TakeLabelsAfterATripThroughASpreadsheet) {
  ml::Column column{.name = "v", .kind = ml::ColumnKind::category, .labels = {"02134", "5 kg", "North", "ab", "AB"}};
  const auto read = [&](const Cells& cells, const Doubles& expected) {
    Table table = table_with(cells);
    EXPECT_TRUE(all_close(ml::read_columns(table, {column}, {}, {.missing = {"gone"}})[0].values, expected, 0));
    return table.notes();
  };
  EXPECT_EQ(read({"2134", "NORTH", "AB", "5 KG", "gone", ""}, {0, 2, 4, 1, NAN, NAN}), Cells{});
  EXPECT_EQ(read({"ab", "Ab", "5"}, {3, 5, 5}),
            Cells{R"(data.csv, line 3, column 1 (v): "Ab" is an unseen category, and counts as none of the known )"
                  "ones. The column has 2 such."});
  column.has_rest = true;
  EXPECT_NE(read({"x"}, {5}).at(0).find("one of the rare ones"), std::string::npos);
  column.kind = ml::ColumnKind::boolean;
  read({"0", "1", "no", "Y", "NA"}, {0, 1, 0, 1, NAN});
  EXPECT_ERROR(read({"2"}, {}), "\"2\" is neither true nor false");
  column = {.name = "v", .unit = "%"};
  EXPECT_EQ(read({"1", "-1"}, {1, -1}), Cells{});
  EXPECT_EQ(read({"1", "2", "3"}, {1, 2, 3}).size(), 1U);
  column.unit = "";
  EXPECT_EQ(read({"$2"}, {2}), Cells{});
  column.name = "w";
  EXPECT_ERROR(read({"1"}, {}), "no column \"w\"");
}

TEST(KnownColumns, ADateGivesItsDayMonthAndWeekday) {
  const ml::ColumnValues dates{{.kind = ml::ColumnKind::date}, {19787.5, -0.25, NAN}};  // a Tuesday and a Wednesday
  const ml::ColumnValues numbers{{}, {7, 8, 9}};
  EXPECT_TRUE(all_close(ml::to_doubles(ml::feature_matrix({&dates, &numbers})),
                        {19787.5, 3, 2, 7, -0.25, 12, 3, 8, NAN, NAN, NAN, 9}, 0));
}

/// Rows are written "label|number|number". Gives the labels that stay, and then the start of each note.
std::string without_totals(const Cells& lines, const std::vector<ml::Column>& known = {}) {
  std::vector<Cells> rows;
  for (const std::string& line : lines) {
    Cells& row = rows.emplace_back(1);
    for (const char letter : line) letter == '|' ? void(row.emplace_back()) : row.back().push_back(letter);
  }
  Table table = table_of(cycle(static_cast<int>(rows[0].size()), 9, "c"), rows);
  ml::leave_out_totals(table, known);
  std::string text;
  for (int64_t row = 0; row < table.rows(); ++row) text.append(table.cell(row, 0)).append(" ");
  for (const std::string& note : table.notes()) text += "(" + note.substr(0, 4) + ")";
  return text;
}

const Cells two = {"a|400|1", "b|600|3"};

TEST(Totals, InTheMidstMustSumTheRowsAbove) {
  const auto with = [](const char* row) { return without_totals(two + Cells{row, "c|5|5"}); };
  for (const char* row : {"Total|1000|4", "North total:|1000.9|4", "Sum of all|999,1|4", "Avg|1000|2", "Total|1000|"}) {
    EXPECT_EQ(with(row), "a b c (Left)") << row;
  }
  EXPECT_EQ(with("Total|1001.1|"), "a b Total c (Kept)");
  EXPECT_EQ(with("Total|1000|7"), "a b Total c (Kept)");
  EXPECT_EQ(with("Mean|500|2"), "a b Mean c (Kept)");
  EXPECT_EQ(with("Totally|1000|4"), "a b Totally c ");
  EXPECT_EQ(without_totals({"a|4|1", "Total|4|1", "b|6|3"}), "a Total b (Kept)") << "One row has no sum.";
  EXPECT_EQ(without_totals({"a|4", "b|-4", "Total|0", "c|1"}), "a b Total c (Kept)");
  EXPECT_EQ(without_totals(two + Cells{"Sum|1000|4", "c|1|2", "d|2|5", "Sum|3|7", "Sum|1003|11", "e|1|1"}),
            "a b c d e (Left)");
  EXPECT_EQ(without_totals({"a|x|1", "b|x|2", "c|Total|3", "d|x|4"}), "a b d (Left)");
  EXPECT_EQ(without_totals({"a|x|x|1", "b|x|x|2", "c|x|Total|3", "d|x|x|4"}), "a b c d ");
}

TEST(Totals, AtTheEndNeedOnlyALabelOfTheirOwn) {
  EXPECT_EQ(without_totals(two + Cells{"Grand total|7|7", "Mean|7|7", "Max|7|7"}), "a b (Left)");
  EXPECT_EQ(without_totals(two + Cells{"Max|7|7"}), "a b Max ");
  EXPECT_EQ(without_totals(two + Cells{"Total Recall|7|7"}), "a b Total Recall (Kept)");
  EXPECT_EQ(without_totals(two + Cells{"Total Recall|7|"}), "a b (Left)");
  EXPECT_EQ(without_totals({"a|1", "Total|7"}), "a Total ");
  EXPECT_EQ(without_totals({"a|1", "Sum|7", "Total|9"}), "a Sum (Kept)(Left)");
  EXPECT_EQ(without_totals(two + Cells{"Average|7|7"}, {{.name = "c0", .labels = {"Average"}}}), "a b Average ");
  EXPECT_EQ(without_totals(two + Cells{"Average|7|7"}, {{.name = "c1", .labels = {"Average"}}}), "a b (Left)");
  EXPECT_EQ(without_totals(two + two + Cells{"|2000|8"}), "a b a b (Left)");
  EXPECT_EQ(without_totals(two + two + Cells{"|2000|7"}), "a b a b  ");
  EXPECT_EQ(without_totals(two + Cells{"c|1|1", "|1001|5"}), "a b c  ");
}

TEST(Totals, AWordThatComesAgainAndAgainIsAValue) {
  const auto with = [](int count) { return without_totals(two + Cells{"Avg|1000|4"} + Cells(count, "Avg|7|7")); };
  EXPECT_EQ(with(3), "a b Avg Avg Avg (Kept)(Left)");
  EXPECT_EQ(with(4), "a b Avg Avg Avg Avg Avg ");
}

TEST(Totals, OrUnitsMayStandUnderTheHeader) {
  EXPECT_EQ(without_totals(Cells{"Total|1000|9"} + two), "a b (Left)");
  EXPECT_EQ(without_totals(Cells{"Total|9|9"} + two), "Total a b (Kept)");
  for (const char* units : {"|kg|", "(name)|kg|m", "[name]||16 letters ago.."}) {
    EXPECT_EQ(without_totals(Cells{units, "x|NA|NA"} + two), "x a b (Left)") << units;
  }
  EXPECT_EQ(without_totals(Cells{"name|kg|m"} + two), "name a b ");
  EXPECT_EQ(without_totals(Cells{"(name)||"} + two), "(name) a b ");
  EXPECT_EQ(without_totals(Cells{"(name)|kg|5"} + two), "(name) a b ");
  EXPECT_EQ(without_totals(Cells{"(name)|kg|17 letters ago..."} + two), "(name) a b ");
  EXPECT_EQ(without_totals({"kg", "1", "2"}), "kg 1 2 ");
}

}  // namespace
}  // namespace treadle::testing
