#include "treadle/text/tokenizer/description.h"

#include "treadle/base/format.h"

namespace treadle::tokenization {

std::vector<const Json*> steps_of(const Json* stage, std::string_view list_key) {
  constexpr size_t max_steps = 32;
  std::vector<const Json*> steps;
  std::vector<const Json*> waiting;
  if (stage != nullptr) waiting.push_back(stage);
  while (!waiting.empty()) {
    const Json* step = waiting.back();
    waiting.pop_back();
    if (read_string(*step, "type") == "Sequence") {
      const Json::Array& list = step->at(list_key).array(list_key);
      for (auto item = list.rbegin(); item != list.rend(); ++item) waiting.push_back(&*item);
    } else {
      steps.push_back(step);
    }
  }
  if (steps.size() > max_steps) {
    fail(ErrorKind::limit, "There are {} {}, but the limit is {}.", steps.size(), list_key, max_steps);
  }
  return steps;
}

std::string_view read_string(const Json& object, std::string_view key) { return object.at(key).string(key); }

std::string_view read_string(const Json& object, std::string_view key, std::string_view absent) {
  const Json* value = object.find(key);
  return value == nullptr ? absent : std::string_view(value->string(key));
}

bool read_flag(const Json& object, std::string_view key, bool absent) {
  const Json* value = object.find(key);
  return value == nullptr ? absent : value->boolean(key);
}

void refuse(std::string_view what, std::string_view name, std::string_view supported) {
  fail(ErrorKind::unsupported, "The {} \"{}\" is not supported. Treadle reads {}.", what, name.substr(0, 100),
       supported);
}

}  // namespace treadle::tokenization
