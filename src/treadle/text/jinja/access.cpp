#include "treadle/text/jinja/access.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/text/jinja/builtin.h"
#include "treadle/text/jinja/loop.h"
#include "treadle/text/jinja/printing.h"

namespace treadle::jinja {
namespace {

struct Slice {
  int64_t first;
  int64_t step;
  int64_t count;
};

Slice resolve(const Value& start, const Value& stop, const Value& stride, int64_t length) {
  const int64_t step = stride.is(Kind::none) ? 1 : std::clamp(stride.integer(), -length - 1, length + 1);
  if (step == 0) fail(ErrorKind::invalid_data, "the step of a slice cannot be zero.");
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = low + length;
  const auto place = [&](const Value& index, int64_t fallback) {
    if (index.is(Kind::none)) return fallback;
    return std::clamp(index.integer() < 0 ? index.integer() + length : index.integer(), low, high);
  };
  const int64_t first = place(start, step > 0 ? low : high);
  const int64_t last = place(stop, step > 0 ? high : low);
  const int64_t distance = step > 0 ? last - first : first - last;
  return {first, step, distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0};
}

Text slice_text(const Text& text, const Slice& slice) {
  if (slice.count == 0) return {};
  size_t at = text.offset(slice.first);
  if (slice.step == 1) return text.part(at, text.offset(slice.first + slice.count));
  Text result;
  result.append(text.part(at, text.next(at)));
  for (int64_t taken = 1; taken < slice.count; ++taken) {
    spend(std::abs(slice.step) / 4);
    for (int64_t i = 0; i < std::abs(slice.step); ++i) at = slice.step > 0 ? text.next(at) : text.previous(at);
    result.append(text.part(at, text.next(at)));
  }
  return result;
}

}  // namespace

Value get_attribute(const Value& value, const Text& name) {
  if (value.is(Kind::undefined)) value.refuse("something with attributes");
  if (value.is(Kind::loop)) return loop_attribute(value, name);
  if (std::optional<Value> method = find_method(value, name.view())) return std::move(*method);
  const Value* member = nullptr;
  if (value.is(Kind::dict)) member = value.dict().find(name.view());
  if (value.is(Kind::name_space)) member = value.members().find(name.view());
  return member != nullptr ? *member : Value::undefined(name);
}

Value get_item(const Value& value, const Value& key) {
  if (value.is(Kind::undefined)) value.refuse("something with items");
  if (value.is(Kind::dict)) {
    if (const Value* member = value.dict().find(key)) return *member;
  }
  if (key.is_string()) return get_attribute(value, key.text());
  if (!key.is_integer()) return Value::undefined({});
  if (value.is_indexed() || value.is_string()) {
    const auto length = static_cast<int64_t>(value.length());
    const int64_t index = key.integer() < 0 ? key.integer() + length : key.integer();
    if (index >= 0 && index < length) {
      return value.is_string() ? Value(slice_text(value.text(), {index, 1, 1}), value.kind()) : value.items()[index];
    }
  }
  return Value::undefined(Text("item ").append(to_text(key)));
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!value.is_indexed() && !value.is_string()) value.refuse("a list or a string to slice");
  const Slice slice = resolve(start, stop, step, static_cast<int64_t>(value.length()));
  if (value.is_string()) return {slice_text(value.text(), slice), value.kind()};
  Items items;
  for (int64_t i = 0; i < slice.count; ++i) items.push(value.items()[slice.first + i * slice.step]);
  return {std::move(items), value.kind()};
}

}  // namespace treadle::jinja
