#include "treadle/text/jinja/operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>
#include <list>
#include <numeric>

#include "treadle/base/format.h"
#include "treadle/text/jinja/formatting.h"
#include "treadle/text/jinja/printing.h"

namespace treadle::jinja {
namespace {

constexpr std::array<std::string_view, 15> spellings{
    "+", "-", "*", "/", "//", "%", "**", "==", "!=", "<", "<=", ">", ">=", "in", "not in"};

[[noreturn]] void refuse(Operator operation, const Value& left, const Value& right) {
  const std::string_view spelling = spellings[static_cast<size_t>(operation)];
  for (const Value* operand : {&left, &right}) {
    if (operand->is(Kind::undefined)) operand->refuse(formatted("an operand of '{}'", spelling));
  }
  fail(ErrorKind::invalid_data, "'{}' cannot be applied to {} and {}.", spelling, left.kind_name(), right.kind_name());
}

void require_no_overflow(bool overflowed) {
  if (overflowed) fail(ErrorKind::limit, "an integer does not fit in 64 bits.");
}

void require_divisor(bool nonzero) {
  if (!nonzero) fail(ErrorKind::invalid_data, "division by zero.");
}

int64_t integer_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    spend();
    if (exponent % 2 == 1) require_no_overflow(__builtin_mul_overflow(result, base, &result));
    if (exponent > 1) require_no_overflow(__builtin_mul_overflow(base, base, &base));
  }
  return result;
}

int64_t integer_arithmetic(Operator operation, int64_t left, int64_t right) {
  int64_t result = 0;
  switch (operation) {
    case Operator::add: require_no_overflow(__builtin_add_overflow(left, right, &result)); return result;
    case Operator::subtract: require_no_overflow(__builtin_sub_overflow(left, right, &result)); return result;
    case Operator::multiply: require_no_overflow(__builtin_mul_overflow(left, right, &result)); return result;
    case Operator::power: return integer_power(left, right);
    default: break;
  }
  require_divisor(right != 0);
  // The processor traps on the least integer divided by -1.
  if (right == -1) return operation == Operator::remainder ? 0 : integer_arithmetic(Operator::subtract, 0, left);
  const bool rounded_up = left % right != 0 && (left < 0) != (right < 0);
  if (operation == Operator::remainder) return left % right + (rounded_up ? right : 0);
  return left / right - (rounded_up ? 1 : 0);
}

double real_power(double base, double exponent) {
  require_divisor(base != 0 || exponent >= 0);
  const double result = std::pow(base, exponent);
  if (!std::isfinite(result) && std::isfinite(base) && std::isfinite(exponent)) {
    fail(ErrorKind::numeric, "{} ** {} is not a finite real number.", base, exponent);
  }
  return result;
}

double real_arithmetic(Operator operation, double left, double right) {
  switch (operation) {
    case Operator::add: return left + right;
    case Operator::subtract: return left - right;
    case Operator::multiply: return left * right;
    case Operator::power: return real_power(left, right);
    default: break;
  }
  require_divisor(right != 0);
  if (operation == Operator::divide) return left / right;
  spend(64);  // fmod's time grows with the gap between the exponents
  const double rest = std::fmod(left, right);
  const bool rounded_up = rest != 0 && (rest < 0) != (right < 0);
  if (operation == Operator::remainder) return std::copysign(rounded_up ? rest + right : rest, right);
  return std::copysign(std::round((left - rest) / right - (rounded_up ? 1 : 0)), left / right);
}

Value arithmetic(Operator operation, const Value& left, const Value& right) {
  const bool whole = left.is_integer() && right.is_integer() && operation != Operator::divide &&
                     (operation != Operator::power || right.integer() >= 0);
  if (whole) return integer_arithmetic(operation, left.integer(), right.integer());
  return real_arithmetic(operation, left.number(), right.number());
}

bool is_list_or_tuple(const Value& value) { return value.is(Kind::list) || value.is(Kind::tuple); }

Value concatenate(const Value& left, const Value& right) {
  if (left.is(Kind::string) && right.is(Kind::string)) return Text(left.text()).append(right.text());
  if (left.is_string() && right.is_string()) return {escape_html(left).append(escape_html(right)), Kind::markup};
  if (!is_list_or_tuple(left) || left.kind() != right.kind()) refuse(Operator::add, left, right);
  Items items = collect(left);
  for (const Value& item : right.items()) items.push(item);
  return {std::move(items), left.kind()};
}

Value repeat(const Value& value, const Value& times) {
  if (!times.is_integer()) refuse(Operator::multiply, value, times);
  const int64_t count = std::max<int64_t>(times.integer(), 0);
  if (value.is_string()) return {value.text().repeated(count), value.kind()};
  if (!is_list_or_tuple(value)) refuse(Operator::multiply, value, times);
  const int64_t total = integer_arithmetic(Operator::multiply, count, static_cast<int64_t>(value.length()));
  Charge().add(integer_arithmetic(Operator::multiply, total, sizeof(Value)));  // refuses before anything is allocated
  Items items;
  for (int64_t i = 0; i < total; ++i) items.push(value.items()[i % value.length()]);
  return {std::move(items), value.kind()};
}

std::partial_ordering compare(Operator operation, const Value& left, const Value& right) {
  spend();
  if (left.is_number() && right.is_number()) return exact(left) <=> exact(right);
  if (left.is_string() && right.is_string()) {
    spend_on_bytes(std::min(left.text().size(), right.text().size()));
    return left.text().view() <=> right.text().view();
  }
  if (!is_list_or_tuple(left) || left.kind() != right.kind()) refuse(operation, left, right);
  const auto [first, second] = std::ranges::mismatch(left.items(), right.items(), equal);
  if (first == left.items().end() || second == right.items().end()) return left.length() <=> right.length();
  return compare(operation, *first, *second);
}

bool contains(const Value& container, const Value& wanted) {
  if (container.is_string()) return container.text().find(wanted.text().view()) != Text::npos;
  if (container.is(Kind::dict) || container.is(Kind::dict_keys)) wanted.require_hashable();
  if (container.is(Kind::dict)) return container.dict().find(wanted) != nullptr;
  Iterator iterator(container);
  while (const std::optional<Value> item = iterator.next()) {
    if (equal(*item, wanted)) return true;
  }
  return false;
}

}  // namespace

std::optional<Operator> find_operator(std::string_view spelling) {
  const auto* found = std::ranges::find(spellings, spelling);
  if (found == spellings.end()) return std::nullopt;
  return static_cast<Operator>(found - spellings.begin());
}

Value operate(Operator operation, const Value& left, const Value& right) {
  switch (operation) {
    case Operator::equal: return equal(left, right);
    case Operator::unequal: return !equal(left, right);
    case Operator::less: return std::is_lt(compare(operation, left, right));
    case Operator::less_equal: return std::is_lteq(compare(operation, left, right));
    case Operator::greater: return std::is_gt(compare(operation, left, right));
    case Operator::greater_equal: return std::is_gteq(compare(operation, left, right));
    case Operator::in: return contains(right, left);
    case Operator::not_in: return !contains(right, left);
    default: break;
  }
  if (left.is_number() && right.is_number()) return arithmetic(operation, left, right);
  if (operation == Operator::add) return concatenate(left, right);
  if (operation == Operator::multiply) return left.is_integer() ? repeat(right, left) : repeat(left, right);
  if (operation == Operator::remainder && left.is_string()) return format_percent(left, right);
  refuse(operation, left, right);
}

Value negate(const Value& value) {
  if (value.is_integer()) return integer_arithmetic(Operator::subtract, 0, value.integer());
  return -value.number();
}

int64_t truncate(double number) {
  require_no_overflow(!(number >= -0x1p63 && number < 0x1p63));
  return static_cast<int64_t>(number);
}

std::vector<size_t> sorted_order(const Items& keys, bool descending) {
  std::list<size_t> order(keys.size());  // its sort is stable, and stays in bounds when a key is NaN
  std::iota(order.begin(), order.end(), 0);
  order.sort([&](size_t first, size_t second) {
    if (descending) std::swap(first, second);
    return std::is_lt(compare(Operator::less, keys[first], keys[second]));
  });
  return {order.begin(), order.end()};
}

}  // namespace treadle::jinja
