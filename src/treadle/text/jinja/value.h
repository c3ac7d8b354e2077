// A template's values. They behave as Python's do, and all but namespaces, generators and loops are immutable.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <vector>

#include "treadle/text/jinja/budget.h"
#include "treadle/text/jinja/text.h"

namespace treadle::jinja {

class Dict;
class Items;
class Loop;
struct Arguments;

enum class Kind : uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  markup,  // a string marked `safe`, which escapes what is added to it
  list,
  tuple,
  range,
  dict_keys,
  dict_values,
  dict_items,
  dict,
  generator,  // true even when empty, without a length, and read only once
  name_space,
  loop,
  function,
};

class Value {
 public:
  using Function = std::function<Value(const Arguments&)>;
  using Generator = std::function<std::optional<Value>()>;

  Value();  // none
  Value(bool value);
  Value(int value) : Value(int64_t{value}) {}
  Value(int64_t value);
  Value(size_t value) : Value(static_cast<int64_t>(value)) {}
  Value(double value);
  Value(const char*) = delete;
  Value(Text text, Kind kind = Kind::string);
  Value(Items items, Kind kind = Kind::list);
  Value(Dict dict);
  explicit Value(std::shared_ptr<Loop> loop);
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  /// `name` is what was looked for.
  static Value undefined(Text name);
  /// Does not own the members: since they alone can change, they alone could close a cycle.
  static Value name_space(Dict& members);
  /// `nesting` is that of the most deeply nested value that the function holds.
  static Value function(Function function, int nesting = 0);
  static Value generator(Generator generator, int nesting);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integer() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_integer() || is(Kind::real); }
  bool is_string() const { return is(Kind::string) || is(Kind::markup); }
  bool is_indexed() const { return kind_ >= Kind::list && kind_ <= Kind::range; }
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::dict_items; }
  bool is_iterable() const { return is(Kind::undefined) || (kind_ >= Kind::string && kind_ <= Kind::generator); }
  bool is_same_object(const Value& other) const { return object_ == other.object_; }
  int nesting() const { return nesting_; }

  /// Each throws for a value of another kind.
  int64_t integer() const;
  double number() const;
  const Text& text() const;
  const Items& items() const;
  const Dict& dict() const;
  Dict& members() const;
  Loop& loop() const;
  Value call(const Arguments& arguments) const;

  bool truth() const;
  size_t length() const;
  /// Throws for a value that cannot be a key.
  void require_hashable() const;

  /// Such as "a string", for messages.
  std::string_view kind_name() const;
  /// Throws the error for finding this value where `expected` was needed.
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  friend class Iterator;

  template <class Object>
  void hold(Object object, Kind kind, int inner_nesting);
  template <class Object>
  Object& held(bool present, std::string_view expected) const;

  Kind kind_ = Kind::none;
  int nesting_ = 0;
  int64_t bits_ = 0;  // a boolean, an integer or a real
  Text text_;
  std::shared_ptr<void> object_;
};

/// Values in order, charged to the budget.
class Items {
 public:
  Items() = default;
  Items(std::initializer_list<Value> values);

  size_t size() const { return values_.size(); }
  bool empty() const { return values_.empty(); }
  const Value& operator[](size_t index) const { return values_[index]; }
  auto begin() const { return values_.begin(); }
  auto end() const { return values_.end(); }
  int nesting() const { return nesting_; }

  void push(Value value);
  void set(size_t index, Value value);
  Items reversed() const;

 private:
  Charge charge_;
  std::vector<Value> values_;
  int nesting_ = 0;
};

/// Pairs in the order of insertion. Keys are looked up linearly, which is fastest for the few that a message has.
class Dict {
 public:
  size_t size() const { return keys_.size(); }
  const Items& keys() const { return keys_; }
  const Items& values() const { return values_; }
  Items pairs() const;
  int nesting() const { return std::max(keys_.nesting(), values_.nesting()); }

  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;
  void set(const Value& key, Value value);
  /// For a key that is known to be absent.
  void add(Value key, Value value);

 private:
  Items keys_;
  Items values_;
};

struct Arguments {
  Items positional;
  Dict named;
};

/// Python's `iter`.
class Iterator {
 public:
  explicit Iterator(Value source);

  std::optional<Value> next();

 private:
  Value source_;
  size_t at_ = 0;
};

/// Python's `list`.
Items collect(const Value& iterable);

/// Python's `==`.
bool equal(const Value& left, const Value& right);

/// A number in a type that holds every integer and every float without rounding.
long double exact(const Value& number);

}  // namespace treadle::jinja
