// What the keywords of a JSON Schema ask of a value.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "treadle/base/json.h"
#include "treadle/text/grammar/grammar.h"
#include "treadle/text/grammar/numbers.h"

namespace treadle::grammar {

/// A set of these bits. A `number` is either of the two numeric ones.
using Types = unsigned;

namespace type {
inline constexpr Types null = 1, boolean = 2, integer = 4, fraction = 8, string = 16, array = 32, object = 64;
inline constexpr Types number = integer | fraction, all = 127;
}  // namespace type

Types type_of(const Json& value);
/// 0 for a name that JSON Schema does not have.
Types type_named(std::string_view name);

/// The member `key` of an object, even where it is null.
const Json* member(const Json& object, std::string_view key);
/// What a reference such as "#/$defs/node" points to, if anything.
const Json* resolve_reference(const Json& root, std::string_view reference);

struct Lengths {
  int32_t least = 0;
  int32_t most = unlimited;

  bool contains(size_t length) const {
    return length >= static_cast<size_t>(least) && length <= static_cast<size_t>(most);
  }
};

/// The keywords that look at one value alone.
struct ValueLimits {
  Types types = type::all;
  Types mentioned = 0;                        // those that some keyword is about
  std::optional<std::vector<Json>> literals;  // where set, the only values; none is an array or an object
  NumberRange numbers;
  Lengths characters;
  Lengths items;
  Lengths properties;

  void narrow(const ValueLimits& other);
  /// By all but the patterns.
  bool may_admit(const Json& literal) const;
};

/// The keywords of one schema object, apart from those that combine schemas. A null schema is absent.
struct Terms {
  struct Exclusion {
    const Json* schema = nullptr;
    const Json* keyword = nullptr;  // the `not` or `oneOf` that asks for it
  };

  ValueLimits limits;
  std::vector<Automaton> patterns;
  std::vector<const Json*> first_items;
  const Json* other_items = nullptr;
  std::optional<std::vector<std::pair<std::string, const Json*>>> properties;
  const Json* other_properties = nullptr;
  const Json* property_names = nullptr;
  std::vector<std::string> required;
  std::vector<Exclusion> exclusions;  // schemas that the value must not satisfy
};

/// Reads one keyword into the terms, and returns false for one that is not theirs. An error's message goes on from the
/// keyword's name, as in "must be a number."
bool read_keyword(const Json& schema, std::string_view keyword, const Json& value, Terms& terms, Budget& budget);

}  // namespace treadle::grammar
