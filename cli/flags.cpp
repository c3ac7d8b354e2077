#include "flags.h"

#include <algorithm>
#include <charconv>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/base/utf8.h"

namespace treadle::cli {
namespace {

template <class Number>
Number parse_number(std::string_view text, Range<Number> range, std::string_view what, std::string_view kind) {
  const std::string_view digits = text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text;
  Number value{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  const bool in_range = value >= range.least && value <= range.most;  // false for NaN
  if (error != std::errc() || end != digits.data() + digits.size() || !in_range) {
    throw UsageError(
        formatted("{} must be {} from {} to {}, but is \"{}\".", what, kind, range.least, range.most, text));
  }
  return value;
}

std::function<void(const std::string&)> set_unless_empty(std::string& target, const std::string& name) {
  return [&target, name](const std::string& value) {
    if (value.empty()) throw UsageError(formatted("{} must not be empty.", name));
    target = value;
  };
}

}  // namespace

int64_t parse_integer(std::string_view text, Range<int64_t> range, std::string_view what) {
  return parse_number(text, range, what, "a whole number");
}

double parse_real(std::string_view text, Range<double> range, std::string_view what) {
  return parse_number(text, range, what, "a number");
}

uint64_t parse_size(std::string_view text, std::string_view what) {
  double bytes = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), bytes, std::chars_format::fixed);
  std::string unit = lower_case(std::string(end, text.data() + text.size()));
  if (unit.starts_with(' ')) unit.erase(0, 1);
  const size_t power = unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(unit[0]);
  if (power != std::string_view::npos) {
    bytes *= static_cast<double>(uint64_t{1024} << (10 * power));
    unit.erase(0, unit.ends_with("ib") ? 2 : 1);
  }
  if (error != std::errc() || !(unit.empty() || unit == "b") || !(bytes >= 1 && bytes < 0x1p62)) {
    throw UsageError(formatted("{} must be a size such as 512M or 4GiB, but is \"{}\".", what, text));
  }
  return static_cast<uint64_t>(bytes);
}

void require_choice(std::string_view text, const std::vector<std::string>& choices, std::string_view what) {
  if (std::ranges::find(choices, text) != choices.end()) return;
  throw UsageError(formatted("{} must be one of {}, but is \"{}\".", what, joined(choices, ", "), text));
}

std::vector<std::string_view> split_list(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  std::vector<std::string_view> parts;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find(',', begin), text.size());
    std::string_view part = text.substr(begin, end - begin);
    part.remove_prefix(std::min(part.find_first_not_of(spaces), part.size()));
    parts.push_back(part.substr(0, part.find_last_not_of(spaces) + 1));
    begin = end + 1;
  }
  return parts;
}

void Flags::add(Flag flag) {
  flag.group = group_;
  flags_.push_back(std::move(flag));
}

void Flags::positional(const std::string& name, std::string& target, const std::string& help) {
  add({.kind = Flag::Kind::positional, .name = name, .help = help, .set = set_unless_empty(target, name)});
}

void Flags::toggle(const std::string& name, bool& target, const std::string& help) {
  add({.kind = Flag::Kind::toggle, .name = name, .help = help, .set = [&target](const std::string&) {
         target = true;
       }});
}

void Flags::text(const std::string& name, std::optional<std::string>& target, const std::string& help) {
  const auto set = [&target, name](const std::string& value) {
    require_utf8(value, name);
    target = value;
  };
  add({.name = name, .value_name = "TEXT", .help = help, .set = set});
}

void Flags::path(const std::string& name, std::string& target, const std::string& help) {
  add({.name = name, .value_name = "FILE", .help = help, .set = set_unless_empty(target, name)});
}

void Flags::output(const std::string& name, std::string& target, const std::string& help) {
  path(name, target, help);
  flags_.back().is_output = true;
}

void Flags::size(const std::string& name, uint64_t& target, const std::string& help) {
  const auto set = [&target, name](const std::string& value) { target = parse_size(value, name); };
  add({.name = name, .value_name = "SIZE", .help = help, .set = set});
}

void Flags::list(const std::string& name, const std::string& value_name, std::vector<std::string>& target,
                 const std::string& help) {
  const auto set = [&target, name](const std::string& value) { set_unless_empty(target.emplace_back(), name)(value); };
  add({.name = name, .value_name = value_name, .help = help + "; may be repeated", .set = set});
}

void Flags::choice(const std::string& name, std::string& target, const std::vector<std::string>& choices,
                   const std::string& help) {
  const auto set = [&target, choices, name](const std::string& value) {
    target = lower_case(value);
    require_choice(target, choices, name);
  };
  add({.name = name, .value_name = joined(choices, "|"), .help = help, .set = set});
}

void Flags::model(std::string& target) {
  positional("MODEL", target, "A .gguf or .apr file, a Hugging Face folder, or a hub name: owner/repo[:quantization]");
}

void Flags::json(bool& target) { toggle("--json", target, "Print the result as one JSON value"); }

}  // namespace treadle::cli
