#include "treadle/text/grammar/schema_terms.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "treadle/base/format.h"

namespace treadle::grammar {
namespace {

void require(bool condition, std::string_view expected) {
  if (!condition) fail(ErrorKind::invalid_argument, "must be {}.", expected);
}

[[noreturn]] void refuse() {
  fail(ErrorKind::unsupported, "cannot be enforced while generating. Remove it, and check it on the result.");
}

/// One part of a JSON pointer in a URI fragment.
std::string unescape(std::string_view part) {
  std::string name;
  for (size_t i = 0; i < part.size(); ++i) {
    const std::string_view rest = part.substr(i, 3);
    unsigned char byte = 0;
    if (rest.starts_with("~0") || rest.starts_with("~1")) {
      name += part[++i] == '0' ? '~' : '/';
    } else if (rest.size() == 3 && rest[0] == '%' && std::from_chars(&rest[1], &rest[2] + 1, byte, 16).ptr > &rest[2]) {
      name += static_cast<char>(byte);
      i += 2;
    } else {
      name += part[i];
    }
  }
  return name;
}

const Json* child(const Json& parent, const std::string& name) {
  if (!parent.is_array()) return member(parent, name);
  size_t index = SIZE_MAX;
  const char* end = name.data() + name.size();
  const bool is_number = std::from_chars(name.data(), end, index).ptr == end;
  return is_number && index < parent.array().size() ? &parent.array()[index] : nullptr;
}

bool is_same(const Json& first, const Json& second) {
  return first.is_number() && second.is_number() ? exact_value(first) == exact_value(second) : first == second;
}

bool holds(const std::vector<Json>& literals, const Json& literal) {
  return std::ranges::any_of(literals, [&](const Json& other) { return is_same(other, literal); });
}

void narrow(Lengths& lengths, const Lengths& other) {
  lengths = {std::max(lengths.least, other.least), std::min(lengths.most, other.most)};
}

Types read_types(const Json& value) {
  Types types = 0;
  for (const Json& name : value.is_array() ? value.array() : Json::Array{value}) {
    const Types named = name.is_string() ? type_named(name.string()) : 0;
    require(named != 0, "null, boolean, integer, number, string, array or object, or a list of them");
    types |= named;
  }
  return types;
}

int32_t read_length(const Json& value) {
  require(type_of(value) == type::integer && value.number() >= 0, "a whole number that is not negative");
  return static_cast<int32_t>(std::min<double>(value.number(), unlimited));
}

bool read_number_keyword(const Json& schema, std::string_view keyword, const Json& value, NumberRange& numbers) {
  if (keyword == "multipleOf") {
    require(value.is_number() && value.number() > 0, "a positive number");
    if (type_of(value) != type::integer || value.number() > INT32_MAX) refuse();
    numbers.narrow({.step = value.integer()});
    return true;
  }
  const bool is_low = keyword == "minimum" || keyword == "exclusiveMinimum";
  if (!is_low && keyword != "maximum" && keyword != "exclusiveMaximum") return false;
  const bool exclusive = keyword.starts_with("exclusive");
  if (exclusive && value.is_bool()) return true;  // draft 4: it qualifies the other keyword
  require(value.is_number() && std::isfinite(value.number()), "a number");
  const Json* qualifier = schema.find(is_low ? "exclusiveMinimum" : "exclusiveMaximum");
  const Bound bound = {exact_value(value), exclusive || (qualifier != nullptr && *qualifier == Json(true))};
  numbers.narrow(is_low ? NumberRange{.low = bound} : NumberRange{.high = bound});
  return true;
}

bool read_lengths(std::string_view keyword, std::string_view unit, const Json& value, Lengths& lengths) {
  if (keyword.size() != 3 + unit.size() || !keyword.ends_with(unit)) return false;
  if (!keyword.starts_with("min") && !keyword.starts_with("max")) return false;
  (keyword.starts_with("min") ? lengths.least : lengths.most) = read_length(value);
  return true;
}

bool read_string_keyword(std::string_view keyword, const Json& value, Terms& terms, Budget& budget) {
  if (keyword != "pattern" && keyword != "format")
    return read_lengths(keyword, "Length", value, terms.limits.characters);
  require(value.is_string(), "a string");
  const std::string pattern = keyword == "pattern" ? value.string() : format_pattern(value.string());
  if (pattern.empty()) return false;
  try {
    terms.patterns.push_back(pattern_texts(pattern, budget));
  } catch (const Error& error) {
    fail(error.kind(), "cannot be used: {}", error.what());
  }
  return true;
}

bool read_array_keyword(const Json& schema, std::string_view keyword, const Json& value, Terms& terms) {
  if (keyword == "prefixItems" || (keyword == "items" && value.is_array())) {
    require(value.is_array() && terms.first_items.empty(), "the only list of schemas for the first items");
    for (const Json& item : value.array()) terms.first_items.push_back(&item);
    if (keyword == "items") terms.other_items = schema.find("additionalItems");  // the spelling before 2020
  } else if (keyword == "items") {
    terms.other_items = &value;
  } else if (keyword == "uniqueItems") {
    require(value.is_bool(), "true or false");
    if (value.boolean()) refuse();
  } else {
    return read_lengths(keyword, "Items", value, terms.limits.items);
  }
  return true;
}

bool read_object_keyword(std::string_view keyword, const Json& value, Terms& terms) {
  if (keyword == "properties") {
    require(value.is_object(), "an object of schemas");
    auto& properties = terms.properties.emplace();
    for (const auto& [name, schema] : value.object()) properties.emplace_back(name, &schema);
  } else if (keyword == "required") {
    require(value.is_array() && std::ranges::all_of(value.array(), &Json::is_string), "a list of names");
    for (const Json& name : value.array()) terms.required.push_back(name.string());
  } else if (keyword == "additionalProperties") {
    terms.other_properties = &value;
  } else if (keyword == "propertyNames") {
    terms.property_names = &value;
  } else {
    return read_lengths(keyword, "Properties", value, terms.limits.properties);
  }
  return true;
}

}  // namespace

Types type_of(const Json& value) {
  if (value.is_number()) return value.number() == std::floor(value.number()) ? type::integer : type::fraction;
  if (value.is_null()) return type::null;
  if (value.is_bool()) return type::boolean;
  if (value.is_string()) return type::string;
  return value.is_array() ? type::array : type::object;
}

Types type_named(std::string_view name) {
  static const std::map<std::string_view, Types> types = {
      {"null", type::null},     {"boolean", type::boolean}, {"integer", type::integer}, {"number", type::number},
      {"string", type::string}, {"array", type::array},     {"object", type::object}};
  const auto found = types.find(name);
  return found == types.end() ? 0 : found->second;
}

const Json* member(const Json& object, std::string_view key) {
  if (!object.is_object()) return nullptr;
  const auto found = std::ranges::find(object.object(), key, &Json::Object::value_type::first);
  return found == object.object().end() ? nullptr : &found->second;
}

const Json* resolve_reference(const Json& root, std::string_view reference) {
  if (reference != "#" && !reference.starts_with("#/")) return nullptr;
  const Json* target = &root;
  for (reference.remove_prefix(1); target != nullptr && !reference.empty();) {
    const std::string_view part = reference.substr(1, reference.find('/', 1) - 1);
    target = child(*target, unescape(part));
    reference.remove_prefix(1 + part.size());
  }
  return target;
}

void ValueLimits::narrow(const ValueLimits& other) {
  types &= other.types;
  mentioned |= other.mentioned;
  if (literals && other.literals) {
    std::erase_if(*literals, [&](const Json& literal) { return !holds(*other.literals, literal); });
  } else if (other.literals) {
    literals = other.literals;
  }
  numbers.narrow(other.numbers);
  grammar::narrow(characters, other.characters);
  grammar::narrow(items, other.items);
  grammar::narrow(properties, other.properties);
}

bool ValueLimits::may_admit(const Json& literal) const {
  if ((types & type_of(literal)) == 0 || (literals && !holds(*literals, literal))) return false;
  if (literal.is_number()) return numbers.contains(exact_value(literal));
  return !literal.is_string() || characters.contains(characters_of(literal.string()).size());
}

bool read_keyword(const Json& schema, std::string_view keyword, const Json& value, Terms& terms, Budget& budget) {
  static const std::set<std::string_view> unenforceable = {
      "$dynamicRef",       "$recursiveRef",        "contains", "dependencies",
      "dependentRequired", "dependentSchemas",     "if",       "patternProperties",
      "unevaluatedItems",  "unevaluatedProperties"};
  if (unenforceable.contains(keyword)) refuse();
  if (keyword == "type") {
    terms.limits.types = read_types(value);
  } else if (read_number_keyword(schema, keyword, value, terms.limits.numbers)) {
    terms.limits.mentioned |= type::number;
  } else if (read_string_keyword(keyword, value, terms, budget)) {
    terms.limits.mentioned |= type::string;
  } else if (read_array_keyword(schema, keyword, value, terms)) {
    terms.limits.mentioned |= type::array;
  } else if (read_object_keyword(keyword, value, terms)) {
    terms.limits.mentioned |= type::object;
  } else {
    return false;
  }
  return true;
}

}  // namespace treadle::grammar
