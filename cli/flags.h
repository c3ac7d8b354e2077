#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace treadle::cli {

/// The command line is wrong. It ends the program with status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class Number>
struct Range {
  Number least = 0;
  Number most = std::numeric_limits<int32_t>::max();
};

/// Each takes the whole of `text` or throws a UsageError that begins with `what`.
int64_t parse_integer(std::string_view text, Range<int64_t> range, std::string_view what);
double parse_real(std::string_view text, Range<double> range, std::string_view what);
/// Bytes, as in "512M", "1.5GiB" or "4096". K, M, G and T are powers of 1,024, however they are spelled.
uint64_t parse_size(std::string_view text, std::string_view what);
void require_choice(std::string_view text, const std::vector<std::string>& choices, std::string_view what);

/// The comma-separated parts of a value, without the spaces around them.
std::vector<std::string_view> split_list(std::string_view text);

struct Flag {
  enum class Kind {
    positional,      // required
    positionals,     // one or more
    toggle,          // --name
    value,           // --name VALUE
    optional_value,  // --name or --name=VALUE
  };

  Kind kind = Kind::value;
  std::string name;
  std::string value_name;
  std::string help;
  /// Called for each use, in order. The value is empty where none was given.
  std::function<void(const std::string&)> set;
  std::string group;
  /// For shell completion, where `value_name` does not say it: words, or FILE, DIR, MODEL or DOWNLOADED.
  std::vector<std::string> suggestions;
  bool is_output = false;  // it names a file to write
};

/// One use of a flag.
struct Argument {
  const Flag* flag = nullptr;
  std::string value;
};

/// What a command accepts. Each target must outlive parsing, and keeps its value unless its flag is given.
class Flags {
 public:
  /// The heading in --help of the flags declared from here on.
  void group(std::string heading) { group_ = std::move(heading); }
  void add(Flag flag);
  /// Sets the `suggestions` of the flag declared last.
  void suggest(std::vector<std::string> words) { flags_.back().suggestions = std::move(words); }

  void positional(const std::string& name, std::string& target, const std::string& help);
  void toggle(const std::string& name, bool& target, const std::string& help);
  void text(const std::string& name, std::optional<std::string>& target, const std::string& help);
  void path(const std::string& name, std::string& target, const std::string& help);
  /// A file to write, which no other argument may name.
  void output(const std::string& name, std::string& target, const std::string& help);
  void size(const std::string& name, uint64_t& target, const std::string& help);
  /// A flag that may be repeated.
  void list(const std::string& name, const std::string& value_name, std::vector<std::string>& target,
            const std::string& help);
  void choice(const std::string& name, std::string& target, const std::vector<std::string>& choices,
              const std::string& help);

  template <class Target>
  void integer(const std::string& name, Target& target, Range<int64_t> range, const std::string& help) {
    add({.name = name, .value_name = "N", .help = help, .set = [&target, range, name](const std::string& value) {
           target = parse_integer(value, range, name);
         }});
  }

  template <class Target>
  void real(const std::string& name, Target& target, Range<double> range, const std::string& help) {
    add({.name = name, .value_name = "X", .help = help, .set = [&target, range, name](const std::string& value) {
           target = parse_real(value, range, name);
         }});
  }

  /// The MODEL argument, and --json.
  void model(std::string& target);
  void json(bool& target);

  const std::vector<Flag>& all() const { return flags_; }

 private:
  std::vector<Flag> flags_;
  std::string group_ = "Options";
};

}  // namespace treadle::cli
