#include "treadle/chat/fields.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"

namespace treadle::chat {
namespace {

constexpr std::string_view not_implemented = "is not implemented, and would change the answer. Leave it out.";

bool is_off(const Json& value) {
  if (value.is_number()) return value.number() == 0;
  return value == false || value == "" || value == Json::Array{} || value == Json::Object{};
}

}  // namespace

Fields::Fields(const Json& object, std::string path)
    : object_(&object), path_(std::move(path)), read_(object.object(path_.empty() ? "The request" : path_).size()) {}

const Json* Fields::find(std::string_view key) {
  const Json::Object& members = object_->object();
  const auto found = std::ranges::find(members, key, &Json::Object::value_type::first);
  if (found == members.end() || found->second.is_null()) return nullptr;
  read_[found - members.begin()] = true;
  return &found->second;
}

const Json& Fields::at(std::string_view key) {
  const Json* value = find(key);
  if (value == nullptr) reject(key, "is missing.");
  return *value;
}

std::optional<bool> Fields::flag(std::string_view key) {
  const Json* value = find(key);
  return value != nullptr ? std::optional(value->boolean(path(key))) : std::nullopt;
}

std::optional<float> Fields::real(std::string_view key) {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  const double number = value->number(path(key));
  if (std::abs(number) > 1e6) reject(key, formatted("is out of range: {}.", number));
  return static_cast<float>(number);
}

std::optional<int64_t> Fields::integer(std::string_view key, int64_t least, int64_t most) {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  const int64_t number = value->integer(path(key));
  if (number < least || number > most) reject(key, formatted("must be from {} to {}, but is {}.", least, most, number));
  return number;
}

std::optional<std::string> Fields::text(std::string_view key) {
  return find(key) != nullptr ? std::optional(required_text(key)) : std::nullopt;
}

const std::string& Fields::required_text(std::string_view key) { return at(key).string(path(key)); }

std::optional<std::string> Fields::word(std::string_view key, Words words) {
  return find(key) != nullptr ? std::optional(required_word(key, words)) : std::nullopt;
}

std::string Fields::required_word(std::string_view key, Words words) {
  const std::string& value = required_text(key);
  if (std::ranges::find(words, value) != words.end()) return value;
  reject(key, formatted("is \"{}\", which is not supported. It may be \"{}\".", value.substr(0, 60),
                        joined(words, "\", \"")));
}

std::optional<Fields> Fields::object(std::string_view key) {
  return find(key) != nullptr ? std::optional(required_object(key)) : std::nullopt;
}

Fields Fields::required_object(std::string_view key) { return Fields(at(key), path(key)); }

std::vector<Fields> Fields::objects(std::string_view key) {
  std::vector<Fields> items;
  const Json* list = find(key);
  if (list == nullptr) return items;
  const std::string list_path = path(key);
  for (const Json& item : list->array(list_path))
    items.emplace_back(item, formatted("{}[{}]", list_path, items.size()));
  return items;
}

void Fields::refuse(Words keys) {
  for (const std::string_view key : keys) {
    if (const Json* value = find(key); value != nullptr && !is_off(*value)) reject(key, not_implemented);
  }
}

void Fields::refuse_unless(std::string_view key, const Json& neutral) {
  const Json* value = find(key);
  if (value == nullptr || *value == neutral) return;
  if (!value->is_number() || !neutral.is_number() || value->number() != neutral.number()) reject(key, not_implemented);
}

void Fields::reject(std::string_view key, std::string_view problem) const {
  fail(ErrorKind::invalid_argument, "{} {}", path(key), problem);
}

std::string Fields::path(std::string_view key) const {
  return path_.empty() ? std::string(key) : formatted("{}.{}", path_, key);
}

std::vector<std::string> Fields::unread() const {
  std::vector<std::string> keys;
  const Json::Object& members = object_->object();
  for (size_t i = 0; i < members.size(); ++i) {
    if (!read_[i] && !members[i].second.is_null()) keys.push_back(members[i].first);
  }
  return keys;
}

}  // namespace treadle::chat
