// `not` and `oneOf` forbid a value to satisfy another schema. They hold where it can be shown that nothing generated
// does.
#include <algorithm>

#include "treadle/text/grammar/schema.h"

namespace treadle::grammar {
namespace {

constexpr int deepest_proof = 3;

bool are_apart(const Lengths& first, const Lengths& second) {
  return first.most < second.least || second.most < first.least;
}

/// Whether the alternative is no more than a list of types.
bool admits_whole_types(const Alternative& alternative) {
  return std::ranges::all_of(alternative.terms, [](const Terms* terms) {
    return terms->limits.mentioned == 0 && !terms->limits.literals && terms->exclusions.empty();
  });
}

}  // namespace

bool Schema::never_satisfies(const AllOf& generated, const AllOf& other, int depth) {
  if (depth == deepest_proof) return false;
  const Alternatives others = alternatives(other);
  return std::ranges::all_of(alternatives(generated), [&](const Alternative& one) {
    return std::ranges::all_of(others, [&](const Alternative& each) { return never_satisfies(one, each, depth + 1); });
  });
}

bool Schema::objects_differ(const Alternative& generated, const Alternative& other, int depth) {
  const std::vector<std::string> names = generated.names();
  const std::vector<std::string> other_names = other.names();
  budget_.spend((1 + names.size() + other_names.size()) * (1 + names.size() + other_names.size()) / 16);
  const auto is_missing = [&](const std::string& name) {
    return other.is_required(name) && std::ranges::count(names, name) == 0;
  };
  if (!generated.is_open() && std::ranges::any_of(other_names, is_missing)) return true;
  return std::ranges::any_of(names, [&](const std::string& name) {
    return (generated.is_required(name) || other.is_required(name)) &&
           never_satisfies(generated.property(name), other.property(name), depth);
  });
}

bool Schema::never_satisfies(const Alternative& generated, const Alternative& other, int depth) {
  const ValueLimits mine = limits(generated);
  const ValueLimits theirs = limits(other);
  if (mine.literals) {
    budget_.spend(mine.literals->size() * (8 + (theirs.literals ? theirs.literals->size() : 0)) / 8);
    return std::ranges::none_of(*mine.literals, [&](const Json& value) { return theirs.may_admit(value); });
  }
  if (theirs.literals)
    return std::ranges::none_of(*theirs.literals, [&](const Json& value) { return mine.may_admit(value); });

  Types shared = generated.generated_types() & theirs.types;
  NumberRange numbers = mine.numbers;
  numbers.narrow(theirs.numbers);
  if (numbers.is_empty()) shared &= ~type::number;
  if (are_apart(mine.characters, theirs.characters)) shared &= ~type::string;
  if (are_apart(mine.items, theirs.items)) shared &= ~type::array;
  return shared == 0 || (shared == type::object && objects_differ(generated, other, depth));
}

ValueLimits Schema::exclusive_limits(const Alternative& alternative) {
  ValueLimits narrowed = limits(alternative);
  if (!narrowed.literals) narrowed.types = alternative.generated_types();
  for (const Terms* terms : alternative.terms) {
    for (const auto [schema, keyword] : terms->exclusions) {
      for (const Alternative& other : alternatives({schema})) {
        if (never_satisfies(alternative, other, 0)) continue;
        const Types theirs = limits(other).types;
        if (!admits_whole_types(other) || (theirs & type::number) == type::integer) {
          reject(ErrorKind::unsupported, *keyword,
                 "can be enforced only between schemas that differ in type, in range or in a required property. Use "
                 "anyOf, or check it on the result.");
        }
        narrowed.types &= ~theirs;
      }
    }
  }
  return narrowed;
}

}  // namespace treadle::grammar
