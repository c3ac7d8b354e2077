// Filters, tests, methods and global functions: how each is declared, found and called.
#pragma once

#include <array>
#include <span>

#include "treadle/text/jinja/value.h"

namespace treadle::jinja {

/// A call, with its arguments in the order of the parameters.
struct Call {
  const Value& self;  // what is filtered or tested, or owns the method
  const Arguments& arguments;
  std::array<const Value*, 4> bound{};

  /// None for an argument that was left out.
  Value operator[](size_t index) const { return get(index, {}); }
  Value get(size_t index, const Value& fallback) const { return bound[index] != nullptr ? *bound[index] : fallback; }
};

struct Builtin {
  std::string_view name;
  /// Such as "old new count?", where `?` marks what may be left out. A leading `/` forbids passing arguments by name,
  /// and "*" accepts anything.
  std::string_view parameters;
  Value (*run)(const Call&);

  Value operator()(const Value& self, const Arguments& arguments) const;
};

std::span<const Builtin> scalar_filters();
std::span<const Builtin> sequence_filters();
std::span<const Builtin> tests();
std::span<const Builtin> string_methods();
std::span<const Builtin> global_functions();

/// Null where the table has no such name.
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);
const Builtin* find_filter(std::string_view name);
/// Each throws for an unknown name.
const Builtin& require_filter(std::string_view name);
const Builtin& require_test(std::string_view name);

/// The method bound to `self`, if Python has one of that name.
std::optional<Value> find_method(const Value& self, std::string_view name);
Value call_string_method(const Value& self, std::string_view name, Items arguments = {});

/// Python's `dict(...)`.
Dict make_dict(const Arguments& arguments);

}  // namespace treadle::jinja
