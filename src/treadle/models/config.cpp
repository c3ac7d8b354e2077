#include "treadle/models/config.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "treadle/base/format.h"

namespace treadle {

ModelConfig::ModelConfig(Json fields, std::string source, Spellings spellings)
    : fields_(std::move(fields)), source_(std::move(source)), spellings_(std::move(spellings)) {
  fields_.object(source_);
}

std::string ModelConfig::label(std::string_view key) const {
  const std::string path = path_ + std::string(key);
  const auto spelling = spellings_.find(path);
  return formatted("{}: {}", source_, spelling == spellings_.end() ? path : spelling->second);
}

std::string ModelConfig::stated(std::string_view key) const {
  constexpr size_t longest = 120;
  const Json& value = at(key);
  const bool finite = !value.is_number() || std::isfinite(value.number());
  const std::string text = finite ? value.dump() : formatted("{}", value.number());
  return formatted("{} is {}{}", label(key), text.substr(0, longest), text.size() > longest ? "..." : "");
}

const Json& ModelConfig::at(std::string_view key) const {
  const Json* value = fields_.find(key);
  if (value == nullptr) fail(ErrorKind::invalid_data, "{} is missing.", label(key));
  return *value;
}

int64_t ModelConfig::integer(std::string_view key) const { return at(key).integer(label(key)); }

int64_t ModelConfig::size(std::string_view key, int64_t most) const {
  const int64_t value = integer(key);
  if (value < 1 || value > most) reject(key, formatted("it must be from 1 to {}", with_commas(most)));
  return value;
}

double ModelConfig::number(std::string_view key) const {
  using Limits = std::numeric_limits<double>;
  if (const Json* special = at(key).find("__float__")) {
    if (*special == "Infinity") return Limits::infinity();
    if (*special == "-Infinity") return -Limits::infinity();
    if (*special == "NaN") return Limits::quiet_NaN();
  }
  return at(key).number(label(key));
}

double ModelConfig::positive(std::string_view key) const {
  using Limits = std::numeric_limits<float>;
  const double value = number(key);
  if (!(value >= Limits::min() && value <= Limits::max())) reject(key, "it must be finite and above 0");
  return value;
}

bool ModelConfig::flag(std::string_view key, bool fallback) const {
  return has(key) ? at(key).boolean(label(key)) : fallback;
}

const std::string& ModelConfig::text(std::string_view key) const { return at(key).string(label(key)); }

const Json::Array& ModelConfig::list(std::string_view key) const { return at(key).array(label(key)); }

ModelConfig ModelConfig::section(std::string_view key) const {
  ModelConfig part(has(key) ? at(key).object(label(key)) : Json::Object{}, source_, spellings_);
  part.path_ = formatted("{}{}.", path_, key);
  return part;
}

void ModelConfig::refuse_unless(std::string_view key, const Json& neutral) const {
  if (has(key) && !(neutral.is_number() ? number(key) == neutral.number() : at(key) == neutral)) refuse(key);
}

void ModelConfig::refuse(std::string_view key, std::string_view advice) const {
  fail(ErrorKind::unsupported, "{}, which Treadle does not implement.{}{}", stated(key), advice.empty() ? "" : " ",
       advice);
}

void ModelConfig::reject(std::string_view key, std::string_view rule) const {
  fail(ErrorKind::invalid_data, "{}, but {}.", stated(key), rule);
}

void ModelConfig::add_defaults(const Json::Object& defaults) {
  for (const auto& [key, value] : defaults) {
    const Json::Object& members = fields_.object();
    if (std::ranges::find(members, key, &Json::Object::value_type::first) == members.end()) set(key, value);
  }
}

}  // namespace treadle
