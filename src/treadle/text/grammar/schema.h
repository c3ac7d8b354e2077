#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "treadle/text/grammar/schema_terms.h"

namespace treadle::grammar {

/// Schemas that one value must all satisfy.
using AllOf = std::vector<const Json*>;

/// One way to satisfy a schema: terms that all hold, with nothing left to choose.
struct Alternative {
  std::vector<const Terms*> terms;

  ValueLimits limits() const;
  /// The types to generate: where the schema names none, those that its keywords are about.
  Types generated_types() const;
  AllOf item(size_t index) const;
  /// The properties that are listed or required, in the schema's order.
  std::vector<std::string> names() const;
  bool is_required(std::string_view name) const;
  /// For a name, or else for any that is not among `names`.
  AllOf property(std::optional<std::string_view> name) const;
  /// Whether to generate other properties: only where none are listed, or the schema asks for them.
  bool is_open() const;
};

/// A JSON Schema, taken apart into alternatives as its parts are asked for. `root` must outlive it.
class Schema {
 public:
  static constexpr size_t most_bytes = 1 << 20;
  static constexpr int most_depth = 64;  // of $ref, anyOf, oneOf and allOf, within one value

  /// `name` begins error messages.
  Schema(const Json& root, std::string name, Budget& budget);

  const Json& root() const { return root_; }
  std::vector<Alternative> alternatives(const AllOf& schemas);
  ValueLimits limits(const Alternative& alternative);
  /// The alternative's limits for generating: narrowed so that `not` and `oneOf` hold, or else refused.
  ValueLimits exclusive_limits(const Alternative& alternative);

  /// Throws an error that gives the path of a part of the schema.
  [[noreturn]] void reject(ErrorKind kind, const Json& part, std::string_view problem) const;

 private:
  using Alternatives = std::vector<Alternative>;

  const Alternatives& expand(const Json& schema, int depth);
  Alternatives expand_object(const Json& schema, int depth);
  std::optional<Alternatives> combination(std::string_view keyword, const Json& value, int depth);
  Alternatives branches(std::string_view keyword, const Json& list, int depth);
  Alternatives literals(std::span<const Json> values);
  Alternatives product(const Alternatives& first, const Alternatives& second);
  Alternative keep(Terms terms);

  bool never_satisfies(const Alternative& generated, const Alternative& other, int depth);
  bool never_satisfies(const AllOf& generated, const AllOf& other, int depth);
  bool objects_differ(const Alternative& generated, const Alternative& other, int depth);

  const Json& root_;
  std::string name_;
  Budget& budget_;
  std::map<const Json*, Alternatives> expanded_;
  std::deque<Terms> terms_;
  std::deque<Json> made_;  // schemas that stand for the parts of a constant
};

}  // namespace treadle::grammar
