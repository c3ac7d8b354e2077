#include "treadle/text/grammar/schema.h"

#include <algorithm>
#include <set>

#include "treadle/base/format.h"

namespace treadle::grammar {
namespace {

/// The JSON pointer from `from` to a value within it.
std::optional<std::string> path_to(const Json& from, const Json& target) {
  if (&from == &target) return "";
  if (from.is_array()) {
    for (size_t i = 0; i < from.array().size(); ++i) {
      if (const auto rest = path_to(from.array()[i], target)) return formatted("/{}{}", i, *rest);
    }
  } else if (from.is_object()) {
    for (const auto& [name, value] : from.object()) {
      if (const auto rest = path_to(value, target)) return formatted("/{}{}", name, *rest);
    }
  }
  return std::nullopt;
}

const Json* listed_property(const Terms& terms, std::optional<std::string_view> name) {
  if (!terms.properties) return nullptr;
  for (const auto& [listed, schema] : *terms.properties) {
    if (listed == name) return schema;
  }
  return nullptr;
}

}  // namespace

ValueLimits Alternative::limits() const {
  ValueLimits all;
  for (const Terms* each : terms) all.narrow(each->limits);
  return all;
}

Types Alternative::generated_types() const {
  const ValueLimits all = limits();
  return all.types == type::all && all.mentioned != 0 ? all.mentioned : all.types;
}

AllOf Alternative::item(size_t index) const {
  AllOf schemas;
  for (const Terms* each : terms)
    schemas.push_back(index < each->first_items.size() ? each->first_items[index] : each->other_items);
  std::erase(schemas, nullptr);
  return schemas;
}

std::vector<std::string> Alternative::names() const {
  std::vector<std::string> names;
  for (const Terms* each : terms) {
    if (!each->properties) continue;
    for (const auto& [name, schema] : *each->properties) names.push_back(name);
  }
  for (const Terms* each : terms) names.insert(names.end(), each->required.begin(), each->required.end());
  std::set<std::string> seen;
  std::erase_if(names, [&](const std::string& name) { return !seen.insert(name).second; });
  return names;
}

bool Alternative::is_required(std::string_view name) const {
  return std::ranges::any_of(terms, [&](const Terms* each) { return std::ranges::count(each->required, name) > 0; });
}

AllOf Alternative::property(std::optional<std::string_view> name) const {
  AllOf schemas;
  for (const Terms* each : terms) {
    const Json* listed = listed_property(*each, name);
    schemas.push_back(listed != nullptr ? listed : each->other_properties);
  }
  std::erase(schemas, nullptr);
  return schemas;
}

bool Alternative::is_open() const {
  const AllOf others = property(std::nullopt);
  if (std::ranges::any_of(others, [](const Json* schema) { return *schema == Json(false); })) return false;
  return !others.empty() || std::ranges::none_of(terms, [](const Terms* each) { return each->properties.has_value(); });
}

Schema::Schema(const Json& root, std::string name, Budget& budget)
    : root_(root), name_(std::move(name)), budget_(budget) {
  if (const size_t bytes = root.dump().size(); bytes > most_bytes) {
    fail(ErrorKind::limit, "{} has {} bytes, but a schema may have at most {}.", name_,
         with_commas(static_cast<int64_t>(bytes)), with_commas(most_bytes));
  }
}

void Schema::reject(ErrorKind kind, const Json& part, std::string_view problem) const {
  fail(kind, "{}: #{} {}", name_, path_to(root_, part).value_or(""), problem);
}

Alternative Schema::keep(Terms terms) {
  budget_.spend(16);
  return {{&terms_.emplace_back(std::move(terms))}};
}

ValueLimits Schema::limits(const Alternative& alternative) {
  size_t comparisons = 1;
  for (const Terms* terms : alternative.terms) {
    if (terms->limits.literals) budget_.spend((comparisons *= terms->limits.literals->size() + 1) / 8);
  }
  budget_.spend(1 + alternative.terms.size());
  return alternative.limits();
}

Schema::Alternatives Schema::product(const Alternatives& first, const Alternatives& second) {
  Alternatives all;
  for (const Alternative& one : first) {
    for (const Alternative& other : second) {
      budget_.spend(4 + (1 + one.terms.size()) * other.terms.size());
      Alternative& both = all.emplace_back(one);
      for (const Terms* terms : other.terms) {
        if (std::ranges::count(one.terms, terms) == 0) both.terms.push_back(terms);
      }
    }
  }
  return all;
}

Schema::Alternatives Schema::alternatives(const AllOf& schemas) {
  Alternatives all(1);
  for (const Json* schema : schemas) all = product(all, expand(*schema, 0));
  return all;
}

const Schema::Alternatives& Schema::expand(const Json& schema, int depth) {
  if (const auto found = expanded_.find(&schema); found != expanded_.end()) return found->second;
  if (schema.is_bool()) return expanded_[&schema] = Alternatives(schema.boolean() ? 1 : 0);
  if (!schema.is_object()) reject(ErrorKind::invalid_argument, schema, "must be a schema: an object, true or false.");
  if (depth > most_depth) {
    reject(ErrorKind::limit, schema,
           formatted("refers to itself with no object or array between, or lies under more than {} references and "
                     "alternatives.",
                     most_depth));
  }
  Alternatives all = expand_object(schema, depth);
  return expanded_[&schema] = std::move(all);
}

Schema::Alternatives Schema::expand_object(const Json& schema, int depth) {
  Alternatives all(1);
  Terms terms;
  bool has_terms = false;
  for (const auto& [keyword, value] : schema.object()) {
    if (value.is_null() && keyword != "const") continue;  // as clients write an absent field
    if (const std::optional<Alternatives> more = combination(keyword, value, depth + 1)) {
      all = product(all, *more);
      continue;
    }
    try {
      has_terms |= read_keyword(schema, keyword, value, terms, budget_);
    } catch (const Error& error) {
      reject(error.kind(), value, error.what());
    }
  }
  return has_terms ? product({keep(std::move(terms))}, all) : all;
}

std::optional<Schema::Alternatives> Schema::combination(std::string_view keyword, const Json& value, int depth) {
  if (keyword == "$ref") {
    const Json* target = value.is_string() ? resolve_reference(root_, value.string()) : nullptr;
    if (target == nullptr) {
      reject(ErrorKind::invalid_argument, value,
             formatted("is {}, but must point to a part of this schema, as \"#/$defs/name\" does.", value.dump()));
    }
    budget_.spend(16);
    return expand(*target, depth);
  }
  if (keyword == "not") return Alternatives{keep({.exclusions = {{&value, &value}}})};
  if (keyword == "const") return literals({&value, 1});
  if (keyword != "enum" && keyword != "allOf" && keyword != "anyOf" && keyword != "oneOf") return std::nullopt;
  if (!value.is_array() || value.array().empty())
    reject(ErrorKind::invalid_argument, value, "must be a list that is not empty.");
  return keyword == "enum" ? literals(value.array()) : branches(keyword, value, depth);
}

Schema::Alternatives Schema::branches(std::string_view keyword, const Json& list, int depth) {
  Alternatives all(keyword == "allOf" ? 1 : 0);
  for (const Json& branch : list.array()) {
    if (keyword == "allOf") {
      all = product(all, expand(branch, depth));
      continue;
    }
    Alternative condition;
    if (keyword == "oneOf") {
      Terms rivals;
      budget_.spend(list.array().size());
      for (const Json& other : list.array()) {
        if (&other != &branch) rivals.exclusions.push_back({&other, &list});
      }
      condition = keep(std::move(rivals));
    }
    for (Alternative& each : product(expand(branch, depth), {condition})) all.push_back(std::move(each));
  }
  return all;
}

/// An array or an object becomes the schema that only it satisfies, so that other keywords can narrow it.
Schema::Alternatives Schema::literals(std::span<const Json> values) {
  const auto constant = [&](const Json& value) { return &made_.emplace_back(Json::Object{{"const", value}}); };
  Alternatives all;
  std::vector<Json> scalars;
  for (const Json& value : values) {
    Terms terms = {.limits = {.types = type_of(value), .mentioned = type_of(value)}};
    if (value.is_array()) {
      const auto count = static_cast<int32_t>(value.array().size());
      terms.limits.items = {count, count};
      for (const Json& item : value.array()) terms.first_items.push_back(constant(item));
    } else if (value.is_object()) {
      auto& properties = terms.properties.emplace();
      for (const auto& [name, item] : value.object()) {
        properties.emplace_back(name, constant(item));
        terms.required.push_back(name);
      }
      terms.other_properties = &made_.emplace_back(false);
    } else {
      scalars.push_back(value);
      continue;
    }
    all.push_back(keep(std::move(terms)));
  }
  if (!scalars.empty()) all.push_back(keep({.limits = {.literals = std::move(scalars)}}));
  return all;
}

}  // namespace treadle::grammar
