#include "treadle/text/grammar/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <numeric>

#include "treadle/base/format.h"

namespace treadle::grammar {
namespace {

/// Decimals of this many digits are distinct doubles, so that comparing their text is comparing their values.
constexpr size_t most_significant = 15;
constexpr size_t usual_whole_digits = 19;

struct Decimal {
  bool negative = false;
  std::string whole;
  std::string fraction;  // without trailing zeros
};

Decimal decimal_of(long double value) {
  std::array<char, 400> digits{};  // the smallest double has 324 places
  const long double size = std::abs(value);
  char* const limit = digits.data() + digits.size();
  char* const end = size < 0x1p64L && size == std::floor(size)
                        ? std::to_chars(digits.data(), limit, static_cast<uint64_t>(size)).ptr
                        : std::to_chars(digits.data(), limit, static_cast<double>(size), std::chars_format::fixed).ptr;
  char* const point = std::find(digits.data(), end, '.');
  return {value < 0, {digits.data(), point}, {point == end ? end : point + 1, end}};
}

template <class Number>
int compare(Number first, Number second) {
  return (first > second) - (first < second);
}

/// All that matters about the characters so far.
struct Progress {
  bool negative = false;
  bool in_fraction = false;
  size_t digits = 0;  // of the whole part, and then of the fraction
  size_t significant = 0;
  std::array<int, 2> order{};  // how the magnitude compares with each bound's, in the digits that both have
  int64_t remainder = 0;

  auto operator<=>(const Progress&) const = default;
};

class Reader {
 public:
  Reader(const NumberRange& range, bool whole) : bounds_{range.low, range.high}, step_(range.step), whole_(whole) {
    for (size_t side = 0; side < 2; ++side) {
      if (!bounds_[side]) continue;
      const Decimal& decimal = decimals_[side] = decimal_of(bounds_[side]->value);
      if (decimal.negative == (side == 1)) most_whole_ = std::max(most_whole_, decimal.whole.size() + 1);
      most_places_ = std::max(most_places_, decimal.fraction.size() + 1);
    }
  }

  Progress start() const { return {.order = {bounds_[0] ? 0 : 1, bounds_[1] ? 0 : 1}}; }

  std::optional<Progress> after(Progress progress, char character) const {
    if (character == '-') {
      if (progress != start()) return std::nullopt;
      progress.negative = true;
      return progress;
    }
    if (character != '.') return after_digit(progress, character);
    if (whole_ || step_ != 0 || progress.in_fraction || progress.digits == 0) return std::nullopt;
    for (size_t side = 0; side < 2; ++side) progress.order[side] = whole_order(progress, side);
    progress.in_fraction = true;
    progress.digits = 0;
    return progress;
  }

  bool accepts(const Progress& progress) const {
    if (progress.digits == 0 || progress.remainder != 0 || (progress.negative && progress.significant == 0))
      return false;
    return within(progress, 0) && within(progress, 1);
  }

 private:
  int whole_order(const Progress& progress, size_t side) const {
    if (progress.in_fraction || !bounds_[side]) return progress.order[side];
    const int longer = compare(progress.digits, decimals_[side].whole.size());
    return longer != 0 ? longer : progress.order[side];
  }

  bool within(const Progress& progress, size_t side) const {
    const std::optional<Bound>& bound = bounds_[side];
    if (!bound) return true;
    const Decimal& decimal = decimals_[side];
    int order = whole_order(progress, side);
    if (order == 0 && (progress.in_fraction ? progress.digits : 0) < decimal.fraction.size()) order = -1;
    if (progress.negative != decimal.negative) order = 1;
    if (progress.negative) order = -order;
    return order == 0 ? !bound->exclusive : (order > 0) == (side == 0);
  }

  bool is_full(const Progress& progress) const {
    if (!progress.in_fraction) return progress.digits == most_whole_ || progress.digits > progress.significant;
    return progress.significant >= most_significant || (progress.significant == 0 && progress.digits == most_places_);
  }

  std::optional<Progress> after_digit(Progress progress, char digit) const {
    if (is_full(progress)) return std::nullopt;
    for (size_t side = 0; side < 2; ++side) {
      const std::string& theirs = progress.in_fraction ? decimals_[side].fraction : decimals_[side].whole;
      if (progress.order[side] == 0)
        progress.order[side] = compare(digit, progress.digits < theirs.size() ? theirs[progress.digits] : '0');
    }
    ++progress.digits;
    if (digit != '0' || progress.significant > 0) ++progress.significant;
    if (step_ != 0) progress.remainder = (progress.remainder * 10 + (digit - '0')) % step_;
    const bool settled = progress.order[0] != 0 && progress.order[1] != 0 && progress.significant > 0;
    if (progress.in_fraction && settled) progress.digits = 1;  // the place no longer matters
    return progress;
  }

  std::array<std::optional<Bound>, 2> bounds_;  // low and high
  std::array<Decimal, 2> decimals_;
  int64_t step_;
  bool whole_;
  size_t most_whole_ = usual_whole_digits;
  size_t most_places_ = most_significant;
};

/// Whether every number at or beyond `inner` is within `outer`. `direction` is 1 for lower bounds and -1 for upper.
bool is_tighter(const Bound& inner, const Bound& outer, int direction) {
  const int order = direction * compare(inner.value, outer.value);
  return order > 0 || (order == 0 && (inner.exclusive || !outer.exclusive));
}

}  // namespace

long double exact_value(const Json& number) {
  return number.is_integer() ? static_cast<long double>(number.integer()) : number.number();
}

void NumberRange::narrow(const NumberRange& other) {
  if (other.low && (!low || is_tighter(*other.low, *low, 1))) low = other.low;
  if (other.high && (!high || is_tighter(*other.high, *high, -1))) high = other.high;
  step = step == 0 || other.step == 0 ? step + other.step : std::lcm(step, other.step);
  if (step > INT32_MAX) fail(ErrorKind::limit, "The schema's multipleOf is too large.");
}

bool NumberRange::contains(long double value) const {
  return (!low || is_tighter({value}, *low, 1)) && (!high || is_tighter({value}, *high, -1)) &&
         (step == 0 || std::fmod(value, static_cast<long double>(step)) == 0);
}

bool NumberRange::is_empty() const {
  return low && high &&
         (low->value > high->value || (low->value == high->value && (low->exclusive || high->exclusive)));
}

Automaton number_texts(const NumberRange& range, bool whole, Budget& budget) {
  if (!whole && range == NumberRange{})
    return pattern_texts(R"(^-?(0|[1-9]\d{0,18})(\.\d{1,17})?([eE][-+]?\d{1,2})?$)", budget);

  const Reader reader(range, whole);
  std::vector<Progress> found = {reader.start()};
  std::map<Progress, size_t> numbers = {{found[0], 0}};
  Automaton texts;
  for (size_t done = 0; done < found.size(); ++done) {
    std::map<size_t, std::u32string> moves;
    for (const char character : std::string_view("-.0123456789")) {
      budget.spend(1);
      const std::optional<Progress> next = reader.after(found[done], character);
      if (!next) continue;
      const auto [place, added] = numbers.try_emplace(*next, found.size());
      if (added) found.push_back(*next);
      moves[place->second] += static_cast<char32_t>(character);
    }
    texts.states.push_back({.accepting = reader.accepts(found[done])});
    for (const auto& [to, characters] : moves) texts.states.back().edges.push_back({CharacterSet::of(characters), to});
  }
  return texts;
}

}  // namespace treadle::grammar
