// The filters that iterate over their input. As in jinja2, `map`, `items` and the selecting filters are lazy:
// templates rely on an unread generator raising nothing.
#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/text/jinja/access.h"
#include "treadle/text/jinja/builtin.h"
#include "treadle/text/jinja/operators.h"
#include "treadle/text/jinja/printing.h"
#include "treadle/text/jinja/unicode.h"

namespace treadle::jinja {
namespace {

/// Follows a path such as "function.name" or "0". None is the empty path.
Value follow(Value item, const Value& path, const Value& fallback = {}) {
  if (path.is(Kind::none)) return item;
  const Value keys = path.is_string() ? call_string_method(path, "split", {Text(".")}) : Value(Items{path});
  for (Value key : keys.items()) {
    if (key.is_string() && call_string_method(key, "isdecimal").truth()) key = require_filter("int")(key, {});
    item = get_item(item, key);
    if (item.is(Kind::undefined) && !fallback.is(Kind::none)) item = fallback;
  }
  return item;
}

Value sort_key(const Value& value, const Value& case_sensitive) {
  return value.is_string() && !case_sensitive.truth() ? Value(change_case(value.text(), Case::lower)) : value;
}

Value in_order(const Items& items, const Items& keys, const Value& descending) {
  Items result;
  for (const size_t index : sorted_order(keys, descending.truth())) result.push(items[index]);
  return result;
}

Arguments arguments_from(const Arguments& arguments, size_t first) {
  spend(arguments.named.size());
  Arguments rest{.named = arguments.named};
  for (size_t i = first; i < arguments.positional.size(); ++i) rest.positional.push(arguments.positional[i]);
  return rest;
}

const Value& required(const Arguments& arguments, size_t index, std::string_view what) {
  if (index >= arguments.positional.size()) fail(ErrorKind::invalid_data, "the name of {} is missing.", what);
  return arguments.positional[index];
}

/// Gives an item's result, or nothing to leave the item out.
using Transform = std::optional<Value> (*)(const Value& item, const Arguments& arguments);

template <Transform transform>
Value lazily(const Call& call) {
  const int nesting =
      std::max({call.self.nesting(), call.arguments.positional.nesting(), call.arguments.named.nesting()});
  auto next = [source = call.self, arguments = arguments_from(call.arguments, 0),
               iterator = std::optional<Iterator>()]() mutable -> std::optional<Value> {
    if (!source.truth()) return std::nullopt;
    if (!iterator) iterator.emplace(source);
    while (const std::optional<Value> item = iterator->next()) {
      if (std::optional<Value> result = transform(*item, arguments)) return result;
    }
    return std::nullopt;
  };
  return Value::generator(std::move(next), nesting);
}

Value generator_over(const Value& source) {
  return Value::generator([iterator = Iterator(source)]() mutable { return iterator.next(); }, source.nesting());
}

std::optional<Value> mapped(const Value& item, const Arguments& arguments) {
  if (arguments.positional.empty()) {
    constexpr Builtin by_attribute{"map", "attribute default?",
                                   [](const Call& call) { return follow(call.self, call[0], call[1]); }};
    return by_attribute(item, arguments);
  }
  return require_filter(arguments.positional[0].text().view())(item, arguments_from(arguments, 1));
}

template <bool wanted, bool by_attribute>
std::optional<Value> selected(const Value& item, const Arguments& arguments) {
  Value outcome = by_attribute ? follow(item, required(arguments, 0, "an attribute")) : item;
  constexpr size_t test = by_attribute ? 1 : 0;
  if (test < arguments.positional.size()) {
    outcome = require_test(arguments.positional[test].text().view())(outcome, arguments_from(arguments, test + 1));
  }
  if (outcome.truth() != wanted) return std::nullopt;
  return item;
}

Value pairs(const Call& call) {
  if (call.self.is(Kind::dict)) return generator_over(call.self.dict().pairs());
  if (call.self.is(Kind::undefined)) return generator_over(call.self);
  return Value::generator([source = call.self]() -> std::optional<Value> { source.refuse("a dictionary for 'items'"); },
                          call.self.nesting());
}

// Not lazy: a generator that remembered its keys could come to hold itself.
Value unique(const Call& call) {
  Dict seen;
  for (const Value& item : collect(call.self)) {
    const Value key = sort_key(follow(item, call[1]), call[0]);
    if (seen.find(key) == nullptr) seen.set(key, item);
  }
  return generator_over(seen.values());
}

Value batch(const Call& call) {
  const int64_t size = call[0].integer();
  if (size < 1) fail(ErrorKind::invalid_data, "the size of a batch must be at least 1.");
  Items rows;
  Items row;
  for (const Value& item : collect(call.self)) {
    row.push(item);
    if (std::cmp_equal(row.size(), size)) rows.push(std::exchange(row, {}));
  }
  while (!row.empty() && !call[1].is(Kind::none) && std::cmp_less(row.size(), size)) row.push(call[1]);
  if (!row.empty()) rows.push(std::move(row));
  return generator_over(std::move(rows));
}

Value first(const Call& call) {
  std::optional<Value> item = Iterator(call.self).next();
  return item ? std::move(*item) : Value::undefined(Text("first item"));
}

Value last(const Call& call) {
  if (call.self.length() == 0) return Value::undefined(Text("last item"));
  return get_item(call.self.is_indexed() || call.self.is_string() ? call.self : collect(call.self), -1);
}

Value length(const Call& call) { return call.self.length(); }

Value join(const Call& call) {
  Items texts;
  for (const Value& item : collect(call.self)) texts.push(to_text(follow(item, call[1])));
  return call_string_method(to_text(call.get(0, Text())), "join", {Value(std::move(texts))});
}

Value reverse(const Call& call) {
  if (call.self.is_string()) return get_slice(call.self, {}, {}, -1);
  const Value reversed = collect(call.self).reversed();
  return call.self.is(Kind::generator) ? reversed : generator_over(reversed);
}

Value sort(const Call& call) {
  const Items items = collect(call.self);
  const Value paths = call[2].is_string() ? call_string_method(call[2], "split", {Text(",")}) : Value(Items{call[2]});
  Items keys;
  for (const Value& item : items) {
    Items key;
    for (const Value& path : paths.items()) key.push(sort_key(follow(item, path), call[1]));
    keys.push(std::move(key));
  }
  return in_order(items, keys, call[0]);
}

Value sort_dict(const Call& call) {
  const Dict& dict = call.self.dict();
  const Text by = call.get(1, Text("key")).text();
  if (by.view() != "key" && by.view() != "value") fail(ErrorKind::invalid_data, "'dictsort' sorts by key or by value.");
  Items keys;
  for (const Value& key : by.view() == "key" ? dict.keys() : dict.values()) keys.push(sort_key(key, call[0]));
  return in_order(dict.pairs(), keys, call[2]);
}

template <Operator beats>
Value extreme(const Call& call) {
  Value best = Value::undefined(Text("item of an empty sequence"));
  std::optional<Value> best_key;
  for (const Value& item : collect(call.self)) {
    Value key = sort_key(follow(item, call[1]), call[0]);
    if (best_key && !operate(beats, key, *best_key).truth()) continue;
    best = item;
    best_key = std::move(key);
  }
  return best;
}

Value sum(const Call& call) {
  Value total = call.get(1, 0);
  if (total.is_string()) total.refuse("a number or a list to start a sum");
  for (const Value& item : collect(call.self)) total = operate(Operator::add, total, follow(item, call[0]));
  return total;
}

constexpr Builtin filters[] = {
    {"batch", "linecount fill_with?", batch},
    {"count", "", length},
    {"dictsort", "case_sensitive? by? reverse?", sort_dict},
    {"first", "", first},
    {"items", "", pairs},
    {"join", "d? attribute?", join},
    {"last", "", last},
    {"length", "", length},
    {"list", "", [](const Call& call) -> Value { return collect(call.self); }},
    {"map", "*", lazily<mapped>},
    {"max", "case_sensitive? attribute?", extreme<Operator::greater>},
    {"min", "case_sensitive? attribute?", extreme<Operator::less>},
    {"reject", "*", lazily<selected<false, false>>},
    {"rejectattr", "*", lazily<selected<false, true>>},
    {"reverse", "", reverse},
    {"select", "*", lazily<selected<true, false>>},
    {"selectattr", "*", lazily<selected<true, true>>},
    {"sort", "reverse? case_sensitive? attribute?", sort},
    {"sum", "attribute? start?", sum},
    {"unique", "case_sensitive? attribute?", unique},
};

}  // namespace

std::span<const Builtin> sequence_filters() { return filters; }

}  // namespace treadle::jinja
