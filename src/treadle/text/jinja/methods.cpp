// The methods of dictionaries and lists, and which names are methods at all.
#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/text/jinja/builtin.h"

namespace treadle::jinja {
namespace {

Value dict_get(const Call& call) {
  call[0].require_hashable();
  const Value* member = call.self.dict().find(call[0]);
  return member != nullptr ? *member : call[1];
}

Value view(const Items& items, Kind kind) {
  spend(items.size());
  return {items, kind};
}

Value list_count(const Call& call) {
  const Value wanted = call[0];
  return std::ranges::count_if(call.self.items(), [&](const Value& item) { return equal(item, wanted); });
}

Value list_index(const Call& call) {
  const Items& items = call.self.items();
  for (size_t i = 0; i < items.size(); ++i) {
    if (equal(items[i], call[0])) return i;
  }
  fail(ErrorKind::invalid_data, "index: the value is not in the list.");
}

Value copy(const Call& call) { return call.self; }

constexpr Builtin dict_methods[] = {
    {"copy", "", copy},
    {"get", "/key default?", dict_get},
    {"items", "", [](const Call& call) { return Value(call.self.dict().pairs(), Kind::dict_items); }},
    {"keys", "", [](const Call& call) { return view(call.self.dict().keys(), Kind::dict_keys); }},
    {"values", "", [](const Call& call) { return view(call.self.dict().values(), Kind::dict_values); }},
};
constexpr Builtin tuple_methods[] = {{"count", "/value", list_count}, {"index", "/value", list_index}};
constexpr Builtin list_methods[] = {tuple_methods[0], tuple_methods[1], {"copy", "", copy}};

constexpr std::string_view changing_dict_methods[] = {"clear", "pop", "popitem", "setdefault", "update"};
constexpr std::string_view changing_list_methods[] = {"append", "clear",  "extend",  "insert",
                                                      "pop",    "remove", "reverse", "sort"};
constexpr std::string_view missing_dict_methods[] = {"fromkeys"};
constexpr std::string_view missing_string_methods[] = {"casefold",     "encode",    "expandtabs",  "format_map",
                                                       "isidentifier", "isnumeric", "isprintable", "istitle",
                                                       "maketrans",    "swapcase",  "translate"};

struct Methods {
  std::span<const Builtin> present;
  std::span<const std::string_view> changing;  // the sandbox of transformers makes these undefined
  std::span<const std::string_view> missing;   // Python has these and we do not
};

Methods methods_of(const Value& self) {
  if (self.is_string()) return {.present = string_methods(), .missing = missing_string_methods};
  if (self.is(Kind::dict)) return {dict_methods, changing_dict_methods, missing_dict_methods};
  if (self.is(Kind::list)) return {list_methods, changing_list_methods};
  if (self.is_indexed()) return {tuple_methods};
  return {};
}

}  // namespace

std::optional<Value> find_method(const Value& self, std::string_view name) {
  const Methods methods = methods_of(self);
  if (const Builtin* method = find_builtin(methods.present, name)) {
    return Value::function([self, method](const Arguments& arguments) { return (*method)(self, arguments); },
                           self.nesting());
  }
  if (std::ranges::find(methods.changing, name) != methods.changing.end()) {
    return Value::undefined(Text(name).append(" (a template may not change a value)"));
  }
  const auto missing = std::ranges::find(methods.missing, name);
  if (missing == methods.missing.end()) return std::nullopt;
  return Value::function([method = *missing](const Arguments&) -> Value {
    fail(ErrorKind::unsupported, "the method '{}' is not supported.", method);
  });
}

Value call_string_method(const Value& self, std::string_view name, Items arguments) {
  return (*find_builtin(string_methods(), name))(self, {.positional = std::move(arguments)});
}

}  // namespace treadle::jinja
