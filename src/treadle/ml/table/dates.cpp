#include <algorithm>
#include <chrono>

#include "treadle/ml/table/spelling.h"

namespace treadle::ml {
namespace {

constexpr std::string_view months[] = {"january", "february", "march",     "april",   "may",      "june",
                                       "july",    "august",   "september", "october", "november", "december"};
constexpr std::string_view weekdays[] = {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_letter(char letter) { return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z'; }

/// The place from 1 of the name that `word` is or shortens, or 0.
template <size_t Count>
int place_among(std::string_view word, const std::string_view (&names)[Count]) {
  for (size_t i = 0; i < Count && word.size() >= 3; ++i) {
    if (is_word(word, names[i].substr(0, word.size()))) return static_cast<int>(i) + 1;
  }
  return 0;
}

struct Part {
  int value = 0;
  size_t digits = 0;  // 0 for a month's name
};

class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool done() const { return rest_.empty(); }
  bool take(char mark) {
    return !take_run([mark](char letter) { return letter == mark; }, 1).empty();
  }
  std::string_view word() { return take_run(is_letter, SIZE_MAX); }
  std::string_view marks() {
    return take_run([](char letter) { return std::string_view(" ,./-").find(letter) != std::string_view::npos; }, 2);
  }
  Part number(size_t most_digits) {
    Part part;
    for (const char digit : take_run(is_digit, most_digits)) part = {part.value * 10 + digit - '0', part.digits + 1};
    return part;
  }

  /// A number, perhaps an ordinal, or a month's name. Its value is -1 for anything else.
  Part date_part() {
    Part part = number(4);
    if (part.digits == 0) {
      const int month = place_among(word(), months);
      return {month > 0 ? month : -1, 0};
    }
    for (const std::string_view ending : {"st", "nd", "rd", "th"}) {
      if (rest_.starts_with(ending)) rest_.remove_prefix(2);
    }
    return part;
  }

 private:
  template <class Test>
  std::string_view take_run(Test test, size_t most) {
    const std::string_view run =
        rest_.substr(0, std::min<size_t>(std::ranges::find_if_not(rest_, test) - rest_.begin(), most));
    rest_.remove_prefix(run.size());
    return run;
  }

  std::string_view rest_;
};

/// Seconds east of Greenwich, from "+02:00" or "-0530".
std::optional<int> read_offset(Scanner& text) {
  if (text.done()) return 0;
  const int sign = text.take('-') ? -1 : text.take('+') ? 1 : 0;
  const Part hours = text.number(2);
  text.take(':');
  const Part minutes = text.number(2);
  if (sign == 0 || hours.digits != 2 || minutes.digits == 1 || !text.done()) return std::nullopt;
  if (hours.value > 23 || minutes.value > 59) return std::nullopt;
  return sign * (hours.value * 3600 + minutes.value * 60);
}

/// Seconds from midnight in Greenwich, for all that follows a date.
std::optional<double> read_time(Scanner& text) {
  if (text.done()) return 0;
  if (!text.take('T') && text.marks().empty()) return std::nullopt;
  Part hours = text.number(2);
  if (hours.digits == 0 || !text.take(':')) return std::nullopt;
  const Part minutes = text.number(2);
  double seconds = text.take(':') ? text.number(2).value : 0;
  if (text.take('.') || text.take(',')) {
    double weight = 1;
    for (Part digit = text.number(1); digit.digits > 0; digit = text.number(1)) seconds += digit.value * (weight /= 10);
  }
  text.take(' ');
  const std::string_view word = text.word();
  if (is_word(word, "am") || is_word(word, "pm")) {
    if (hours.value > 12) return std::nullopt;
    hours.value = hours.value % 12 + (is_word(word, "pm") ? 12 : 0);
  } else if (!word.empty() && word != "Z" && word != "UTC" && word != "GMT") {
    return std::nullopt;
  }
  const std::optional<int> offset = read_offset(text);
  if (!offset || hours.value > 24 || minutes.digits != 2 || minutes.value > 59 || seconds >= 61) return std::nullopt;
  return hours.value * 3600 + minutes.value * 60 + seconds - *offset;
}

std::optional<double> days_of(Part year, Part month, Part day, double seconds) {
  namespace time = std::chrono;
  if ((year.digits != 2 && year.digits != 4) || month.digits > 2 || day.digits == 0 || day.digits > 2 ||
      month.value < 1) {
    return std::nullopt;
  }
  if (year.digits == 2) year.value += year.value < 69 ? 2000 : 1900;  // as POSIX reads them
  const time::year_month_day date(time::year(year.value), time::month(month.value), time::day(day.value));
  if (!date.ok() || year.value < 1000) return std::nullopt;
  return static_cast<double>(time::sys_days(date).time_since_epoch().count()) + seconds / 86400;
}

Readings either_way(std::optional<double> days) { return {.first = days, .second = days}; }

/// The commonest form, "2024-03-05", without the scanner's branches.
std::optional<double> read_iso_day(std::string_view text) {
  if (text.size() != 10 || text[4] != '-' || text[7] != '-') return std::nullopt;
  bool all_digits = true;
  const auto part = [&](size_t at, size_t digits) {
    Part result = {.digits = digits};
    for (const char letter : text.substr(at, digits)) {
      all_digits &= is_digit(letter);
      result.value = result.value * 10 + letter - '0';
    }
    return result;
  };
  const std::optional<double> days = days_of(part(0, 4), part(5, 2), part(8, 2), 0);
  return all_digits ? days : std::nullopt;
}

/// "2024-03" and "Mar 2024" stand for the month's first day.
Readings read_month(Part first, std::string_view mark, Part second) {
  constexpr Part day = {1, 1};
  if (first.digits == 4 && second.digits == 2 && mark == "-") return either_way(days_of(first, second, day, 0));
  return either_way(first.digits == 0 && second.digits == 4 ? days_of(second, first, day, 0) : std::nullopt);
}

}  // namespace

Readings read_date(std::string_view text) {
  if (const std::optional<double> days = read_iso_day(text)) return either_way(days);
  Scanner scanner(text);
  if (Scanner named = scanner; place_among(named.word(), weekdays) > 0 && !named.marks().empty()) scanner = named;
  const Part a = scanner.date_part();
  const std::string_view mark = scanner.marks();
  const Part b = scanner.date_part();
  if (a.value < 0 || b.value < 0 || mark.empty()) return {};
  if (scanner.done()) return read_month(a, mark, b);
  const std::string_view second_mark = scanner.marks();
  const Part c = scanner.date_part();
  const std::optional<double> seconds = read_time(scanner);
  if (!seconds || second_mark.empty() || c.digits == 0) return {};

  if (a.digits == 0) return either_way(days_of(c, a, b, *seconds));
  if (b.digits != 0 && (mark != second_mark || mark[0] == ' ' || mark[0] == ',')) return {};
  if (a.digits == 4) return either_way(days_of(a, b, c, *seconds));
  if (b.digits == 0) return either_way(days_of(c, b, a, *seconds));
  if (mark[0] == '.') {  // nobody writes the month first with dots, and 1.2.10 is a version
    const bool is_full = c.digits == 4 || (a.digits == 2 && b.digits == 2);
    return either_way(is_full ? days_of(c, b, a, *seconds) : std::nullopt);
  }
  return {.first = days_of(c, b, a, *seconds), .second = days_of(c, a, b, *seconds)};
}

}  // namespace treadle::ml
