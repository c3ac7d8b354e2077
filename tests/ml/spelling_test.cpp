#include "treadle/ml/table/spelling.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <random>

#include "treadle/ml/table/scan.h"

namespace treadle::ml {
namespace {

struct Case {
  std::string_view text;
  std::optional<double> first;
  std::optional<double> second;
};

constexpr std::nullopt_t none = std::nullopt;

void expect_readings(Readings (*read)(std::string_view), std::initializer_list<Case> cases) {
  for (const Case& one : cases) {
    EXPECT_EQ(read(one.text).first, one.first) << one.text;
    EXPECT_EQ(read(one.text).second, one.second) << one.text;
  }
}

TEST(Spelling, NumbersHaveAReadingForEachDecimalMark) {
  expect_readings(read_number, {{"12", 12, 12},
                                {"1.5", 1.5, none},
                                {"1,5", none, 1.5},
                                {"1.234", 1.234, 1234},
                                {"0,234", none, 0.234},
                                {"1,234.5", 1234.5, none},
                                {"-1.234.567,25 €", none, -1234567.25},
                                {"1\u202F234,5", none, 1234.5},
                                {"CHF 1'234.50", 1234.5, none},
                                {"12,34,567", 1234567, none},
                                {"($1,200.10)", -1200.1, none},
                                {"$-5", -5, -5},
                                {"\u22125", -5, -5},
                                {"5-", -5, -5},
                                {"-1,200.5 dollars", -1200.5, none},
                                {"$ -", 0, 0},
                                {"12,5 kg", none, 12.5},
                                {"+.5", 0.5, none},
                                {"15.3 %", 0.153, none},
                                {"1,5E+03", none, 1500},
                                {"=\"007\"", 7, 7}});
  for (const char* text :
       {"", "-", "$", ".", "1.2.3", "12 34", "--5", "five cats", "1e", "0x10", "2024-03-05", "()", "1,23,4"}) {
    EXPECT_FALSE(read_number(text).any()) << text;
  }
}

TEST(Spelling, PlainNumbersHaveTheBitsThatStrtodGives) {
  std::mt19937 random(1);
  io::Grid grid;
  for (uint32_t row = 0; row < 20'000; ++row) {
    std::string text = random() % 2 == 0 ? "-" : "";
    for (size_t digit = random() % 10; digit < 10; ++digit) text += static_cast<char>('0' + random() % 10);
    text += random() % 4 > 0 ? "." : "";
    for (size_t digit = random() % 11; digit < 10; ++digit) text += static_cast<char>('0' + random() % 10);
    grid.cells.push_back(grid.store(text, true));
    grid.end_row(row, row + 1);
  }
  const Table table(std::move(grid), std::vector<std::string>{"x"});
  const Scan scan = scan_column(table, 0, {}, {});
  for (int64_t row = 0; row < table.rows(); ++row) {
    ASSERT_EQ(scan.values[row], std::strtod(std::string(table.cell(row, 0)).c_str(), nullptr)) << table.cell(row, 0);
  }
}

TEST(Spelling, NumbersEndWhereDoublesDo) {
  expect_readings(read_number, {{"1e999", INFINITY, INFINITY},
                                {"1e-999", 0, 0},
                                {"Infinity", INFINITY, INFINITY},
                                {"∞", INFINITY, INFINITY},
                                {"'12", 12, 12},
                                {"(5)", -5, -5},
                                {"5 $", 5, 5},
                                {"123,456", 123.456e3, 123.456},
                                {"1234,567", none, 1234.567},
                                {"1,2345,678", none, none},
                                {",123", none, 0.123},
                                {"1e1000", none, none},
                                {"1e-1000", none, none},
                                {"+(5)", none, none},
                                {"(5", none, none},
                                {"5)", none, none},
                                {"=\"5", none, none},
                                {"- kg", none, none}});
  EXPECT_EQ(read_number(std::string(400, '0')).first, 0);
  EXPECT_FALSE(read_number(std::string(401, '0')).any());
  EXPECT_TRUE(read_number("1 234").is_grouped);
  EXPECT_FALSE(read_number("1,234").is_grouped);
  EXPECT_TRUE(means_missing("Undefined"));
  EXPECT_TRUE(is_word("AZ", "az"));
}

// The counts are from Python's datetime: 5 March 2024 is day 19,787, and 3 May is day 19,846.
TEST(Spelling, DatesHaveAReadingForEachOrder) {
  expect_readings(read_date, {{"2024-03-05", 19787, 19787},
                              {"2024/3/5", 19787, 19787},
                              {"05/03/2024", 19787, 19846},
                              {"3-5-24", 19846, 19787},
                              {"13/03/2024", 19795, none},
                              {"05.03.2024", 19787, 19787},
                              {"5-Mar-24", 19787, 19787},
                              {"Tuesday, March 5th, 2024", 19787, 19787},
                              {"2024-03", 19783, 19783},
                              {"2024-03-05T12:00:00Z", 19787.5, 19787.5},
                              {"2024-03-05 20:00:00.000+02:00", 19787.75, 19787.75},
                              {"3/13/2024 12:00 AM", none, 19795},
                              {"1969-12-31 6:00 pm", -0.25, -0.25}});
  for (const char* text :
       {"", "2023-02-29", "13/13/2024", "1.2.10", "12:30", "March", "10-20", "2024-03-05 x", "1/2"}) {
    EXPECT_FALSE(read_date(text).any()) << text;
  }
}

TEST(Spelling, EachPartOfADateHasItsRange) {
  const std::pair<const char*, double> dates[] = {{"1 Jan 69", -365},
                                                  {"1 Jan 68", 35794},
                                                  {"1000-01-01", -354285},
                                                  {"Jan 1970", 0},
                                                  {"Mar 5 2024", 19787},
                                                  {"2024 Mar 5", 19787},
                                                  {"5.3.2024", 19787},
                                                  {"05.03.24", 19787},
                                                  {"1970-01-01 24:00", 1},
                                                  {"1970-01-01 12:00 GMT", 0.5},
                                                  {"1970-01-01 23:59:60,25 UTC", 86400.25 / 86400},
                                                  {"1970-01-01T00:00-0530", 5.5 / 24},
                                                  {"1970-01-01T00:00+03", -0.125},
                                                  {"1970-01-01T00:00-23:59", 1439.0 / 1440}};
  for (const auto& [text, days] : dates) EXPECT_DOUBLE_EQ(read_date(text).first.value_or(NAN), days) << text;
  for (const char* text :
       {"0999-01-01", "1/1/197", "1/001/1970", "1970/1/001", "1970-00-01", "1970-01-0x", "1970/01", "1970-1", "Ja 1970",
        "Jan 70", "Jan Feb 1970", "1/1-1970", "1 1 1970", "1,1,1970", "5.03.24", "Mon1/1/1970"}) {
    EXPECT_FALSE(read_date(text).any()) << text;
  }
  for (const char* time : {"25:00", "1:60", "1:5", "1:00:61", "13:00 pm", "12", ":00", "1:00 CET", "1:00+1", "1:00+01x",
                           "1:00 0100", "1:00+24:00", "1:00+01:60", "1:00+01:5"}) {
    EXPECT_FALSE(read_date(std::string("1970-01-01 ") + time).any()) << time;
  }
}

}  // namespace
}  // namespace treadle::ml
