// An estimator's options as text, under scikit-learn's names.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace treadle::ml {

/// Names and values, as in {{"C", "10"}, {"max_iter", "500"}}.
using Settings = std::vector<std::pair<std::string, std::string>>;

/// The finite numbers that an option may be.
struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool above_low = false;  // `low` itself is not allowed

  static Range at_least(double low) { return {.low = low}; }
  static Range above(double low) { return {.low = low, .above_low = true}; }
};

/// The number that all of `text` spells, if it is finite.
std::optional<double> parse_number(std::string_view text);
/// Those of "1,2", "(1, 2)" or "[1, 2]".
std::optional<std::vector<double>> parse_numbers(std::string_view text);
/// The shortest text that `parse_number` reads back exactly.
std::string number_text(double value);
std::string numbers_text(const std::vector<double>& values);
/// "a, b, c"
std::string listed(const std::vector<std::string>& words);

/// Ties names to the fields of an options struct, which must outlive it.
class OptionList {
 public:
  struct Option {
    std::string name;
    std::string expected;  // ends the sentence "NAME must be ..."
    std::function<std::string()> get;
    std::function<bool(std::string_view)> set;  // false, and no change, for a bad value
  };

  /// Errors begin with `owner`.
  explicit OptionList(std::string owner) : owner_(std::move(owner)) {}

  /// An option of any other form.
  void add(Option option);
  void add(std::string name, bool& field);
  /// `T` is int, int64_t, uint64_t or double.
  template <class T>
  void add(std::string name, T& field, Range range);
  /// `absent` is the word for no value.
  template <class T>
  void add(std::string name, std::optional<T>& field, Range range, std::string absent = "none");
  /// An enum whose values, from 0, are spelled `words`.
  template <class Enum>
    requires std::is_enum_v<Enum>
  void add(std::string name, Enum& field, std::vector<std::string> words) {
    add_choice(
        std::move(name), std::move(words), [&field] { return static_cast<size_t>(field); },
        [&field](size_t index) { field = static_cast<Enum>(index); });
  }
  /// `random_state`
  void add_seed(uint64_t& field);

  const std::vector<Option>& options() const { return options_; }
  Settings settings() const;
  /// Words may be in any case, so Python's `None` and `True` work. An error lists the valid names, or the valid values.
  void set(std::string_view name, std::string_view value) const;
  /// Applies the checks of `set` to the values that the fields have now.
  void check() const;

 private:
  void add_choice(std::string name, std::vector<std::string> words, std::function<size_t()> get,
                  std::function<void(size_t)> set);

  std::string owner_;
  std::vector<Option> options_;
};

}  // namespace treadle::ml
