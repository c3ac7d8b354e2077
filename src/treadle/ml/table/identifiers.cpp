#include "treadle/ml/table/identifiers.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <iterator>

#include "treadle/ml/matrix.h"

namespace treadle::ml {
namespace {

constexpr int64_t fewest_rows = 5;  // below that, any column may differ in every row

/// The words of "orderID", "order_id" or "Order ID".
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  unsigned char before = ' ';
  for (const unsigned char letter : name) {
    const bool begins = std::isalnum(before) == 0 || (std::islower(before) != 0 && std::isupper(letter) != 0);
    if (std::isalnum(letter) != 0)
      (begins ? words.emplace_back() : words.back()) += static_cast<char>(std::tolower(letter));
    before = letter;
  }
  return words;
}

bool is_among(const std::string& word, std::initializer_list<std::string_view> known) {
  return std::ranges::find(known, word) != known.end();
}

/// A time or a variable such as x1 may go up by one in each row too.
bool names_quantity(std::string_view name) {
  return std::ranges::any_of(words_of(name), [](const std::string& word) {
    const std::string stem = word.substr(0, word.find_first_of("0123456789"));
    return is_among(stem, {"x", "t", "feature", "age", "year", "month", "week", "day", "hour", "time", "step"});
  });
}

bool counts_rows(const std::vector<double>& values) {
  return std::ranges::adjacent_find(values, [](double before, double value) { return value != before + 1; }) ==
         values.end();
}

}  // namespace

bool names_identifier(std::string_view name) {
  const std::vector<std::string> words = words_of(name);
  if (words.empty() || name.ends_with('#')) return name.ends_with('#');
  return is_among(words.front(), {"id", "unnamed"}) || name == "column 1" ||
         is_among(words.back(), {"id", "uuid", "guid", "key", "no", "nr", "number", "rowid", "userid", "customerid"}) ||
         (words.size() == 1 && is_among(words[0], {"index", "idx", "row", "serial"}));
}

bool is_identifier(const InferredColumn& column, int64_t distinct_texts) {
  const int64_t present = std::ssize(column.values) - column.missing;
  if (present < fewest_rows) return false;
  if (column.column.kind == ColumnKind::category) return distinct_texts * 20 >= present * 19;
  if (!column.is_whole) return false;
  if (counts_rows(column.values) && !names_quantity(column.column.name)) return true;
  if (!names_identifier(column.column.name)) return false;
  std::vector<double> numbers;
  std::ranges::copy_if(column.values, std::back_inserter(numbers), [](double value) { return !std::isnan(value); });
  return std::ssize(distinct(numbers)) * 10 >= present * 9;
}

}  // namespace treadle::ml
