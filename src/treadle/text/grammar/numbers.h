#pragma once

#include <compare>
#include <optional>
#include <string>

#include "treadle/base/json.h"
#include "treadle/text/grammar/automaton.h"

namespace treadle::grammar {

/// Holds every int64 and every double exactly.
long double exact_value(const Json& number);

struct Bound {
  long double value = 0;
  bool exclusive = false;

  auto operator<=>(const Bound&) const = default;
};

struct NumberRange {
  std::optional<Bound> low;
  std::optional<Bound> high;
  int64_t step = 0;  // where it is not 0, only its multiples

  /// Keeps what both hold.
  void narrow(const NumberRange& other);
  bool contains(long double value) const;
  bool is_empty() const;
  auto operator<=>(const NumberRange&) const = default;
};

/// JSON's spellings of numbers in the range. Their length is bounded, so that a model cannot write digits for ever.
Automaton number_texts(const NumberRange& range, bool whole, Budget& budget);

}  // namespace treadle::grammar
