#include "treadle/text/jinja/value.h"

#include <algorithm>
#include <array>
#include <bit>

#include "treadle/base/format.h"

namespace treadle::jinja {
namespace {

constexpr std::array<std::string_view, 18> kind_names{
    "an undefined value", "none",         "a boolean",   "an integer",  "a float",     "a string",
    "a string",           "a list",       "a tuple",     "a range",     "dict.keys()", "dict.values()",
    "dict.items()",       "a dictionary", "a generator", "a namespace", "a loop",      "a function"};

bool equal_bytes(std::string_view left, std::string_view right) {
  if (left.size() != right.size()) return false;
  spend_on_bytes(left.size());
  return left == right;
}

bool equal_dicts(const Dict& left, const Dict& right) {
  if (left.size() != right.size()) return false;
  for (size_t i = 0; i < left.size(); ++i) {
    const Value* other = right.find(left.keys()[i]);
    if (other == nullptr || !equal(left.values()[i], *other)) return false;
  }
  return true;
}

}  // namespace

template <class Object>
void Value::hold(Object object, Kind kind, int inner_nesting) {
  if (inner_nesting >= max_nesting) fail(ErrorKind::limit, "a value is nested more than {} levels deep.", max_nesting);
  struct Charged {
    Charge charge;
    Object object;
  };
  spend(2);
  const auto owner = std::make_shared<Charged>(Charge(2 * sizeof(Charged)), std::move(object));
  object_ = std::shared_ptr<void>(owner, &owner->object);
  kind_ = kind;
  nesting_ = inner_nesting + 1;
}

template <class Object>
Object& Value::held(bool present, std::string_view expected) const {
  if (!present) refuse(expected);
  return *static_cast<Object*>(object_.get());
}

Value::Value() = default;
Value::Value(bool value) : kind_(Kind::boolean), bits_(value ? 1 : 0) {}
Value::Value(int64_t value) : kind_(Kind::integer), bits_(value) {}
Value::Value(double value) : kind_(Kind::real), bits_(std::bit_cast<int64_t>(value)) {}
Value::Value(Text text, Kind kind) : kind_(kind), text_(std::move(text)) {}
Value::Value(std::shared_ptr<Loop> loop) : kind_(Kind::loop), object_(std::move(loop)) {}
Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value& Value::operator=(const Value& other) { return *this = Value(other); }  // `other` may lie inside this value
Value& Value::operator=(Value&&) noexcept = default;
Value::~Value() = default;

Value::Value(Items items, Kind kind) {
  const int nesting = items.nesting();
  hold(std::move(items), kind, nesting);
}

Value::Value(Dict dict) {
  const int nesting = dict.nesting();
  hold(std::move(dict), Kind::dict, nesting);
}

Value Value::undefined(Text name) { return {std::move(name), Kind::undefined}; }

Value Value::name_space(Dict& members) {
  Value result;
  result.kind_ = Kind::name_space;
  result.object_ = std::shared_ptr<void>(std::shared_ptr<void>(), &members);
  return result;
}

Value Value::function(Function function, int nesting) {
  Value result;
  result.hold(std::move(function), Kind::function, nesting);
  return result;
}

Value Value::generator(Generator generator, int nesting) {
  Value result;
  result.hold(std::move(generator), Kind::generator, nesting);
  return result;
}

int64_t Value::integer() const {
  if (!is_integer()) refuse("an integer");
  return bits_;
}

double Value::number() const {
  if (!is_number()) refuse("a number");
  return is(Kind::real) ? std::bit_cast<double>(bits_) : static_cast<double>(bits_);
}

const Text& Value::text() const {
  if (!is_string()) refuse("a string");
  return text_;
}

const Items& Value::items() const { return held<Items>(has_items(), "a list"); }
const Dict& Value::dict() const { return held<Dict>(is(Kind::dict), "a dictionary"); }
Dict& Value::members() const { return held<Dict>(is(Kind::name_space), "a namespace"); }
Loop& Value::loop() const { return held<Loop>(is(Kind::loop), "a loop"); }

Value Value::call(const Arguments& arguments) const {
  return held<Function>(is(Kind::function), "a function, a macro or a method")(arguments);
}

bool Value::truth() const {
  if (is_integer()) return bits_ != 0;
  if (is(Kind::real)) return number() != 0;
  if (is_string()) return !text_.empty();
  if (has_items() || is(Kind::dict)) return length() != 0;
  return !is(Kind::undefined) && !is(Kind::none);
}

size_t Value::length() const {
  if (is_string()) return text_.length();
  if (has_items()) return items().size();
  if (is(Kind::dict)) return dict().size();
  if (!is(Kind::undefined)) refuse("something with a length");
  return 0;
}

void Value::require_hashable() const {
  spend();
  if (is(Kind::list) || is(Kind::dict) || is(Kind::dict_keys) || is(Kind::dict_items)) refuse("a dictionary key");
  if (!is(Kind::tuple)) return;
  for (const Value& item : items()) item.require_hashable();
}

std::string_view Value::kind_name() const { return kind_names[static_cast<size_t>(kind_)]; }

void Value::refuse(std::string_view expected) const {
  if (is(Kind::undefined) && !text_.empty()) {
    fail(ErrorKind::invalid_data, "'{}' is undefined, where {} is needed.", text_.part(0, text_.offset(80)).view(),
         expected);
  }
  fail(ErrorKind::invalid_data, "expected {}, but found {}.", expected, kind_name());
}

Items::Items(std::initializer_list<Value> values) {
  for (const Value& value : values) push(value);
}

void Items::push(Value value) {
  spend();
  if (values_.size() == values_.capacity()) {
    const size_t added = std::max<size_t>(values_.size(), 2);
    spend(2 + added);
    charge_.add(added * sizeof(Value));
    values_.reserve(values_.size() + added);
  }
  nesting_ = std::max(nesting_, value.nesting());
  values_.push_back(std::move(value));
}

void Items::set(size_t index, Value value) {
  nesting_ = std::max(nesting_, value.nesting());
  values_[index] = std::move(value);
}

Items Items::reversed() const {
  Items result;
  for (size_t i = size(); i > 0; --i) result.push(values_[i - 1]);
  return result;
}

Items Dict::pairs() const {
  Items result;
  for (size_t i = 0; i < size(); ++i) result.push({Items{keys_[i], values_[i]}, Kind::tuple});
  return result;
}

const Value* Dict::find(std::string_view key) const {
  spend(size() / 4);
  for (size_t i = 0; i < size(); ++i) {
    if (keys_[i].is_string() && equal_bytes(keys_[i].text().view(), key)) return &values_[i];
  }
  return nullptr;
}

const Value* Dict::find(const Value& key) const {
  if (key.is_string()) return find(key.text().view());
  for (size_t i = 0; i < size(); ++i) {
    if (equal(keys_[i], key)) return &values_[i];
  }
  return nullptr;
}

void Dict::set(const Value& key, Value value) {
  key.require_hashable();
  if (const Value* present = find(key)) {
    values_.set(present - &values_[0], std::move(value));
  } else {
    add(key, std::move(value));
  }
}

void Dict::add(Value key, Value value) {
  keys_.push(std::move(key));
  values_.push(std::move(value));
}

Iterator::Iterator(Value source) : source_(std::move(source)) {
  if (!source_.is_iterable()) source_.refuse("something to iterate over");
}

std::optional<Value> Iterator::next() {
  spend();
  if (source_.is(Kind::undefined)) return std::nullopt;
  if (source_.is(Kind::generator)) {
    const Descent descent;
    return source_.held<Value::Generator>(true, "a generator")();
  }
  if (source_.is_string()) {
    const Text& text = source_.text();
    if (at_ == text.size()) return std::nullopt;
    const size_t begin = std::exchange(at_, text.next(at_));
    return text.part(begin, at_);
  }
  const Items& items = source_.is(Kind::dict) ? source_.dict().keys() : source_.items();
  if (at_ == items.size()) return std::nullopt;
  return items[at_++];
}

Items collect(const Value& iterable) {
  Items result;
  Iterator iterator(iterable);
  while (std::optional<Value> item = iterator.next()) result.push(std::move(*item));
  return result;
}

bool equal(const Value& left, const Value& right) {
  spend();
  if (left.is_string() && right.is_string()) return equal_bytes(left.text().view(), right.text().view());
  if (left.is_integer() && right.is_integer()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return exact(left) == exact(right);
  if (left.kind() != right.kind()) return false;
  if (left.is_same_object(right)) return true;
  if (left.is_indexed()) return std::ranges::equal(left.items(), right.items(), equal);
  if (left.is(Kind::dict)) return equal_dicts(left.dict(), right.dict());
  if (left.has_items()) fail(ErrorKind::unsupported, "comparing {} is not supported. Add `| list`.", left.kind_name());
  return false;
}

long double exact(const Value& number) {
  return number.is_integer() ? static_cast<long double>(number.integer()) : number.number();
}

}  // namespace treadle::jinja
