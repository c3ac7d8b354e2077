// What the text of one cell can mean. Where conventions differ, it gives each reading, and the column decides.
#pragma once

#include <optional>
#include <string_view>

namespace treadle::ml {

/// A value under each of two conventions, where it has one.
struct Readings {
  std::optional<double> first;   // with a decimal point; or with the day first
  std::optional<double> second;  // with a decimal comma; or with the month first
  std::string_view unit;         // a currency, "%", a measure such as "kg", or any word after a space
  bool is_grouped = false;       // it has thousands separators under every reading

  bool any() const { return first || second; }
};

/// "-1.5e3", "1,234.50", "1.234,50 €", "(12)", "15%". A percentage becomes a fraction. Infinity is a number.
Readings read_number(std::string_view text);
bool is_currency(std::string_view unit);
/// Any but a mere word.
bool is_known_unit(std::string_view unit);

/// Days since 1970, with the time of day as a fraction: "2024-03-05T14:30", "5/3/2024", "5 Mar 2024", "March 5, 2024".
Readings read_date(std::string_view text);

/// "true", "No", "Y", "wahr", ...
std::optional<bool> read_boolean(std::string_view text);

/// "", "NA", "null", "#N/A", "?", "-", ...
bool means_missing(std::string_view text);
/// The words among those that may as well be a label: "none", "missing", ...
bool is_plain_word(std::string_view text);

/// Whether `text` is `lower`, in any case.
bool is_word(std::string_view text, std::string_view lower);

}  // namespace treadle::ml
