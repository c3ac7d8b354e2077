#pragma once

#include <utility>
#include <vector>

#include "treadle/text/chat_template.h"

namespace treadle {

/// What a template needs to prompt for the next message.
inline Json chat_variables(const std::vector<Message>& messages) {
  Json::Array list;
  for (const Message& message : messages) {
    list.emplace_back(Json::Object{{"role", message.role}, {"content", message.content}});
  }
  return Json::Object{{"messages", std::move(list)}, {"add_generation_prompt", true}};
}

}  // namespace treadle
