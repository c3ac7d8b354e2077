#include "treadle/base/json.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"

namespace treadle {

Json::Json() = default;
Json::Json(bool value) : value_(value) {}
Json::Json(int64_t value) : value_(value) {}
Json::Json(double value) : value_(value) {}
Json::Json(std::string value) : value_(std::move(value)) {}
Json::Json(Array value) : value_(std::move(value)) {}
Json::Json(Object value) : value_(std::move(value)) {}
Json::Json(const Json&) = default;
Json::Json(Json&&) noexcept = default;
Json& Json::operator=(const Json&) = default;
Json& Json::operator=(Json&&) noexcept = default;
Json::~Json() = default;

bool Json::operator==(const Json& other) const { return value_ == other.value_; }

template <class Type>
const Type& Json::get(std::string_view what, std::string_view expected) const {
  if (const Type* value = std::get_if<Type>(&value_)) return *value;
  std::string found;
  if (is_array() || is_object()) {
    found = is_array() ? "a list" : "an object";
  } else {
    found = is_string() && string().size() > 60 ? "a long string" : dump();
  }
  fail(ErrorKind::invalid_data, "{} must be {}, but is {}.", what, expected, found);
}

bool Json::boolean(std::string_view what) const { return get<bool>(what, "true or false"); }

int64_t Json::integer(std::string_view what) const {
  const double* real = std::get_if<double>(&value_);
  if (real != nullptr && std::abs(*real) < 0x1p53 && *real == std::floor(*real)) return static_cast<int64_t>(*real);
  return get<int64_t>(what, "an integer");
}

double Json::number(std::string_view what) const {
  return is_integer() ? static_cast<double>(integer()) : get<double>(what, "a number");
}

const std::string& Json::string(std::string_view what) const { return get<std::string>(what, "a string"); }
const Json::Array& Json::array(std::string_view what) const { return get<Array>(what, "a list"); }
const Json::Object& Json::object(std::string_view what) const { return get<Object>(what, "an object"); }

const Json* Json::find(std::string_view key) const {
  if (!is_object()) return nullptr;
  for (const auto& [name, value] : object()) {
    if (name == key) return value.is_null() ? nullptr : &value;
  }
  return nullptr;
}

const Json& Json::at(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) fail(ErrorKind::invalid_data, "\"{}\" is missing.", key);
  return *value;
}

void Json::set(std::string_view key, Json value) {
  if (is_null()) value_ = Object{};
  object(formatted("the value that takes \"{}\"", key));
  auto& members = std::get<Object>(value_);
  const auto found = std::ranges::find(members, key, &Object::value_type::first);
  if (found == members.end()) {
    members.emplace_back(key, std::move(value));
  } else {
    found->second = std::move(value);
  }
}

}  // namespace treadle
