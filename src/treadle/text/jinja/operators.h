// Python's operators, on integers of 64 bits whose overflow is an error.
#pragma once

#include "treadle/text/jinja/value.h"

namespace treadle::jinja {

enum class Operator : uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  remainder,
  power,
  equal,
  unequal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

std::optional<Operator> find_operator(std::string_view spelling);

Value operate(Operator operation, const Value& left, const Value& right);
Value negate(const Value& value);

/// Python's `int` of a float.
int64_t truncate(double number);

/// The indices of the keys, in the order of a stable sort.
std::vector<size_t> sorted_order(const Items& keys, bool descending);

}  // namespace treadle::jinja
