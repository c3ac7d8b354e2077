#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace treadle {

/// A JSON value, also used for GGUF metadata. It keeps the JSON library out of headers.
/// Objects keep their order and look keys up linearly: iterate over a large one.
class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;

  static constexpr int max_depth = 128;

  Json();
  Json(std::nullptr_t) : Json() {}
  Json(bool value);
  Json(int64_t value);
  template <std::integral Integer>
  Json(Integer value) : Json(static_cast<int64_t>(value)) {}
  Json(double value);
  Json(std::string value);
  Json(std::string_view value) : Json(std::string(value)) {}
  Json(const char* value) : Json(std::string(value)) {}
  Json(Array value);
  Json(Object value);
  Json(const Json&);
  Json(Json&&) noexcept;
  Json& operator=(const Json&);
  Json& operator=(Json&&) noexcept;
  ~Json();

  template <class Range>
  static Json array_of(const Range& values) {
    return Array(values.begin(), values.end());
  }

  /// Accepts a byte-order mark. Errors begin with `source`. A repeated key keeps its first place and its last value.
  static Json parse(std::string_view text, std::string_view source);
  static Json read(const std::filesystem::path& path);

  bool is_null() const { return value_.index() == 0; }
  bool is_bool() const { return std::holds_alternative<bool>(value_); }
  bool is_integer() const { return std::holds_alternative<int64_t>(value_); }
  bool is_number() const { return is_integer() || std::holds_alternative<double>(value_); }
  bool is_string() const { return std::holds_alternative<std::string>(value_); }
  bool is_array() const { return std::holds_alternative<Array>(value_); }
  bool is_object() const { return std::holds_alternative<Object>(value_); }

  /// Each throws "`what` must be an integer, but is ..." for a value of another type.
  bool boolean(std::string_view what = "the value") const;
  int64_t integer(std::string_view what = "the value") const;  // 4096.0 counts as one
  double number(std::string_view what = "the value") const;
  const std::string& string(std::string_view what = "the value") const;
  const Array& array(std::string_view what = "the value") const;
  const Object& object(std::string_view what = "the value") const;

  /// The member `key`, or null where it is absent or null, or where this is no object.
  const Json* find(std::string_view key) const;
  /// Like `find`, but absence is an error that names the key.
  const Json& at(std::string_view key) const;
  /// Replaces or appends a member. A null value becomes an object first.
  void set(std::string_view key, Json value);

  /// Compact, or indented by two spaces. Invalid UTF-8 becomes U+FFFD and a non-finite number becomes null.
  std::string dump(bool indented = false) const;

  bool operator==(const Json& other) const;

 private:
  template <class Type>
  const Type& get(std::string_view what, std::string_view expected) const;

  std::variant<std::monostate, bool, int64_t, double, std::string, Array, Object> value_;
};

}  // namespace treadle
