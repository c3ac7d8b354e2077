#include "treadle/ml/options.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"

namespace treadle::ml {
namespace {

template <class T>
std::optional<T> parse_whole_text(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

template <class T>
std::optional<T> parse_in_range(std::string_view text, const Range& range) {
  const std::optional<T> value = parse_whole_text<T>(text);
  if (!value) return std::nullopt;
  const auto number = static_cast<double>(*value);
  const bool high_enough = range.above_low ? number > range.low : number >= range.low;
  return std::isfinite(number) && high_enough && number <= range.high ? value : std::nullopt;
}

template <class T>
std::string describe(const Range& range) {
  std::string text = std::integral<T> ? "a whole number" : "a number";
  const bool has_low = std::isfinite(range.low);
  if (has_low) text += formatted(" {} {}", range.above_low ? "above" : "of at least", range.low);
  if (std::isfinite(range.high)) text += formatted(" {} at most {}", has_low ? "and" : "of", range.high);
  return text;
}

}  // namespace

std::optional<double> parse_number(std::string_view text) { return parse_in_range<double>(text, {}); }

std::optional<std::vector<double>> parse_numbers(std::string_view text) {
  if ((text.starts_with('(') && text.ends_with(')')) || (text.starts_with('[') && text.ends_with(']'))) {
    text = text.substr(1, text.size() - 2);
  }
  std::vector<double> numbers;
  while (!text.empty()) {
    const size_t end = std::min(text.find(','), text.size());
    const std::optional<double> number = parse_number(text.substr(0, end));
    if (!number) return std::nullopt;
    numbers.push_back(*number);
    text.remove_prefix(std::min(text.find_first_not_of(' ', end + 1), text.size()));
  }
  return numbers;
}

std::string number_text(double value) { return formatted("{}", value); }

std::string numbers_text(const std::vector<double>& values) {
  std::string text;
  for (const double value : values) text += (text.empty() ? "" : ",") + number_text(value);
  return text;
}

std::string listed(const std::vector<std::string>& words) { return joined(words, ", "); }

void OptionList::add(Option option) { options_.push_back(std::move(option)); }

void OptionList::add(std::string name, bool& field) {
  add({std::move(name), "true or false", [&field] { return field ? "true" : "false"; },
       [&field](std::string_view text) {
         if (text != "true" && text != "false" && text != "1" && text != "0") return false;
         field = text == "true" || text == "1";
         return true;
       }});
}

template <class T>
void OptionList::add(std::string name, T& field, Range range) {
  add({std::move(name), describe<T>(range), [&field] { return formatted("{}", field); },
       [&field, range](std::string_view text) {
         const std::optional<T> value = parse_in_range<T>(text, range);
         if (value) field = *value;
         return value.has_value();
       }});
}

template <class T>
void OptionList::add(std::string name, std::optional<T>& field, Range range, std::string absent) {
  add({std::move(name), describe<T>(range) + ", or " + absent,
       [&field, absent] { return field ? formatted("{}", *field) : absent; },
       [&field, range, absent](std::string_view text) {
         const std::optional<T> value = parse_in_range<T>(text, range);
         if (!value && text != absent) return false;
         field = value;
         return true;
       }});
}

template void OptionList::add(std::string, int&, Range);
template void OptionList::add(std::string, int64_t&, Range);
template void OptionList::add(std::string, uint64_t&, Range);
template void OptionList::add(std::string, double&, Range);
template void OptionList::add(std::string, std::optional<int>&, Range, std::string);
template void OptionList::add(std::string, std::optional<int64_t>&, Range, std::string);
template void OptionList::add(std::string, std::optional<double>&, Range, std::string);

void OptionList::add_seed(uint64_t& field) { add("random_state", field, Range::at_least(0)); }

void OptionList::add_choice(std::string name, std::vector<std::string> words, std::function<size_t()> get,
                            std::function<void(size_t)> set) {
  add({std::move(name), "one of " + listed(words),
       [words, get = std::move(get)] { return get() < words.size() ? words[get()] : std::to_string(get()); },
       [words, set = std::move(set)](std::string_view text) {
         const auto word = std::ranges::find(words, text);
         if (word != words.end()) set(word - words.begin());
         return word != words.end();
       }});
}

Settings OptionList::settings() const {
  Settings settings;
  for (const Option& option : options_) settings.emplace_back(option.name, option.get());
  return settings;
}

void OptionList::set(std::string_view name, std::string_view value) const {
  const auto option = std::ranges::find(options_, name, &Option::name);
  if (option == options_.end()) {
    std::vector<std::string> names;
    for (const Option& known : options_) names.push_back(known.name);
    fail(ErrorKind::invalid_argument, "{} has no option \"{}\". Its options are: {}.", owner_, name,
         names.empty() ? "none" : listed(names));
  }
  if (!option->set(lower_case(value))) {
    fail(ErrorKind::invalid_argument, "{}: {} must be {}, not \"{}\".", owner_, name, option->expected, value);
  }
}

void OptionList::check() const {
  for (const Option& option : options_) set(option.name, option.get());
}

}  // namespace treadle::ml
